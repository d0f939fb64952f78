/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/call/signals.h"

#include "lib/call/descriptor.h"
#include "poller/clock.h"
#include "poller/limits.h"
#include "poller/unix_socket.h"

#include <string.h>
#include <sys/signalfd.h>
#include <udpdk/udpdk.h>

/* A thread that never waits long still notices an alarm's new handler after this many calls. */
enum { CALLS_PER_LOOK = 4096 };

static bool is_a_fault(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL ||
           signal == SIGABRT || signal == SIGTRAP || signal == SIGSYS;
}

/* Returns whether a signal outside `blocked` has a handler that does not restart. */
static bool read_handlers(struct handlers *handlers, const sigset_t *blocked)
{
    bool any_restarts = false;
    bool any_interrupts = false;

    sigemptyset(&handlers->restarting);
    for (int signal = 1; signal < NSIG; signal++) {
        struct sigaction action;

        if (is_a_fault(signal) || sigaction(signal, NULL, &action) < 0)
            continue;

        /* The kernel leaves the flags when SA_RESETHAND has put the default back. */
        bool is_handled = (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN) ||
                          (action.sa_flags & SA_RESETHAND);

        if (is_handled && (action.sa_flags & SA_RESTART))
            any_restarts |= sigaddset(&handlers->restarting, signal) == 0;
        else if (is_handled)
            any_interrupts |= !sigismember(blocked, signal);
    }
    handlers->are_mixed = any_restarts && any_interrupts;
    handlers->read_at = clock_now();
    return any_interrupts;
}

static bool watch(struct handlers *handlers, const sigset_t *signals)
{
    if (handlers->fd < 0) {
        handlers->fd = descriptor_move_to_hiding(signalfd(-1, signals, SFD_CLOEXEC));
    } else if (memcmp(signals, &handlers->watched, sizeof(*signals)) != 0) {
        signalfd(handlers->fd, signals, 0);
    }
    handlers->watched = *signals;
    return handlers->fd >= 0;
}

void signals_that_can_wait(sigset_t *signals)
{
    sigfillset(signals);
    for (int signal = 1; signal < SIGRTMIN; signal++)
        if (is_a_fault(signal))
            sigdelset(signals, signal);
}

static bool may_jump_on(int signal, const sigset_t *blocked)
{
    struct sigaction action;

    return !sigismember(blocked, signal) && sigaction(signal, NULL, &action) == 0 &&
           action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN &&
           action.sa_handler != udpdk_interrupt;
}

void handlers_look_for_alarms(struct handlers *handlers, const sigset_t *blocked)
{
    if (handlers->may_jump)
        return;
    handlers->may_jump = may_jump_on(SIGALRM, blocked) || may_jump_on(SIGVTALRM, blocked);
    handlers->calls_until_look = handlers->may_jump ? 0 : CALLS_PER_LOOK;
}

int handlers_prepare(struct handlers *handlers, sigset_t *mask)
{
    sigset_t wanted = {0};

    if (!within_ms(clock_now(), handlers->read_at, TIMER_PERIOD_MS))
        read_handlers(handlers, mask);
    if (!handlers->are_mixed)
        return -1;
    for (int signal = 1; signal < NSIG; signal++)
        if (sigismember(&handlers->restarting, signal) > 0 && !sigismember(mask, signal))
            sigaddset(&wanted, signal);
    if (!watch(handlers, &wanted))
        return -1;
    sigorset(mask, mask, &wanted);
    return handlers->fd;
}

void handlers_admit_watched(const struct handlers *handlers, sigset_t *mask)
{
    signals_that_can_wait(mask);
    for (int signal = 1; signal < NSIG; signal++)
        if (sigismember(&handlers->watched, signal) > 0)
            sigdelset(mask, signal);
}

bool handlers_restart(struct handlers *handlers, const sigset_t *mask)
{
    /* With no handler left at all, the one that ran has removed itself. */
    return !read_handlers(handlers, mask) && !sigisemptyset(&handlers->restarting);
}

void handlers_release(struct handlers *handlers)
{
    descriptor_close_hidden(&handlers->fd);
}
