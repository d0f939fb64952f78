/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/client/failover.h"

#include "lib/client/find.h"
#include "lib/client/held_intents.h"
#include "lib/client/join.h"
#include "lib/client/pass.h"
#include "lib/client/remote.h"
#include "lib/client/stand_in.h"
#include "lib/event/set.h"
#include "lib/fd/doorbells.h"
#include "lib/kernel/kernel.h"
#include "lib/socket/zc.h"

#include <udpdk/udpdk.h>

enum { RETRY_MS = 200, RETRY_AFTER_FAULT_MS = 2000, DRAIN_MS = 2, QUICK_TRIES = 20 };

static struct {
    const struct config *config;
    struct shared *stand_in;
    struct memory_map kept; /* of the instance that it has left, for zero copy's buffers */
    unsigned tries_while_lending;
    bool must_drain; /* until the next try has ended */
    bool has_told_why;
    bool is_out_for_good;
} state;

static void retry_in(unsigned ms)
{
    calls_schedule_move(clock_monotonic_ns() + (uint64_t)ms * NS_PER_MS);
}

static void leave_instance(void)
{
    for (struct socket *socket = NULL; (socket = socket_next(socket)) != NULL;)
        socket_leave_instance(socket);
    sets_detach(false);
    callers_release_caches();
    numbered_doorbells_close();
}

static int enter_instance(struct shared *shared)
{
    int result = kernel_attach_host(shared);

    for (struct socket *socket = NULL; (socket = socket_next(socket)) != NULL;)
        result = socket_enter_instance(socket, shared) ?: result;
    return result;
}

/* An owner that goes on without this client takes back its buffers. */
static bool is_abandoned(const struct shared *shared)
{
    struct pollfd connection = {join_connection(), 0, 0};

    return atomic_load(&shared->is_ending) || atomic_load(&shared->failed) ||
           kernel_poll_now(&connection, 1) > 0;
}

/* With calls paused. Returns the instance that the sockets are then in. */
static struct shared *fall_back(struct shared *old, bool may_have_lent)
{
    bool keeps_memory = may_have_lent;
    bool keeps_pool = keeps_memory && is_abandoned(old);
    struct shared *stand_in = stand_in_create(old, keeps_pool);

    if (keeps_pool)
        atomic_store(&old->is_pool_kept, true); /* before the owner sees this process go */
    atomic_store(&owner_is_gone, true);
    path_outdate(&old->paths);
    retry_in(old == calls_instance() ? RETRY_MS : RETRY_AFTER_FAULT_MS);
    if (!stand_in)
        return old;
    ksock_monitor_forget(join_connection());
    remote_connect(-1);
    leave_instance();
    instance_ops = &stand_in_ops;
    engine_set_able(true);
    enter_instance(stand_in);
    remote_replay_lost_changes();
    sets_reattach();
    join_end(keeps_memory ? &state.kept : NULL);
    if (keeps_memory && !keeps_pool) {
        /* The application may go on writing there, so nothing else must be mapped in its place. */
        memory_map_blank(&state.kept);
        calls_schedule_move(NO_MOVE - 1);
        state.is_out_for_good = true;
    }
    stand_in_destroy(state.stand_in);
    return state.stand_in = stand_in;
}

/* The old instance lies where the new one will. */
static void release_kept_memory(void)
{
    stand_in_drop_pool(state.stand_in);
    memory_map_detach(&state.kept);
    state.kept.count = 0;
    state.tries_while_lending = 0;
    zc_start();
}

/* Some thread of a busy forwarder always has buffers. So every other try lends none beforehand. */
static void await_buffers(struct problem *problem)
{
    state.must_drain = ++state.tries_while_lending % 2 == 1;
    if (state.must_drain)
        retry_in(DRAIN_MS);
    else if (state.tries_while_lending < QUICK_TRIES)
        retry_in(RETRY_MS);
    else
        problem_describe(problem, NULL, "the program must first return its zero-copy buffers");
}

/* With calls paused, and a welcome read. Returns the instance that the sockets are then in. */
static struct shared *go_back(struct problem *problem)
{
    struct shared *shared;

