/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A poller process that hangs, or is stopped by a signal, a debugger or a cgroup's freezer, would
 * hold up all who wait for it. This thread continues it, or else turns it into a dead one, which
 * is replaced. It is a thread of its own, since every other may be among those who wait.
 */
#include "lib/base/spawn.h"
#include "lib/control/poller.h"
#include "poller/base/log.h"
#include "poller/base/unix_socket.h"
#include "poller/engine/instance.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Silence is counted in looks and in CPU time: this process may have been stopped too. */
enum {
    LOOK_MS = 300, /* a loop goes round at least each TIMER_PERIOD_MS */
    LOOKS_TO_CONTINUE = 1,
    LOOKS_TO_REPLACE = 3,
    SPIN_S_TO_REPLACE = 1,
};

struct silence {
    unsigned looks; /* in which the thread was neither running nor waiting for a core */
    bool has_ticks;
    unsigned long first_ticks;
};

/* Whether the thread runs or could. Its CPU time is in clock ticks, and zero if it is unknown. */
static bool is_runnable(pid_t pid, pid_t thread, unsigned long *ticks)
{
    char text[512];
    char state = '?';
    unsigned long in_user = 0;
    unsigned long in_kernel = 0;

    snprintf(text, sizeof(text), "/proc/%d/task/%d/stat", pid, thread);

    int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof(text) - 1);

    close_fd(&fd);
    text[RTE_MAX(length, 0)] = '\0';
    if (strrchr(text, ')'))
        sscanf(strrchr(text, ')'), ") %c %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %lu %lu", &state,
               &in_user, &in_kernel);
    *ticks = in_user + in_kernel;
    return state == 'R';
}

/* Returns what is wrong with a loop, or NULL. */
static const char *look_at(const struct poller *poller, unsigned loop, struct silence *silence)
{
    struct heartbeat *heartbeat = &poller->shared->heartbeats[loop];
    unsigned long ticks;

    if (atomic_exchange(&heartbeat->has_beaten, false)) {
        *silence = (struct silence){0};
        return NULL;
    }
    if (!is_runnable(poller->pid, load_relaxed(&heartbeat->thread) ?: poller->pid, &ticks) &&
        ++silence->looks == LOOKS_TO_CONTINUE)
        kill(poller->pid, SIGCONT);
    if (!silence->has_ticks)
        silence->first_ticks = ticks;
    silence->has_ticks = true;
    if (ticks >= silence->first_ticks + SPIN_S_TO_REPLACE * (unsigned long)sysconf(_SC_CLK_TCK))
        return "was caught in a loop";
    return silence->looks >= LOOKS_TO_REPLACE ? "stood still" : NULL;
}

void *watchdog_run(void *argument)
{
    const struct poller *poller = argument;
    struct silence silences[MAX_ENGINES] = {0};
    unsigned loop_count = RTE_MIN(poller->shared->loop_count, (unsigned)MAX_ENGINES);
    const char *fault = NULL;

    pthread_setname_np(pthread_self(), "udpdk-watchdog");
    while (!fault && !wait_for_fd(poller->lifeline, POLLRDHUP, LOOK_MS))
        for (unsigned i = 0; i < loop_count && !fault; i++)
            fault = look_at(poller, i, &silences[i]);
    if (fault) {
        log_warning("the poller process %s, and is killed", fault);
        kill_poller(poller->pid, poller->lifeline);
    }
    return NULL;
}
