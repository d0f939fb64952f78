/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/init/cores.h"

#include <unistd.h>

/* Asks the kernel, since isolated cores are missing from the affinity that a process starts with.
 */
int cores_find_unusable(const cpu_set_t *cores)
{
    cpu_set_t before;
    int found = -1;

    sched_getaffinity(0, sizeof(before), &before);
    for (int core = 0; core < CPU_SETSIZE && found < 0; core++) {
        cpu_set_t one;

        CPU_ZERO(&one);
        CPU_SET(core, &one);
        if (CPU_ISSET(core, cores) && sched_setaffinity(0, sizeof(one), &one) < 0)
            found = core;
    }
    sched_setaffinity(0, sizeof(before), &before);
    return found;
}

void cores_add_main_threads(void)
{
    cpu_set_t own;
    cpu_set_t main_thread;

    if (sched_getaffinity(0, sizeof(own), &own) == 0 &&
        sched_getaffinity(getpid(), sizeof(main_thread), &main_thread) == 0) {
        CPU_OR(&own, &own, &main_thread);
        sched_setaffinity(0, sizeof(own), &own);
    }
}
