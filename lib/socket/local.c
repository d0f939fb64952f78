/* SPDX-License-Identifier: BSD-3-Clause */
/* The instance's operations in the process that owns it. Its clients' requests end here too. */
#include "lib/fd/doorbells.h"
#include "lib/socket/option.h"
#include "lib/socket/send.h"
#include "poller/base/heap.h"
#include "poller/engine/instance.h"

static int prepare_to_send(struct socket *socket)
{
    int result = socket_autobind(socket);

    /* A socket that has been released to the kernel stays unbound. */
    return result < 0 || socket->sock->tx.ring ? result : socket_make_rings(socket);
}

static int unspill(const struct socket *socket)
{
    int result = 0;

    for (unsigned i = 0; i < socket->sock->rx_count; i++)
        if (sock_rx(socket->sock, i)->is_shared)
            result |= shared_queue_unspill(sock_rx(socket->sock, i), socket->engine->shared->pool);
    return result ? -ENOMEM : 0;
}

/* The commands that are only a short change under the engine's lock. */
static int run_locked(struct socket *socket, struct socket_command *command)
{
    struct sock *sock = socket->sock;
    struct epitem *epitem = command->object;
    struct endpoint to;

    switch (command->op) {
    case SOCKET_REPORT_TOO_LONG:
        memcpy(&to, command->data, sizeof(to));
        if (ip_is_v4(&to.address))
            to.port = sock->binding.remote.port; /* as Linux reports it */
        errors_report_too_long(socket->engine, sock, &to, (unsigned)command->value);
        return 0;
    case SOCKET_DEQUEUE_ERROR:
        command->object = errors_take(socket->engine, sock);
        return command->object ? 0 : -EAGAIN;
    case SOCKET_UNSPILL:
        return unspill(socket);
    case SOCKET_UNSHARE:
        if (atomic_load(&sock->has_one_reader))
            sock_unshare_rx(sock);
        return 0;
    case SOCKET_ADD_EPITEM:
        sock_add_epitem(sock, epitem);
        return 0;
    case SOCKET_REMOVE_EPITEM:
        sock_remove_epitem(sock, epitem);
        return 0;
    default:
        return -EINVAL;
    }
}

static int control_socket(struct socket *socket, struct socket_command *command)
{
    switch (command->op) {
    case SOCKET_BIND:
        return socket_bind(socket, command->data, command->size);
    case SOCKET_CONNECT:
        return socket_connect(socket, command->data, command->size, NULL);
    case SOCKET_SHUTDOWN:
        return socket_shutdown(socket, command->value);
    case SOCKET_SET_OPTION:
        return option_apply(&(struct option_call){socket, -1, command->level, command->value,
                                                  option_find(command->level, command->value),
                                                  command->data, command->size});
    case SOCKET_SET_DEVICE:
    case SOCKET_FOLLOW_BIND:
    case SOCKET_FOLLOW_CONNECT:
    case SOCKET_RELEASE:
    case SOCKET_RESTORE:
    case SOCKET_EXPLAIN:
        return socket_follow_ksock(socket, command);
    case SOCKET_PREPARE_TO_SEND:
        return prepare_to_send(socket);
    case SOCKET_CLOSE:
        socket_close_slot(socket);
        return 0;
    case SOCKET_LOOP_BACK:
        return send_loop_back(socket, command->object, command->value);
    default:
        break;
    }
    /* A program may do nothing but read the error queue until something has come. */
    if (command->op == SOCKET_DEQUEUE_ERROR && !load_relaxed(&socket->sock->error_count))
        wait_step_all(socket->engine->shared);
    if (engine_lock(socket->engine) < 0)
        return -ENETDOWN;

    int result = run_locked(socket, command);

    engine_unlock(socket->engine);
    return result;
}

const struct instance_ops local_instance_ops = {
    .alloc = heap_alloc,
    .free = heap_free,
    .add_sleeper_doorbell = sleeper_doorbell_create,
    .start_readyfd = readyfd_start,
    .stop_readyfd = readyfd_stop,
    .open_socket = socket_open_slot,
    .control_socket = control_socket,
};
