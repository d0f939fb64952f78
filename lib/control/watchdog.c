/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A poller process that is stopped, by a signal, a debugger or a cgroup's freezer, would hold up
 * all who wait for it. This thread continues it, or else turns it into a dead one, which they can
 * handle. It is a thread of its own, since every other may be among those who wait.
 */
#include "lib/base/spawn.h"
#include "lib/control/poller.h"
#include "poller/base/log.h"
#include "poller/base/protocol.h"
#include "poller/base/unix_socket.h"
#include "poller/engine/instance.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

/* In looks without a heartbeat, and not by the clock: this process may have been stopped too. */
enum {
    LOOKS_TO_CONTINUE = 3,
    LOOKS_TO_REPLACE = 8,
    LOOKS_TO_FAIL = 30, /* it has an engine's lock, so its death ends the instance */
};

/* Zero if the process has gone. */
static uint64_t cpu_time_ns(pid_t pid)
{
    struct timespec time = {0};
    clockid_t clock;

    if (clock_getcpuclockid(pid, &clock) == 0)
        clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static bool is_runnable(pid_t pid)
{
    char text[64];

    snprintf(text, sizeof(text), "/proc/%d/stat", pid);

    int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, sizeof(text));

    close_fd(&fd);
    return length > 0 && memmem(text, (size_t)length, ") R ", 4);
}

void *watchdog_run(void *argument)
{
    const struct poller *poller = argument;
    uint32_t heard = 0;
    uint64_t had_run_ns = 0;
    unsigned looks = 0;

    pthread_setname_np(pthread_self(), "udpdk-watchdog");
    while (!wait_for_fd(poller->lifeline, POLLRDHUP, POLLER_HEARTBEAT_MS)) {
        uint32_t beats = load_relaxed(&poller->shared->poller_beats);
        uint64_t has_run_ns = cpu_time_ns(poller->pid);
        /* One that runs, or waits for a core, is late and not stopped. */
        bool is_still = beats == heard && has_run_ns == had_run_ns && !is_runnable(poller->pid);

        looks = beats == heard ? looks + is_still : 0;
        heard = beats;
        had_run_ns = has_run_ns;
        if (is_still && looks == LOOKS_TO_CONTINUE)
            kill(poller->pid, SIGCONT);
        if (looks >= (poller_has_a_lock(poller->shared) ? LOOKS_TO_FAIL : LOOKS_TO_REPLACE)) {
            kill_poller(poller->pid, poller->lifeline);
            log_warning("the poller process stayed stopped, and was killed");
        }
    }
    return NULL;
}
