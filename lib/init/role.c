/* SPDX-License-Identifier: BSD-3-Clause */
/* Whether this process becomes an instance's owner, or a client. */
#include "lib/client/find.h"
#include "lib/client/join.h"
#include "lib/init/eal.h"
#include "lib/init/steps.h"
#include "poller/base/dpdk.h"

#include <unistd.h>

/* An instance has its name before it listens, and a killed one's poller holds on a moment. */
enum { NAME_TRIES = 1000, DAEMON_NAME_TRIES = 200, NAME_RETRY_US = 10000 };

/* PROGRAM-PID, and a number more if that is taken in another PID namespace. */
static void make_name(char name[NAME_SIZE], int attempt)
{
    if (instance->service && instance->service->default_name)
        snprintf(name, NAME_SIZE, "%s", instance->service->default_name);
    else
        runtime_default_name(name);
    if (attempt > 0)
        snprintf(name + strlen(name), NAME_SIZE - strlen(name), ".%d", attempt);
}

/* Whether this process is to be a client even if no instance runs yet. */
static bool wants_daemon(void)
{
    const struct config *config = &instance->config;
    bool shares = false;

    for (unsigned i = 0; i < config->section_count; i++)
        shares |= config->ports[i].is_shared;
    /* A program that keeps its privileges must not trust other users' clients. */
    return shares || config->group[0] || log_is_preloaded() || dpdk_is_programs_own() ||
           eal_is_parents();
}

/* -ENOENT if this process is to be the owner. A check that finds no daemon makes an owner's checks.
 */
static int look_for_owner(struct problem *problem)
{
    bool joins = instance->depth == START_RUN;
    int connection = find_owner(&instance->config, joins ? PURPOSE_JOIN : PURPOSE_ASK,
                                joins && wants_daemon() ? FIND_START : FIND_DAEMON,
                                instance->runtime.name, problem);

    if (connection == -ENOENT && eal_is_parents())
        return PROBLEM(problem, ENOTSUP, NULL,
                       "the child of a process that has started DPDK cannot make this check");
    instance->is_client = connection != -ENOENT;
    if (connection >= 0 && joins)
        join_adopt(connection);
    else if (connection >= 0)
        close(connection);
    return RTE_MIN(connection, 0);
}

/* Joins the instance that serves the configuration, or else takes the name for one of its own. */
int choose_role(struct problem *problem)
{
    const char *given = instance->config.name;
    int tries = instance->service && given[0] ? DAEMON_NAME_TRIES : NAME_TRIES;
    int result = -EEXIST;

    for (int attempt = 0; attempt < tries && result == -EEXIST; attempt++) {
        char made[NAME_SIZE];

        make_name(made, attempt);
        if (given[0] && attempt > 0)
            sleep_us(NAME_RETRY_US);
        if (!instance->service && (result = look_for_owner(problem)) != -ENOENT)
            return result;
        result = runtime_claim(&instance->runtime, given[0] ? given : made);
    }
    if (result == -EEXIST)
        return PROBLEM(problem, EEXIST, "name",
                       "a running instance has this name; stop it, or choose another");
    if (result < 0)
        return PROBLEM(problem, -result, NULL,
                       "cannot make %s (%s); set XDG_RUNTIME_DIR to a folder of this user's",
                       instance->runtime.folder, strerror(-result));
    return 0;
}
