/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/client/remote.h"

#include "lib/fd/doorbells.h"
#include "lib/qos/commands.h"
#include <sys/mman.h>
#include <sys/syscall.h>

#include "lib/socket/kernel_calls.h"
#include "lib/socket/send.h"
#include "poller/engine/devices.h"

enum { MAX_LOST_CHANGES = 32 };

static pthread_mutex_t request_lock = PTHREAD_MUTEX_INITIALIZER;
static int owner = -1;
static atomic_flag has_asked_for_ports = ATOMIC_FLAG_INIT;

static struct lost_change {
    struct socket *socket;
    uint64_t serial;
    struct client_request request;
} lost_changes[MAX_LOST_CHANGES];
static _Atomic unsigned lost_count;

static void drop_ports(void)
{
    engine_set_able(false);
    for (unsigned port = 0; port < MAX_PORTS; port++)
        port_files_drop(port, descriptor_close_hidden);
}

void remote_connect(int connection)
{
    owner = connection;
    atomic_store(&is_dormant, false);
    drop_ports();
    atomic_flag_clear(&has_asked_for_ports);
}

void remote_go_dormant(void)
{
    remote_connect(owner);
    atomic_store(&is_dormant, true);
}

void remote_hang_up(void)
{
    struct shared *shared = calls_instance();

    if (!shared || atomic_exchange(&owner_is_gone, true))
        return;
    path_outdate(&shared->paths); /* a send that has begun must not use its cached route */
    calls_schedule_move(0);
}

struct client_answer remote_exchange(const struct client_request *request, int *fd)
{
    struct client_answer answer;
    int cancel_state;

    if (owner < 0) {
        *fd = -1;
        return (struct client_answer){.result = -ENETDOWN};
    }

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&request_lock);

    ssize_t length = RTE_MIN(unix_send(owner, request, sizeof(*request), *fd), 0);

    *fd = -1;
    if (length == 0)
        while ((length = unix_receive(owner, &answer, sizeof(answer), fd)) == -EAGAIN)
            wait_for_fd(owner, POLLIN, MS_PER_S);
    pthread_mutex_unlock(&request_lock);
    pthread_setcancelstate(cancel_state, NULL);
    if (length == sizeof(answer))
        return answer;
    /* The descriptor that was to go with it may be bad, or too many be in flight. */
    if (length == -EBADF || length == -ETOOMANYREFS || length == -ENOMEM || length == -ENOBUFS)
        return (struct client_answer){.result = length == -EBADF ? -EBADF : -ENOBUFS};
    remote_hang_up();
    return (struct client_answer){.result = -ENETDOWN};
}

int remote_change_policy(struct client_request request, const void *bytes, size_t size,
                         struct problem *problem)
{
    int fd = memfd_create("udpdk-policy", MFD_CLOEXEC);

    size = RTE_MIN(size, (size_t)POLICY_MAX_BYTES + 1); /* enough for the owner to refuse it */
    if (fd < 0 || syscall(SYS_write, fd, bytes, size) != (ssize_t)size) {
        close_fd(&fd);
        return PROBLEM(problem, ENOMEM, NULL, "out of memory or descriptors");
    }

    struct client_answer answer = remote_exchange(&request, &(int){fd});

    close_fd(&fd);
    problem_describe(problem, NULL, "%.*s", (int)sizeof(answer.fault) - 1,
                     answer.fault[0] ? answer.fault : "udpdk is not running");
    problem->line = answer.line;
    return answer.result;
}

static struct client_answer ask(struct client_request request)
{
    return remote_exchange(&request, &(int){-1});
}

static void *alloc_memory(size_t size)
{
    return ask((struct client_request){REQUEST_ALLOC, .number = (int)size}).pointer;
}

static void free_memory(void *memory)
{
    if (memory)
        ask((struct client_request){REQUEST_FREE, .pointer = memory});
}

static int add_sleeper_doorbell(struct sleepers *sleepers)
{
    int fd = -1;
    int index =
        remote_exchange(&(struct client_request){.verb = REQUEST_SLEEPER_DOORBELL}, &fd).result;

    (void)sleepers;
    if (index >= 0 && fd < 0)
        return -EMFILE;
    if (index < 0 || (fd = descriptor_move_to_hiding(fd)) < 0)
        return index < 0 ? index : fd;
    doorbells.numbered[DOORBELL_OF_FIRST_SLEEPER + index] = fd;
    return index;
}

/*
 * A thread that runs the engine here may ring it before the answer has come, so it must have its
 * number first. The owner numbers it, and starts it only once the request has that number.
 */
static int start_readyfd(struct engine *engine, struct readyfd *readyfd, unsigned doorbell, int fd)
{
    struct client_request request = {REQUEST_START_READYFD, .pointer = readyfd};
    int result = fd < 0 ? fd : (int)doorbell;

    (void)engine;
    while (result > 0) {
        doorbells.numbered[request.number = result] = fd;
        result = remote_exchange(&request, &(int){fd}).result;
        if (result == request.number)
            return 0;
        doorbells.numbered[request.number] = -1;
    }
    descriptor_close_hidden(&fd);
    return result;
}

static void stop_readyfd(struct engine *engine, struct readyfd *readyfd)
{
    unsigned doorbell = readyfd->doorbell;

    (void)engine;
    if (!doorbell)
        return;
    ask((struct client_request){REQUEST_STOP_READYFD, .pointer = readyfd});
    descriptor_close_hidden(&(int){atomic_exchange(&doorbells.numbered[doorbell], -1)});
}

