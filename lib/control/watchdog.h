/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A poller process that is stopped, by a signal, a debugger or a cgroup's freezer, would hold up
 * all who wait for it. This thread continues it, or else turns it into a dead one, which they can
 * handle. It is a thread of its own, since every other may be among those who wait.
 */
#pragma once

struct poller;

/* The thread's function, for a struct poller. It ends when the lifeline does. */
void *watchdog_run(void *argument);
