/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The parent gets the child's connection before the fork, so the sockets last even if the parent
 * ends at once. All calls are paused meanwhile, so the child inherits nothing half done.
 */
#include "lib/init/fork.h"

#include "lib/client/failover.h"
#include "lib/client/join.h"
#include "lib/client/remote.h"
#include "lib/event/set.h"
#include "lib/fd/doorbells.h"
#include "lib/init/eal.h"
#include "lib/init/instance.h"
#include "lib/kernel/kernel.h"
#include "lib/owner/server.h"
#include "lib/peer/peers.h"
#include "lib/socket/zc.h"
#include "poller/base/heap.h"
#include "poller/base/random.h"

static _Thread_local struct forking {
    bool has_locks; /* not in a signal handler that has interrupted a call */
    bool is_paused;
    int number; /* the child's; zero in a stand-in; or a negative errno */
    int connection;
    int error;
    int cancel_state;
} forking;

/* Returns the child's number. */
static int make_connection(bool is_client, int *connection)
{
    int fd = -1;

    if (is_client)
        remote_go_dormant();

    int number = is_client
                     ? remote_exchange(&(struct client_request){.verb = REQUEST_FORK}, &fd).result
                     : owner_admit_child(&fd);

    if (number < 0)
        return number;
    *connection = fd < 0 ? -EMFILE : descriptor_move_to_hiding(fd);
    return *connection < 0 ? *connection : number;
}

static void name_sockets(void)
{
    uint64_t identity = 0;

    for (struct socket *socket = NULL; (socket = socket_next(socket)) != NULL;) {
        identity = identity ? identity + 1 : random_u64() | 1;
        socket->identity = socket->identity ? socket->identity : identity;
        if (owner_is_gone)
            socket->sock->readyfd.is_shared = true;
    }
}

/* The child could not read what udpdk would go on taking for them. */
static void release_sockets(void)
{
    for (struct socket *socket = NULL; (socket = socket_next(socket)) != NULL;)
        if (ksock_exists(socket) && ksock_is_in_step(socket) &&
            !descriptor_is_hidden(socket->ksock.fd))
            ksock_ops(socket)->release(socket, "the child of a fork cannot join the instance");
}

static void admit_child(bool is_client)
{
    calls_move_if_due();
    calls_pause();
    forking.number = owner_is_gone ? 0 : make_connection(is_client, &forking.connection);
    if (forking.number < 0 && owner_is_gone) {
        calls_resume(calls_instance());
        calls_move_if_due();
        calls_pause();
        forking.number = 0;
    }
    forking.is_paused = true;
    name_sockets();
    peers_before_fork();
    if (forking.number >= 0)
        return;
    log_warning("the child of a fork cannot join the instance (%s)", strerror(-forking.number));
    release_sockets();
}

void fork_prepare(const struct instance *started)
{
    forking = (struct forking){.number = -EDEADLK, .connection = -1, .error = errno};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &forking.cancel_state);
    forking.has_locks = call_may_begin();
    if (forking.has_locks) {
        owner_lock();
        table_lock();
        if (calls_instance())
            admit_child(started->is_client);
    }
    callers_before_fork();
    errno = forking.error;
}

static void unlock(void)
{
    if (forking.is_paused)
        calls_resume(calls_instance());
    if (forking.has_locks) {
        table_unlock();
        owner_unlock();
    }
    pthread_setcancelstate(forking.cancel_state, NULL);
    errno = forking.error;
}

void fork_finish_in_parent(void)
{
    forking.error = errno;
    callers_after_fork_in_parent();
    descriptor_close_hidden(&forking.connection);
    unlock();
}

static int join(const struct instance *started, bool was_owner)
{
    struct memory_map memory;
    int result = was_owner ? heap_remap(&memory) : 0;

    if (forking.number > 0) {
        instance_ops = &remote_instance_ops;
        remote_connect(-1); /* the sets' halves are the parent's to free */
    }
    sockets_after_fork();
    sets_detach(true);
    numbered_doorbells_after_fork();
    for (struct socket *socket = NULL; forking.number == 0 && (socket = socket_next(socket));)
        LIST_INIT(&socket->sock->epitems);
    if (forking.number > 0)
        join_as_child(forking.connection, (unsigned)forking.number, was_owner ? &memory : NULL);
    kernel_host_after_fork();
    zc_start();
    if (result < 0 || (result = ksock_after_fork() ?: peers_after_fork_in_child() ?: failover_start(&started->config)) < 0)
        return result;
    if (forking.number > 0) {
        remote_identify();
        remote_go_dormant();
    }
    for (struct socket *socket = NULL; (socket = socket_next(socket)) != NULL;)
        if (load_relaxed(&socket->is_pollable))
            socket_settle_readyfd(socket);
    result = sets_reattach();
    return result == -ENETDOWN ? 0 : result;
}

static void disown(void)
{
    calls_disown();
    sets_disown();
    sockets_disown();
    join_disown();
}

enum fork_outcome fork_finish_in_child(const struct instance *started)
{
    bool was_owner = !started->is_client;
    enum fork_outcome outcome = calls_instance() ? FORK_JOINED : FORK_IDLE;

    callers_after_fork_in_child();
    sets_after_fork();
    if (outcome == FORK_JOINED) {
        port_files_disown(descriptor_close_hidden);
        instance_disown();
    }
    eal_disown();
    if (outcome == FORK_JOINED && (forking.number < 0 || join(started, was_owner) < 0)) {
        outcome = FORK_DISOWNED;
        if (forking.number > 0)
            release_sockets();
        disown();
    }
    unlock();
    /* These were closed under another thread's call. */
    for (struct socket *socket = NULL; outcome == FORK_JOINED && (socket = socket_next(socket));)
        if (load_relaxed(&socket->object.is_orphan))
            object_reap(&socket->object);
    return outcome;
}
