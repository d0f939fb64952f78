/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/fd/sleep.h"

#include "lib/fd/doorbells.h"
#include "lib/fd/wait.h"
#include "poller/engine/rx_wakeup.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    KERNEL_SIGSET_SIZE = NSIG / CHAR_BIT,
    SEIZURE_POLL_US = 20,
    /* Between the looks of a sleeper for whom no doorbell is left. */
    DEAF_RECHECK_NS = NS_PER_MS,
};

static void withdraw(struct sleep *sleep)
{
    if (sleep->place == SLEEP_ON_WORD) {
        sleepers_withdraw(sleep->sleepers);
    } else if (sleep->place == SLEEP_ON_PORTS) {
        watcher_withdraw(sleep->sleepers);
    } else if (sleep->place == SLEEP_ON_DOORBELL) {
        doorbell_sleeper_withdraw(sleep->sleepers, sleep->doorbell);
        sleeper_doorbell_return(sleep->doorbell);
    }
    if (sleep->queue)
        atomic_fetch_sub(&sleep->queue->sleepers, 1);
    sleep->place = SLEEP_UNANNOUNCED;
    sleep->queue = NULL;
    sleep->timeout = (struct timespec){0};
}

static bool leave_parking(struct sleep *sleep, unsigned state)
{
    __typeof__(load_relaxed(&sleep->state)) seen = SLEEP_PARKED;

    while (!atomic_compare_exchange_strong(&sleep->state, &seen, state)) {
        if (seen == SLEEP_AWAKE)
            return false;
        sleep_us(SEIZURE_POLL_US);
        seen = SLEEP_PARKED;
    }
    return true;
}

bool sleep_seize(struct sleep *sleep)
{
    if (!leave_parking(sleep, SLEEP_SEIZED))
        return false;
    /* The kernel restarts a wait on the word, which must then find it changed. */
    if (sleep->place == SLEEP_ON_WORD)
        sleepers_wake(sleep->sleepers, sleep->bits);
    withdraw(sleep);
    return true;
}

void sleep_release(struct sleep *sleep)
{
    atomic_store(&sleep->state, SLEEP_AWAKE);
}

/*
 * pthread_cancel() may have found the thread asynchronous, and not yet sent its signal. Before
 * glibc 2.41 that ends the thread in any later cancellation point, even with cancellation disabled,
 * and so perhaps under a lock. One of libc's own waits for such a signal before it returns.
 */
static void await_late_cancellation(void)
{
    int error = errno;

    fdatasync(-1);
    errno = error;
}

/*
 * Makes a system call, parked and open to cancellation. Returns its result or a negative errno.
 * `*is_undone` tells that somebody else has undone the sleep.
 */
static long park(struct call *call, const long request[7], bool *is_undone)
{
    struct sleep *sleep = &call->self->sleep;
    struct call_mark mark = call_mark(call);
    int type;

    atomic_store(&sleep->state, SLEEP_PARKED);
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);

    long result =
        syscall(request[0], request[1], request[2], request[3], request[4], request[5], request[6]);

    result = result < 0 ? -errno : result;
    pthread_setcanceltype(type, NULL);
    await_late_cancellation();
    *is_undone = !leave_parking(sleep, SLEEP_AWAKE);
    if (*is_undone)
        call_resume(call, mark);
    return result;
}

static long park_in_ppoll(struct call *call, struct pollfd *fds, nfds_t count, uint64_t until_ns,
                          const sigset_t *mask, bool *is_undone)
{
    struct timespec *timeout = &call->self->sleep.timeout;
    uint64_t now_ns = clock_monotonic_ns();

    *timeout = timespec_from_ns(until_ns > now_ns ? until_ns - now_ns : 0);
    return park(
        call,
        (long[7]){SYS_ppoll, (long)fds, (long)count, (long)timeout, (long)mask, KERNEL_SIGSET_SIZE},
        is_undone);
}

int kernel_poll_now(struct pollfd *fds, nfds_t count)
{
    long result;

    do
        result = syscall(SYS_ppoll, fds, count, &(struct timespec){0}, NULL, 0);
    while (result < 0 && errno == EINTR);
    return result < 0 ? -errno : (int)result;
}

static const sigset_t *mask_asleep(const struct wait *wait)
{
    call_hold_signals(wait->call);
    return wait->signal_mask ? wait->signal_mask : &wait->call->own_mask;
}

int sleep_in_kernel(struct wait *wait, uint64_t until_ns)
{
    bool is_undone;
    long result = park_in_ppoll(wait->call, wait->kernel, wait->kernel_count, until_ns,
                                mask_asleep(wait), &is_undone);

    return result < 0 ? (int)result : result > 0 || is_undone;
}

/*
 * For want of a doorbell. It takes no mask, so a signal just before or after it is missed. Without
 * a timeout, the kernel itself restarts it after a handler with SA_RESTART.
 */
