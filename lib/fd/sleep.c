/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/fd/sleep.h"

#include "lib/fd/busy_poll.h"
#include "lib/fd/doorbells.h"
#include "lib/fd/ksock_poll.h"
#include "poller/engine/datapath.h"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SEIZURE_POLL_US = 20 };

/* The preload's would hand a list with one of our epoll sets back to us. */
static __typeof__(ppoll) *libc_ppoll;

static __attribute__((constructor)) void find_ppoll(void)
{
    libc_ppoll = dlsym(RTLD_NEXT, "ppoll");
}

static void withdraw(struct sleep *sleep)
{
    if (sleep->place != SLEEP_UNANNOUNCED) {
        sleeper_withdraw(sleep->sleepers, sleep->doorbell);
        sleeper_doorbell_return(sleep->doorbell);
    }
    if (sleep->queue)
        atomic_fetch_sub(&sleep->queue->sleepers, 1);
    sleep->place = SLEEP_UNANNOUNCED;
    sleep->queue = NULL;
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
    withdraw(sleep);
    return true;
}

void sleep_release(struct sleep *sleep)
{
    atomic_store(&sleep->state, SLEEP_AWAKE);
}

/*
 * The one place where a call can be cancelled, or a held signal gets in. Returns as ppoll() does,
 * or a negative errno. `*is_evicted` tells that the call was evicted meanwhile.
 */
static int park(struct call *call, struct pollfd *fds, nfds_t count, uint64_t until_ns,
                const sigset_t *mask, bool *is_evicted)
{
    struct sleep *sleep = &call->self->sleep;
    struct call_mark mark = call_mark(call);
    uint64_t now_ns = clock_monotonic_ns();
    struct timespec timeout = timespec_from_ns(until_ns > now_ns ? until_ns - now_ns : 0);

    atomic_store(&sleep->state, SLEEP_PARKED);

    int result = libc_ppoll(fds, count, until_ns == NO_DEADLINE ? NULL : &timeout, mask);

    result = result < 0 ? -errno : result;
    *is_evicted = !leave_parking(sleep, SLEEP_AWAKE);
    if (*is_evicted)
        call_resume(call, mark);
    return result;
}

NOINLINE int kernel_poll_now(struct pollfd *fds, nfds_t count)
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
    bool is_evicted;
    int result = park(wait->call, wait->kernel, wait->kernel_count, until_ns, mask_asleep(wait),
                      &is_evicted);

    return result < 0 ? result : result > 0 || is_evicted;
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
    bool watches = self->sleep.place == SLEEP_ON_PORTS_TOO;
    struct pollfd alone[SLEEP_FDS];
    struct pollfd *fds = wait->kernel ? wait->kernel : alone;
    struct pollfd *ours = fds + wait->kernel_count;
    nfds_t count =
        wait->kernel_count + 3 + (watches ? wait->call->shared->port_count * PORT_SIGNALS : 0);
    sigset_t mask = *mask_asleep(wait);
    int signal_fd = wait->restarts ? handlers_prepare(&self->handlers, &mask) : -1;
    bool is_evicted = false;
    int result = 0;

    ours[0] = (struct pollfd){.fd = doorbell, .events = POLLIN};
    ours[1] = (struct pollfd){.fd = signal_fd, .events = POLLIN};
    ours[2] = (struct pollfd){.fd = wait->is_passive ? -1 : ksock_poller.fd, .events = POLLIN};
    /* After the announcement, so that a thread that takes their next doorbell wakes this one. */
    if (until_ns != 0 && load_relaxed(&ksock_poller.has_peers) && wait->arm_peers)
        wait->arm_peers(wait);
    if ((!watches || rx_wakeup_arm(wait->engine, ours + 3)) && !wait->is_over(wait) &&
        wait_check(wait) == 0)
        result = park(wait->call, fds, count, until_ns, &mask, &is_evicted);
    if (watches && !is_evicted)
        rx_wakeup_disarm(wait->engine, ours + 3);
    if (!is_evicted && ours[0].revents)
        doorbell_drain(doorbell);
    if (!is_evicted && ours[2].revents) {
        withdraw(&self->sleep); /* or it would ring its own doorbell */
        ksock_poller.catch_up_if(true);
    }
    if (result == -EINTR && wait->restarts && handlers_restart(&self->handlers, &mask))
        result = 0;
    if (!is_evicted && ours[1].revents) {
        handlers_admit_watched(&self->handlers, &mask);
        park(wait->call, NULL, 0, 0, &mask, &is_evicted);
    }
    if (result < 0)
        return result;
    return is_evicted || (result > 0 && any_is_ready(fds, wait->kernel_count));
}

NOINLINE int sleep_admit_signals(struct wait *wait)
{
    return sleep_on_descriptors(wait, -1, 0);
}

static bool may_watch(const struct shared *shared, enum sleep_mode mode)
{
    return mode == SLEEP_WATCHING && !shared->poller_spins && shared->engine_count == 1 &&
           rx_wakeup_is_possible(shared);
}

static int sleep_on_doorbell(struct wait *wait, enum sleep_mode mode, uint64_t until_ns)
{
    const struct shared *shared = wait->call->shared;
    struct sleep *sleep = &wait->call->self->sleep;
    int index = sleeper_doorbell_take(sleep->sleepers);

    if (index < 0)
        return sleep_on_descriptors(wait, -1, RTE_MIN(until_ns, clock_monotonic_ns() + RECHECK_NS));
    sleep->doorbell = (unsigned)index;
    sleep->place =
        sleeper_announce(sleep->sleepers, sleep->doorbell, wait->bits, may_watch(shared, mode))
            ? SLEEP_ON_PORTS_TOO
            : SLEEP_ON_DOORBELL;
    atomic_thread_fence(memory_order_seq_cst);
    if (sleep->place == SLEEP_ON_PORTS_TOO && !engine_runs_here(wait->engine))
        return 0; /* a client has just ceased to be the stepper */
    if (sleep->place == SLEEP_ON_PORTS_TOO && !rx_wakeup_is_reliable(shared))
        engine_need_poller(wait->engine, clock_now());
    else if (sleep->place == SLEEP_ON_DOORBELL && mode != SLEEP_ON_HOLDER)
        busy_poll_end(shared);
    return sleep_on_descriptors(wait, doorbells.numbered[DOORBELL_OF_FIRST_SLEEPER + index],
                                until_ns);
}

NOINLINE int sleep_once(struct wait *wait, enum sleep_mode mode, uint64_t until_ns)
{
    struct shared *shared = wait->call->shared;
    struct sleep *sleep = &wait->call->self->sleep;
    sleep->sleepers = &shared->sleepers;
    sleep->queue = wait->queue;
    if (sleep->queue)
        atomic_fetch_add(&sleep->queue->sleepers, 1);

    int result = sleep_on_doorbell(wait, mode, until_ns);

    withdraw(sleep);
    return result;
}