static int take_port_file(const struct port *port, unsigned index)
{
    struct client_request request = {REQUEST_PORT_FILE, (int)index, .command.value = port->number};
    int fd = -1;
    int result = remote_exchange(&request, &fd).result;

    if (result < 0 || fd < 0 || (fd = descriptor_move_to_hiding(fd)) < 0)
        return result < 0 ? result : -EMFILE;
    result = port_files_add(port->number, port->rings, fd);
    if (!port_file_needs_descriptor(port, index))
        descriptor_close_hidden(&files_of(port)->fds[index]);
    return result;
}

/* A port that is detached stays so, since a daemon attaches it again only in a new instance. */
static void take_ports(struct shared *shared)
{
    int result = 0;

    if (atomic_exchange(&is_dormant, false))
        ask((struct client_request){.verb = REQUEST_RESUME});
    if (load_relaxed(&shared->engines[0]->stepper) != this_holder ||
        atomic_flag_test_and_set(&has_asked_for_ports))
        return;
    for (const struct port *port = shared->ports; port < shared->ports + shared->port_count; port++)
        for (unsigned i = 0; port->attached && i < port_file_count(port->rings) && result == 0; i++)
            result = take_port_file(port, i);
    if (result == 0) {
        engine_set_able(true);
        return;
    }
    drop_ports();
    if (result == -EAGAIN)
        atomic_flag_clear(&has_asked_for_ports); /* the offer has been withdrawn */
    else
        log_info("the poller runs the ports for this program (%s)", strerror(-result));
}

/* The kernel socket has had the change, so it has taken effect although the owner has gone. */
static int keep_lost_change(struct socket *socket, const struct client_request *request)
{
    if (!owner_is_gone || !ksock_exists(socket) || !ksock_is_in_step(socket))
        return -ENETDOWN;
    if (request->command.op == SOCKET_PREPARE_TO_SEND || request->command.op == SOCKET_RELEASE)
        return 0;

    unsigned index = atomic_fetch_add(&lost_count, 1);

    if (index >= MAX_LOST_CHANGES)
        return -ENETDOWN;
    lost_changes[index] =
        (struct lost_change){socket, load_relaxed(&socket->object.serial), *request};
    return 0;
}

void remote_replay_lost_changes(void)
{
    unsigned count = atomic_exchange(&lost_count, 0);

    for (unsigned i = 0; i < RTE_MIN(count, (unsigned)MAX_LOST_CHANGES); i++) {
        struct lost_change *change = &lost_changes[i];
        struct socket_command command = change->request.command;

        command.data = command.data ? change->request.data : NULL;
        if (change->serial && load_relaxed(&change->socket->object.serial) == change->serial)
            local_instance_ops.control_socket(change->socket, &command);
    }
}

int remote_identify(void)
{
    int pair[2];
    int result = KERNEL_CALL(socketpair, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair);

    if (result < 0)
        return result;
    result =
        remote_exchange(&(struct client_request){.verb = REQUEST_IDENTIFY}, &(int){pair[0]}).result;
    close_fd(&pair[0]);
    close_fd(&pair[1]);
    return result;
}

static int open_socket(struct shared *shared, const struct socket_params *params)
{
    (void)shared;
    return ask((struct client_request){REQUEST_OPEN_SOCKET, .params = *params}).result;
}

/* A client never waits for the lock, since one that is killed would stay counted as a waiter. */
static bool try_first_engine(const struct socket *socket)
{
    struct engine *first = socket->engine->shared->engines[0];

    instance_take_ports_if_offered(first);
    return engine_try_lock(first, clock_now());
}

static int control_socket(struct socket *socket, struct socket_command *command)
{
    if (command->op == SOCKET_LOOP_BACK && try_first_engine(socket))
        return send_loop_back_and_unlock(socket, command->object, command->value);
    struct client_request request = {REQUEST_CONTROL_SOCKET, (int)socket_slot(socket),
                                     .command = *command};
    struct client_answer answer;

    if (command->data && (int)command->size > 0)
        memcpy(request.data, command->data, RTE_MIN((size_t)command->size, sizeof(request.data)));
    if (command->op == SOCKET_CLOSE && socket->sock->readyfd.doorbell)
        descriptor_close_hidden(
            &(int){atomic_exchange(&doorbells.numbered[socket->sock->readyfd.doorbell], -1) ?: -1});
    if (command->op > SOCKET_LAST_CHANGE) {
        answer = ask(request);
        command->object = answer.pointer;
        return answer.result;
    }
    /* The owner may replace the rings. */
    biased_lock(&socket->rx.lock);
    biased_lock(&socket->tx.lock);
    answer = remote_exchange(&request,
                             &(int){socket_op_shows_ksock(command->op) ? socket->ksock.fd : -1});
    biased_unlock(&socket->tx.lock);
    biased_unlock(&socket->rx.lock);
    return answer.result == -ENETDOWN ? keep_lost_change(socket, &request) : answer.result;
}

const struct instance_ops remote_instance_ops = {
    .alloc = alloc_memory,
    .free = free_memory,
    .add_sleeper_doorbell = add_sleeper_doorbell,
    .start_readyfd = start_readyfd,
    .stop_readyfd = stop_readyfd,
    .take_ports = take_ports,
    .open_socket = open_socket,
    .control_socket = control_socket,
};