static int sleep_on_word(struct wait *wait, uint64_t until_ns)
{
    struct sleep *sleep = &wait->call->self->sleep;
    uint32_t cookie = sleepers_announce(sleep->sleepers, wait->bits);
    bool is_undone = false;
    long result = 0;

    if (wait->call->holds_signals)
        call_release_signals(wait->call);
    wait->call->holds_signals = false;
    sleep->place = SLEEP_ON_WORD;
    sleep->timeout = timespec_from_ns(until_ns);
    wait_provide_for_sleepers(wait);
    if (wait_goes_on(wait))
        result = park(wait->call,
                      (long[7]){SYS_futex, (long)&sleep->sleepers->word, FUTEX_WAIT_BITSET, cookie,
                                wait->restarts ? 0 : (long)&sleep->timeout, 0, wait->bits},
                      &is_undone);
    return result == -EINTR ? -EINTR : is_undone;
}

static bool any_is_ready(const struct pollfd *fds, nfds_t count)
{
    for (nfds_t i = 0; i < count; i++)
        if (fds[i].revents)
            return true;
    return false;
}

/* On `doorbell`, the wait's own descriptors, and the ports if it is the watcher. */
static int sleep_on_descriptors(struct wait *wait, int doorbell, uint64_t until_ns)
{
    struct caller *self = wait->call->self;
    bool watches = self->sleep.place == SLEEP_ON_PORTS;
    struct pollfd alone[SLEEP_FDS];
    struct pollfd *fds = wait->kernel ? wait->kernel : alone;
    struct pollfd *ours = fds + wait->kernel_count;
    nfds_t count = wait->kernel_count + 2 + (watches ? wait->call->shared->port_count : 0);
    sigset_t mask = *mask_asleep(wait);
    int signal_fd = wait->restarts ? handlers_prepare(&self->handlers, &mask) : -1;
    bool is_undone = false;
    long result = 0;

    ours[0] = (struct pollfd){.fd = doorbell, .events = POLLIN};
    ours[1] = (struct pollfd){.fd = signal_fd, .events = POLLIN};
    if ((!watches || rx_wakeup_arm(wait->engine, ours + 2)) && wait_goes_on(wait))
        result = park_in_ppoll(wait->call, fds, count, until_ns, &mask, &is_undone);
    if (watches && !is_undone)
        rx_wakeup_disarm(wait->engine, ours + 2);
    if (!is_undone && ours[0].revents)
        doorbell_silence(doorbell);
    if (result == -EINTR && wait->restarts && handlers_restart(&self->handlers, &mask))
        result = 0;
    if (!is_undone && ours[1].revents) {
        handlers_admit_watched(&self->handlers, &mask);
        park_in_ppoll(wait->call, NULL, 0, 0, &mask, &is_undone);
    }
    if (result < 0)
        return (int)result;
    return is_undone || (result > 0 && any_is_ready(fds, wait->kernel_count));
}

int sleep_no_time(struct wait *wait)
{
    return sleep_on_descriptors(wait, -1, 0);
}

static int sleep_on_ports(struct wait *wait, uint64_t until_ns)
{
    wait->call->self->sleep.place = SLEEP_ON_PORTS;
    if (!rx_wakeup_is_reliable(wait->call->shared))
        engine_need_poller(wait->engine, clock_now());
    return sleep_on_descriptors(wait, doorbells.watcher, until_ns);
}

static int sleep_on_doorbell(struct wait *wait, uint64_t until_ns)
{
    struct sleep *sleep = &wait->call->self->sleep;
    int index = sleeper_doorbell_take(sleep->sleepers);

    if (index < 0 && !is_client() && wait->kernel_count == 0 && !wait->signal_mask &&
        !wait->call->self->handlers.may_jump && (!wait->restarts || until_ns == NO_DEADLINE))
        return sleep_on_word(wait, until_ns);
    if (index < 0)
        return sleep_on_descriptors(wait, -1,
                                    RTE_MIN(until_ns, clock_monotonic_ns() + DEAF_RECHECK_NS));
    sleep->place = SLEEP_ON_DOORBELL;
    sleep->doorbell = (unsigned)index;
    doorbell_sleeper_announce(sleep->sleepers, sleep->doorbell, wait->bits);
    wait_provide_for_sleepers(wait);
    return sleep_on_descriptors(wait, doorbells.numbered[DOORBELL_OF_FIRST_SLEEPER + index],
                                until_ns);
}

int sleep_once(struct wait *wait, bool may_watch, uint64_t until_ns)
{
    struct shared *shared = wait->call->shared;
    struct sleep *sleep = &wait->call->self->sleep;
    int result;

    sleep->sleepers = &shared->sleepers;
    sleep->bits = wait->bits;
    sleep->queue = wait->queue;
    if (sleep->queue)
        atomic_fetch_add(&sleep->queue->sleepers, 1);

    if (may_watch && !shared->poller_spins && shared->engine_count == 1 &&
        rx_wakeup_is_possible(shared) && watcher_announce(&shared->sleepers, wait->bits))
        result = sleep_on_ports(wait, until_ns);
    else
        result = sleep_on_doorbell(wait, until_ns);
    withdraw(sleep);
    return result;
}
