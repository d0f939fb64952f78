/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/owner/client_state.h"

#include "lib/fd/doorbells.h"
#include "lib/qos/commands.h"
#include "lib/socket/option.h"
#include "poller/base/heap.h"
#include "poller/engine/devices.h"
#include "poller/engine/instance.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_ALLOCATIONS = 16 * MAX_SOCKETS };

_Static_assert(sizeof(struct epitem) != sizeof(struct ready_list), "their sizes tell them apart");

/* ---- Epoll sets and readiness descriptors ---- */

static void *allocate(struct client_state *client, size_t size)
{
    if (size != sizeof(struct epitem) && size != sizeof(struct ready_list))
        return NULL;
    if (client->allocation_count == client->allocation_room) {
        size_t room = 2 * client->allocation_room + 1;
        struct allocation *larger = room < MAX_ALLOCATIONS
                                        ? reallocarray(client->allocations, room, sizeof(*larger))
                                        : NULL;

        if (!larger)
            return NULL;
        client->allocations = larger;
        client->allocation_room = room;
    }

    void *memory = heap_alloc(size);

    if (memory)
        client->allocations[client->allocation_count++] = (struct allocation){memory, size, -1};
    return memory;
}

static struct allocation *find(const struct client_state *client, uintptr_t address, size_t size)
{
    for (size_t i = client->allocation_count; i-- > 0;)
        if ((uintptr_t)client->allocations[i].memory == address &&
            client->allocations[i].size == size)
            return &client->allocations[i];
    return NULL;
}

static void unlink_epitem(struct allocation *epitem)
{
    if (epitem->slot >= 0)
        socket_remove_epitem(socket_in_slot((unsigned)epitem->slot), epitem->memory);
    epitem->slot = -1;
}

static void release(struct client_state *client, struct allocation *allocation)
{
    struct ready_list *ready_list =
        allocation->size == sizeof(*ready_list) ? allocation->memory : NULL;

    for (size_t i = 0; ready_list && i < client->allocation_count; i++)
        if (client->allocations[i].slot >= 0 &&
            ((struct epitem *)client->allocations[i].memory)->set == ready_list)
            unlink_epitem(&client->allocations[i]);
    if (ready_list)
        readyfd_stop(client->shared->engines[0], &ready_list->readyfd);
    unlink_epitem(allocation);
    heap_free(allocation->memory);
    *allocation = client->allocations[--client->allocation_count];
}

static int control_epitem(const struct client_state *client, unsigned slot, bool adds,
                          void *address)
{
    struct allocation *epitem = find(client, (uintptr_t)address, sizeof(struct epitem));

    if (!epitem || epitem->slot != (adds ? -1 : (int)slot) ||
        !find(client, (uintptr_t)((struct epitem *)address)->set, sizeof(struct ready_list)))
        return -EINVAL;
    if (!adds)
        unlink_epitem(epitem);
    else if (socket_add_epitem(socket_in_slot(slot), address) == 0)
        epitem->slot = (int)slot;
    return adds && epitem->slot < 0 ? -ENETDOWN : 0;
}

/* The number for a readiness descriptor of one of the client's sockets or epoll sets. */
static int doorbell_for(const struct client_state *client, const struct readyfd *readyfd)
{
    size_t slot = ((uintptr_t)readyfd - (uintptr_t)client->shared->socks) / sizeof(struct sock);

    if (slot < MAX_SOCKETS)
        return client->has_socket[slot] && readyfd == &client->shared->socks[slot].readyfd
                   ? DOORBELL_OF_FIRST_SOCKET + (int)slot
                   : -EINVAL;
    if (!find(client, (uintptr_t)readyfd - offsetof(struct ready_list, readyfd),
              sizeof(struct ready_list)))
        return -EINVAL;
    for (int doorbell = DOORBELL_OF_FIRST_CLIENT_SET; doorbell < DOORBELL_END; doorbell++)
        if (doorbells.numbered[doorbell] <= 0)
            return doorbell;
    return -EMFILE;
}

/* Writing to anything else could block the engine. */
static bool is_doorbell(int fd)
{
    struct stat ours;
    struct stat given;

    return fstat(fd, &given) == 0 && fstat(doorbells.pollers[0], &ours) == 0 &&
           given.st_dev == ours.st_dev && (fcntl(fd, F_GETFL) & O_NONBLOCK);
}

static int start_readyfd(const struct client_state *client, const struct client_request *request,
                         int fd)
{
    struct readyfd *readyfd = request->pointer;
    int doorbell = fd < 0 ? -EMFILE : is_doorbell(fd) ? doorbell_for(client, readyfd) : -EINVAL;

    if (doorbell < 0 || doorbell != request->number)
        return doorbell;
    if (readyfd->doorbell)
        return -EBUSY;
    return readyfd_start(client->shared->engines[0], readyfd, (unsigned)doorbell,
                         descriptor_hide(fd))
               ?: doorbell;
}