    if (zc_is_lending(state.stand_in->pool)) {
        await_buffers(problem);
        join_end(NULL);
        return state.stand_in;
    }
    leave_instance();
    release_kept_memory();
    if (join_attach(&shared, problem) < 0)
        return fall_back(state.stand_in, false);
    atomic_store(&owner_is_gone, false);
    calls_schedule_move(NO_MOVE);

    int result = enter_instance(shared) ?: sets_reattach() ?: ksock_monitor_watch(join_connection(), remote_hang_up);

    if (result < 0) {
        problem_describe(problem, NULL, "it has no room for the sockets (%s)", strerror(-result));
        return fall_back(shared, false);
    }
    held_intents_replay();
    stand_in_destroy(state.stand_in);
    state.stand_in = NULL;
    return shared;
}

static bool shares_sockets(void)
{
    struct socket *socket = NULL;

    while ((socket = socket_next(socket)) != NULL && !socket->identity)
        continue;
    return socket;
}

static void try_to_return(void)
{
    struct problem problem = {0};
    char name[NAME_SIZE];
    enum find_flags flags =
        FIND_DAEMON | FIND_AT_ONCE | (shares_sockets() ? FIND_SHARES_SOCKETS : 0);
    int result = find_owner(state.config, PURPOSE_JOIN, flags, name, &problem);

    for (struct socket *socket = NULL; result == -EACCES && (socket = socket_next(socket));)
        socket_mark_released(socket);

    retry_in(result == -ENOENT ? RETRY_MS : RETRY_AFTER_FAULT_MS);
    if (result == -ENOENT)
        return;
    if (result >= 0) {
        join_adopt(result);
        result = join_read_welcome(&problem);
    }
    if (result == 0) {
        calls_pause();
        calls_resume(go_back(&problem));
    } else {
        join_end(NULL);
    }
    if (!state.stand_in)
        log_at(UDPDK_LOG_NOTICE, NULL, "%s: joined the instance again", name);
    else if (problem.text[0] && !state.has_told_why)
        log_at(UDPDK_LOG_WARNING, NULL, "cannot join the instance again: %s", problem.text);
    state.has_told_why = state.stand_in && (state.has_told_why || problem.text[0]);
}

static void move(void)
{
    int error = errno;

    if (state.stand_in && instance_ops == &stand_in_ops) {
        state.must_drain = false;
        try_to_return();
        zc_drain(state.must_drain);
    } else {
        bool has_gone = is_abandoned(calls_instance());

        calls_pause();
        calls_resume(fall_back(calls_instance(), zc_has_lent()));
        log_at(UDPDK_LOG_WARNING, NULL, "%s %s",
               has_gone ? "the instance has gone; until it is back,"
                        : "this process has had to leave the instance, and",
               host_has_own() ? "sockets on its own addresses fail"
                              : "the kernel carries this program's UDP");
    }
    errno = error;
}

int failover_start(const struct config *config)
{
    state.config = config;
    calls_move_only_here();
    held_intents_forget(); /* in the child of a fork, they stay the parent's */
    if (state.stand_in || config->is_alone)
        return 0; /* the former in the child of a fork */
    calls_set_mover(move);
    return ksock_monitor_watch(join_connection(), remote_hang_up);
}

bool failover_may_return(void)
{
    return state.config && !state.config->is_alone && !state.is_out_for_good;
}

void failover_stop(void)
{
    calls_set_mover(NULL);
    pass_discard();
    held_intents_forget();
    stand_in_destroy(state.stand_in);
    memory_map_detach(&state.kept);
    memset(&state, 0, sizeof(state));
    zc_drain(false);
    atomic_store(&owner_is_gone, false);
}

void udpdk_user_changed(void)
{
    int error = errno;

    if (call_lock_table()) {
        if (calls_instance() && instance_ops == &remote_instance_ops &&
            remote_identify() == -EACCES) {
            remote_hang_up();
            calls_move_if_due();
            try_to_return(); /* to be told why not */
        }
        call_unlock_table(0);
    }
    errno = error;
}
