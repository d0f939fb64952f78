/* SPDX-License-Identifier: BSD-3-Clause */
/* A process that has peers and no port. It needs no instance, and stays in a stand-in for good. */
#include "lib/client/stand_in.h"
#include "lib/fd/doorbells.h"
#include "lib/init/steps.h"
#include "lib/kernel/kernel.h"
#include "poller/engine/instance.h"

static int make_stand_in(struct problem *problem)
{
    clock_measure_rate();
    holder_become(holder_of_client(1));
    if (!(instance->shared = stand_in_create_alone()))
        return PROBLEM(problem, ENOMEM, NULL, "out of memory");
    instance->shared->spin_us = instance->config.spin_us;
    instance_ops = &stand_in_ops;
    engine_set_able(true);
    atomic_store(&owner_is_gone, true);
    return 0;
}

static void destroy_stand_in(void)
{
    numbered_doorbells_close();
    stand_in_destroy(instance->shared);
    engine_set_able(false);
    atomic_store(&owner_is_gone, false);
    holder_become(HOLDER_OWNER);
}

const struct step_ops alone_steps[] = {
    {START_RUN, make_stand_in, destroy_stand_in, NULL},
    {START_RUN, attach_host, kernel_detach_host, NULL},
    {START_RUN, open_for_calls, close_for_calls, NULL},
    {0},
};