static int assign_sleeper_doorbell(struct client_state *client, int *fd)
{
    int index = sleeper_doorbell_take(&client->shared->sleepers);

    if (index < 0)
        return -EMFILE;
    client->has_sleeper_doorbell[index] = true;
    *fd = fcntl(doorbells.numbered[DOORBELL_OF_FIRST_SLEEPER + index], F_DUPFD_CLOEXEC, 0);
    return index;
}

/* ---- Sockets ---- */

static void add_socket(struct client_state *client, unsigned slot)
{
    client->has_socket[slot] = true;
    client->socket_count++;
}

static int open_socket(struct client_state *client, const struct socket_params *given)
{
    struct socket_params params = {
        given->domain,  given->type, given->raw_protocol, true, {client->pid, given->owner.fd},
        given->identity};

    table_lock();

    int slot = socket_open_slot(client->shared, &params);

    if (slot >= 0 && client->has_socket[slot]) {
        socket_close_slot(socket_in_slot((unsigned)slot));
        slot = -EEXIST;
    }
    table_unlock();
    if (slot >= 0)
        add_socket(client, (unsigned)slot);
    return slot;
}

static void close_socket(struct client_state *client, unsigned slot)
{
    struct socket *socket = socket_in_slot(slot);

    for (size_t i = 0; i < client->allocation_count; i++)
        if (client->allocations[i].slot == (int)slot)
            unlink_epitem(&client->allocations[i]);
    client->has_socket[slot] = false;
    client->socket_count--;
    /* It may have died between a send's two halves. */
    engine_mark_pending(socket->engine, socket->sock);
    engine_need_poller(socket->engine, clock_now());
    table_lock();
    socket_close_slot(socket);
    table_unlock();
}

static bool is_sound_packet(const struct client_state *client, struct rte_mbuf *mbuf)
{
    if (!pool_has_lent(client->shared->pool, mbuf, client->holder))
        return false;
    return packet_of(mbuf)->interface < RTE_DIM(client->shared->interfaces.entries) &&
           mbuf->data_off + mbuf->data_len <= mbuf->buf_len;
}

static int run_command(struct socket *socket, struct socket_command *command, int ksock)
{
    pthread_mutex_lock(&socket->lock);

    /* Only for this command: the port must be free the moment that the client closes it. */
    bool borrows = !ksock_exists(socket);

    if (borrows)
        store_relaxed(&socket->ksock.fd, ksock);

    int result = local_instance_ops.control_socket(socket, command);

    if (borrows)
        store_relaxed(&socket->ksock.fd, -1);
    pthread_mutex_unlock(&socket->lock);
    return result;
}

static int control_socket(struct client_state *client, const struct client_request *request,
                          int ksock, struct client_answer *answer)
{
    struct socket_command command = request->command;
    unsigned slot = (unsigned)request->number;
    const struct socket_option *option = option_find(command.level, command.value);

    if (slot >= MAX_SOCKETS || !client->has_socket[slot])
        return -EBADF;
    command.data = command.data || command.op == SOCKET_REPORT_TOO_LONG ? request->data : NULL;
    switch (command.op) {
    case SOCKET_CLOSE:
        close_socket(client, slot);
        return 0;
    case SOCKET_ADD_EPITEM:
    case SOCKET_REMOVE_EPITEM:
        return control_epitem(client, slot, command.op == SOCKET_ADD_EPITEM, command.object);
    case SOCKET_SET_OPTION:
        if (!option || option->is_local)
            return -ENOPROTOOPT;
        break;
    case SOCKET_LOOP_BACK:
        if (command.object ? !is_sound_packet(client, command.object)
                           : !(command.value & LOOP_HAS_LEFT))
            return -EINVAL;
        break;
    default:
        command.object = NULL;
    }

    int result = run_command(socket_in_slot(slot), &command, ksock);

    if (command.op == SOCKET_DEQUEUE_ERROR && (answer->pointer = command.object) != NULL)
        packet_set_holder(command.object, client->holder);
    return result;
}

int client_state_inherit(struct client_state *child, const struct client_state *parent)
{
    struct engine *engine = child->shared->engines[0];
    bool has_any = parent ? parent->socket_count > 0 : socket_next(NULL) != NULL;

    child->is_dormant = true;
    if (!has_any)
        return 0;
    if (parent)
        table_lock();

    int result = engine_lock(engine);

    for (unsigned slot = 0; parent && result == 0 && slot < MAX_SOCKETS; slot++)
        if (parent->has_socket[slot])
            add_socket(child, slot);
    for (struct socket *socket = NULL; !parent && result == 0 && (socket = socket_next(socket));)
        add_socket(child, socket_slot(socket));
    for (unsigned slot = 0; slot < MAX_SOCKETS; slot++)
        if (child->has_socket[slot])
            socket_hold_slot(socket_in_slot(slot));
    if (result == 0)
        engine_unlock(engine);
    if (parent)
        table_unlock();
    return result;
}

