/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What a call must know of the program's signal handlers.
 *
 * ppoll() tells only that some handler has run, not whether it has SA_RESTART. If the program has
 * both kinds, the sleep blocks the signals that restart, and wakes for them through a signalfd.
 * EINTR is then always one of the others.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* The program's handlers, as one thread last saw them. */
struct handlers {
    uint64_t read_at;
    unsigned calls_until_check; /* of the handlers; stays zero once `may_jump` is set */
    bool may_jump;              /* see handlers_check_for_jumps() */
    bool are_mixed;
    sigset_t restarting;
    sigset_t watched; /* by `fd` */
    int fd;
};

/* All signals but those of faults, which must not be blocked. */
void signals_fill_blockable(sigset_t *signals);

/*
 * Sets `may_jump` for good if a signal outside `blocked` has a handler that may leave by
 * siglongjmp(), as the classic timeout does. That must never happen under a lock.
 */
void handlers_check_for_jumps(struct handlers *handlers, const sigset_t *blocked);

/* The signalfd to sleep on, whose signals are added to `*mask`. -1 if the sleep needs none. */
int handlers_prepare(struct handlers *handlers, sigset_t *mask);

/* A mask that lets in the signalfd's signals, and no others. */
void handlers_admit_watched(const struct handlers *handlers, sigset_t *mask);

/* After EINTR: whether every handler that `mask` has let in has SA_RESTART. */
bool handlers_restart(struct handlers *handlers, const sigset_t *mask);

void handlers_release(struct handlers *handlers);
