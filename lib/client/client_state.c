/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/client/client_state.h"

#include "lib/fd/doorbells.h"
#include "poller/base/heap.h"
#include "poller/engine/instance.h"

#include <stdlib.h>

/* Room for one more. */
static bool make_room(struct pointers *pointers)
{
    size_t room = 2 * pointers->count + 1;
    void **larger = pointers->count < pointers->room
                        ? NULL
                        : reallocarray(pointers->entries, room, sizeof(void *));

    if (larger)
        *pointers = (struct pointers){larger, pointers->count, room};
    return pointers->count < pointers->room;
}

static bool remove_pointer(struct pointers *pointers, const void *entry)
{
    for (size_t i = pointers->count; i-- > 0;) {
        if (pointers->entries[i] == entry) {
            pointers->entries[i] = pointers->entries[--pointers->count];
            return true;
        }
    }
    return false;
}

static void *allocate(struct client_state *client, size_t size)
{
    void *memory = make_room(&client->memory) ? heap_alloc(size) : NULL;

    if (memory)
        client->memory.entries[client->memory.count++] = memory;
    return memory;
}

static int start_readyfd(struct client_state *client, const struct client_request *request, int fd)
{
    int result = fd < 0 || !make_room(&client->readyfds)
                     ? -EMFILE
                     : readyfd_start(client->shared->engines[0], request->pointer,
                                     (unsigned)request->number, descriptor_hide(fd));

    if (result == 0)
        client->readyfds.entries[client->readyfds.count++] = request->pointer;
    return result;
}

static int assign_sleeper_doorbell(struct client_state *client, int *fd)
{
    int index = sleeper_doorbell_take(&client->shared->sleepers);

    if (index < 0)
        return -EMFILE;
    client->has_sleeper_doorbell[index] = true;
    *fd = doorbells.numbered[DOORBELL_OF_FIRST_SLEEPER + index];
    return index;
}

static int serve_buffers(const struct shared *shared)
{
    if (engine_lock(shared->engines[0]) < 0)
        return -ENETDOWN;
    clients_serve(shared->engines[0]);
    engine_unlock(shared->engines[0]);
    return 0;
}

static int open_socket(struct client_state *client, struct socket_params params)
{
    params.client = client->number;
    params.owner.pid = client->pid;
    table_lock();

    int slot = socket_open_slot(client->shared, &params);

    table_unlock();
    if (slot >= 0)
        client->has_socket[slot] = true;
    return slot;
}

static void close_socket(struct client_state *client, unsigned slot)
{
    client->has_socket[slot] = false;
    table_lock();
    socket_close_slot(socket_in_slot(slot));
    table_unlock();
}

static int control_socket(struct client_state *client, const struct client_request *request,
                          struct client_answer *answer)
{
    struct socket_command command = request->command;
    unsigned slot = (unsigned)request->number;

    if (slot >= MAX_SOCKETS || !client->has_socket[slot])
        return -EBADF;
    if (command.op == SOCKET_CLOSE) {
        close_socket(client, slot);
        return 0;
    }

    struct socket *socket = socket_in_slot(slot);

    command.data = command.data ? request->data : NULL;
    if (command.op == SOCKET_LOOP_BACK)
        client_mark(client->shared, &(struct rte_mbuf *){command.object}, 1, 0);
    pthread_mutex_lock(&socket->lock);

    int result = local_instance_ops.control_socket(socket, &command);

    memcpy(answer->sources, socket->sources, sizeof(answer->sources));
    pthread_mutex_unlock(&socket->lock);
    answer->pointer = command.object;
    if (command.op == SOCKET_DEQUEUE_ERROR)
        client_mark(client->shared, &(struct rte_mbuf *){command.object}, 1, client->number);
    return result;
}

struct client_answer client_state_serve(struct client_state *client,
                                        const struct client_request *request, int *fd)
{
    struct client_answer answer = {0};
    int given = *fd;

    *fd = -1;
    switch (request->verb) {
    case REQUEST_POLLER_DOORBELL:
        *fd = doorbells.pollers[(unsigned)request->number % doorbells.poller_count];
        break;
    case REQUEST_SLEEPER_DOORBELL:
        answer.result = assign_sleeper_doorbell(client, fd);
        break;
    case REQUEST_SPILL_MEMORY:
        *fd = spill_memory_file();
        break;
    case REQUEST_BUFFERS:
        answer.result = serve_buffers(client->shared);
        break;
    case REQUEST_ALLOC:
        answer.pointer = allocate(client, (unsigned)request->number);
        break;
    case REQUEST_FREE:
        if (remove_pointer(&client->memory, request->pointer))
            heap_free(request->pointer);
        break;
    case REQUEST_START_READYFD:
        answer.result = start_readyfd(client, request, given);
        break;
    case REQUEST_STOP_READYFD:
        if (remove_pointer(&client->readyfds, request->pointer))
            readyfd_stop(client->shared->engines[0], request->pointer);
        break;
    case REQUEST_OPEN_SOCKET:
        answer.result = open_socket(client, request->params);
        break;
    case REQUEST_CONTROL_SOCKET:
        answer.result = control_socket(client, request, &answer);
        break;
    case REQUEST_TO_LEAVE:
        client->has_left = true;
        break;
    }
    close_fd(&given);
    return answer;
}

void client_state_end(struct client_state *client)
{
    struct shared *shared = client->shared;

    for (size_t i = 0; i < client->readyfds.count; i++)
        readyfd_stop(shared->engines[0], client->readyfds.entries[i]);
    for (unsigned slot = 0; slot < MAX_SOCKETS; slot++)
        if (client->has_socket[slot])
            close_socket(client, slot);
    for (size_t i = 0; i < client->memory.count; i++)
        heap_free(client->memory.entries[i]);
    for (unsigned i = 0; i < MAX_SLEEPER_DOORBELLS; i++) {
        if (client->has_sleeper_doorbell[i]) {
            atomic_store(&shared->sleepers.doorbell_bits[i], 0);
            sleeper_doorbell_return(i);
        }
    }
    client_dismiss(shared, client->number);
    /* It may have died after clearing a sleeper's or the poller's flag, and before ringing. */
    sleepers_wake_all(&shared->sleepers);
    for (unsigned i = 0; i < shared->engine_count; i++)
        doorbell_ring(doorbells.pollers[i]);
}

void client_state_free(struct client_state *client)
{
    free(client->memory.entries);
    free(client->readyfds.entries);
    free(client);
}