void client_state_hand_over_shared(const struct client_state *client, bool for_good)
{
    for (unsigned slot = 0; client->socket_count > 0 && slot < MAX_SOCKETS; slot++) {
        struct socket *socket = socket_in_slot(slot);

        if (!client->has_socket[slot] || !socket->sock->rx.is_shared ||
            !socket->sock->binding.has_ksock || !ksock_is_in_step(socket) ||
            ksock_is_released(socket))
            continue;
        pthread_mutex_lock(&socket->lock);
        if (for_good)
            socket->ksock.shown_reason = "a process that shares it may not join the instance";
        socket_hand_over(socket, for_good);
        pthread_mutex_unlock(&socket->lock);
    }
}

/* ---- The rest ---- */

/* Under the engines' locks, since the control thread closes the files of a port that it detaches.
 */
static int lend_port_file(const struct client_state *client, unsigned port, unsigned index, int *fd)
{
    struct shared *shared = client->shared;

    if (shared->stepper != client->holder || engine_lock(shared->engines[0]) < 0)
        return -EAGAIN;
    if (port < RTE_MIN(shared->port_count, (unsigned)MAX_PORTS) && shared->ports[port].attached &&
        index < port_files[port].count)
        *fd = fcntl(port_files[port].fds[index], F_DUPFD_CLOEXEC, 0);
    engine_unlock(shared->engines[0]);
    return *fd < 0 ? -EAGAIN : 0;
}

/* Only a memfd has seals, and reading one never waits. */
static int run_policy(const struct client_state *client, const struct client_request *request,
                      int fd, struct client_answer *answer)
{
    unsigned command = (unsigned)request->number;
    struct problem problem = {0};
    struct stat file;

    if (command >= POLICY_COMMANDS || fcntl(fd, F_GET_SEALS) < 0 || fstat(fd, &file) < 0)
        return -EINVAL;

    size_t size = RTE_MIN((size_t)file.st_size, (size_t)POLICY_MAX_BYTES + 1);
    char *text = malloc(size + 1);
    int result = !text || pread(fd, text, size, 0) != (ssize_t)size
                     ? PROBLEM(&problem, ENOMEM, NULL, "the instance is out of memory")
                 : request->verb == REQUEST_HOLD_INTENT
                     ? policy_hold(text, size, client->holder, &problem)
                     : policy_run(command, text, size, &problem);

    free_with_pages(text);
    answer->line = problem.line;
    snprintf(answer->fault, sizeof(answer->fault), "%s", problem.text);
    return result;
}

struct client_answer client_state_serve(struct client_state *client,
                                        const struct client_request *request, int given, int *fd)
{
    struct client_answer answer = {0};
    struct allocation *allocation;

    switch (request->verb) {
    case REQUEST_SLEEPER_DOORBELL:
        answer.result = assign_sleeper_doorbell(client, fd);
        break;
    case REQUEST_ALLOC:
        answer.pointer = allocate(client, (unsigned)request->number);
        break;
    case REQUEST_FREE:
        allocation = find(client, (uintptr_t)request->pointer, sizeof(struct epitem))
                         ?: find(client, (uintptr_t)request->pointer, sizeof(struct ready_list));
        if (allocation)
            release(client, allocation);
        break;
    case REQUEST_START_READYFD:
        answer.result = start_readyfd(client, request, given);
        break;
    case REQUEST_STOP_READYFD:
        if (doorbell_for(client, request->pointer) != -EINVAL)
            readyfd_stop(client->shared->engines[0], request->pointer);
        break;
    case REQUEST_OPEN_SOCKET:
        answer.result = open_socket(client, &request->params);
        break;
    case REQUEST_CONTROL_SOCKET:
        answer.result = control_socket(client, request, given, &answer);
        break;
    case REQUEST_PORT_FILE:
        answer.result =
            lend_port_file(client, (unsigned)request->command.value, (unsigned)request->number, fd);
        break;
    case REQUEST_RESUME:
        client->is_dormant = false;
        break;
    case REQUEST_POLICY:
    case REQUEST_HOLD_INTENT:
        answer.result = run_policy(client, request, given, &answer);
        break;
    case REQUEST_RULE_COUNTERS:
        answer.result =
            policy_rule_counters((uint32_t)request->number, &answer.packets, &answer.bytes);
        break;
    default:
        answer.result = -EINVAL;
    }
    return answer;
}

void client_state_end(struct client_state *client)
{
    struct shared *shared = client->shared;

    while (client->allocation_count > 0)
        release(client, &client->allocations[client->allocation_count - 1]);
    for (unsigned slot = 0; slot < MAX_SOCKETS; slot++)
        if (client->has_socket[slot])
            close_socket(client, slot);
    for (unsigned i = 0; i < MAX_SLEEPER_DOORBELLS; i++) {
        if (client->has_sleeper_doorbell[i]) {
            sleeper_withdraw(&shared->sleepers, i);
            sleeper_doorbell_return(i);
        }
    }
    holder_has_gone(shared, client->holder);
    policy_release(client->holder);
    /* It may have died after clearing the poller's flag, and before ringing. */
    for (unsigned i = 0; i < shared->engine_count; i++)
        doorbell_ring(doorbells.pollers[i]);
}

void client_state_free(struct client_state *client)
{
    free(client->allocations);
    free(client);
}
