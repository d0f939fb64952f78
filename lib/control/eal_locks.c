/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/control/eal_locks.h"

#include "poller/base/dpdk.h"

#include <fcntl.h>
#include <limits.h>
#include <rte_eal.h>
#include <stdio.h>
#include <unistd.h>

/* It stays open: closing any descriptor of the file would drop the EAL's record lock on it. */
static int config = -1;

void eal_locks_save(struct eal_locks *locks)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/config", dpdk.rte_eal_get_runtime_dir());
    if (config < 0)
        config = open(path, O_RDWR | O_CLOEXEC);
    locks->is_saved = pread(config, locks->bytes, sizeof(locks->bytes), 0) == sizeof(locks->bytes);
}

void eal_locks_restore(const struct eal_locks *locks)
{
    if (locks->is_saved && pwrite(config, locks->bytes, sizeof(locks->bytes), 0) < 0)
        return;
}
