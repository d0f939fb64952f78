/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/fd/signals.h"

#include "lib/fd/descriptor.h"
#include "poller/base/atomic.h"
#include "poller/base/clock.h"
#include "poller/base/elf_names.h"
#include "poller/base/limits.h"
#include "poller/base/unix_socket.h"

#include <string.h>
#include <sys/signalfd.h>

/* A thread that never waits long still notices a new handler after this many calls. */
enum { CALLS_PER_CHECK = 4096 };

/* All but those of faults. */
static sigset_t blockable;

static __attribute__((constructor)) void find_blockable(void)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS};

    sigfillset(&blockable);
    for (size_t i = 0; i < RTE_DIM(faults); i++)
        sigdelset(&blockable, faults[i]);
}

enum { HANDLER_IS_ELSEWHERE, IMPORTS_LONGJMP, NEVER_JUMPS };

/* For dl_iterate_phdr(): searches the symbol names of the object that contains the handler. */
static int find_longjmp(struct dl_phdr_info *object, size_t size, void *handler)
{
    (void)size;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
         part++)
        if (part->p_type == PT_LOAD &&
            (uintptr_t)handler - (object->dlpi_addr + part->p_vaddr) < part->p_memsz)
            return elf_names_symbol(object, "longjmp") ? IMPORTS_LONGJMP : NEVER_JUMPS;
    return HANDLER_IS_ELSEWHERE;
}

/* Most handlers lie in a program or library that never jumps, and those cost a call nothing. */
static bool may_jump(int signal, const struct sigaction *action, const sigset_t *blocked)
{
    static void *_Atomic harmless[NSIG];
    void *handler = (void *)action->sa_handler;

    if (action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN ||
        sigismember(blocked, signal) || handler == load_relaxed(&harmless[signal]))
        return false;
    if (dl_iterate_phdr(find_longjmp, handler) != NEVER_JUMPS)
        return true;
    store_relaxed(&harmless[signal], handler);
    return false;
}

/* Returns whether a signal outside `blocked` has a handler that does not restart. */
static bool read_handlers(struct handlers *handlers, const sigset_t *blocked)
{
    bool any_restarts = false;
    bool any_interrupts = false;

    sigemptyset(&handlers->restarting);
    for (int signal = 1; signal < NSIG; signal++) {
        struct sigaction action;

        if (!sigismember(&blockable, signal) || sigaction(signal, NULL, &action) < 0)
            continue;

        /* The kernel leaves the flags when SA_RESETHAND has put the default back. */
        bool is_handled = (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN) ||
                          (action.sa_flags & SA_RESETHAND);

        handlers->may_jump = handlers->may_jump || may_jump(signal, &action, blocked);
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

void signals_fill_blockable(sigset_t *signals)
{
    *signals = blockable;
}

static bool alarm_may_jump(int signal, const sigset_t *blocked)
{
    struct sigaction action;

    return sigaction(signal, NULL, &action) == 0 && may_jump(signal, &action, blocked);
}

void handlers_check_for_jumps(struct handlers *handlers, const sigset_t *blocked)
{
    /* To read all takes 60 system calls. An alarm's is often set just before the call. */
    if (!handlers->may_jump && !within_ms(clock_now(), handlers->read_at, TIMER_PERIOD_MS))
        read_handlers(handlers, blocked);
    handlers->may_jump = handlers->may_jump || alarm_may_jump(SIGALRM, blocked) ||
                         alarm_may_jump(SIGVTALRM, blocked);
    handlers->calls_until_check = handlers->may_jump ? 0 : CALLS_PER_CHECK;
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
    signals_fill_blockable(mask);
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
