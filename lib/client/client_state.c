/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/client/client_state.h"

#include "lib/fd/doorbells.h"
#include "lib/socket/datagram.h"
#include "lib/socket/option.h"
#include "lib/socket/outgoing.h"
#include "poller/base/heap.h"

#include <stdlib.h>

/* Room for one more. */
static bool make_room(struct holdings *holdings)
{
    size_t room = 2 * holdings->count + 1;
    void **larger = holdings->count < holdings->room
                        ? NULL
                        : reallocarray(holdings->entries, room, sizeof(void *));

    if (larger)
        *holdings = (struct holdings){larger, holdings->count, room};
    return holdings->count < holdings->room;
}

static bool strike_off(struct holdings *holdings, const void *entry)
{
    for (size_t i = holdings->count; i-- > 0;) {
        if (holdings->entries[i] == entry) {
            holdings->entries[i] = holdings->entries[--holdings->count];
            return true;
        }
    }
    return false;
}

static void *allocate(struct client_state *client_state, size_t size)
{
    void *memory = make_room(&client_state->memory) ? heap_alloc(size) : NULL;

    if (memory)
        client_state->memory.entries[client_state->memory.count++] = memory;
    return memory;
}

static int start_readyfd(struct client_state *client_state, const struct client_request *request,
                         int fd)
{
    int result = fd < 0 || !make_room(&client_state->readyfds)
                     ? -EMFILE
                     : readyfd_start(client_state->shared->engines[0], request->pointer,
                                     (unsigned)request->first, descriptor_hide(fd));

    if (result == 0)
        client_state->readyfds.entries[client_state->readyfds.count++] = request->pointer;
    return result;
}

static int lend_sleeper_doorbell(struct client_state *client_state, int *fd)
{
    int index = sleeper_doorbell_take(&client_state->shared->sleepers);

    if (index < 0)
        return -EMFILE;
    client_state->has_sleeper_doorbell[index] = true;
    *fd = doorbells.numbered[DOORBELL_OF_FIRST_SLEEPER + index];
    return index;
}

static int serve_buffers(const struct shared *shared)
{
    if (!engine_lock(shared->engines[0]))
        return -ENETDOWN;
    clients_serve(shared->engines[0]);
    engine_unlock(shared->engines[0]);
    return 0;
}

static int open_socket(struct client_state *client_state, const struct client_request *request,
                       struct client_answer *answer)
{
    struct socket_kind kind = {request->first, (uint8_t)request->bytes[0]};
    int slot = proxy_open(client_state->shared, kind, client_state->number,
                          (struct socket_owner){client_state->pid, request->second});

    if (slot >= 0) {
        client_state->has_socket[slot] = true;
        memcpy(answer->sources, socket_in_slot((unsigned)slot)->sources, sizeof(answer->sources));
    }
    return slot;
}

static int with_lock(struct socket *socket, const struct client_request *request)
{
    const void *data = request->pointer ? request->bytes : NULL;

    pthread_mutex_lock(&socket->lock);

    int result = request->verb == REQUEST_BIND      ? socket_bind_to(socket, data, request->size)
                 : request->verb == REQUEST_CONNECT ? socket_connect_to(socket, data, request->size)
                                                    : prepare_to_send(socket);

    pthread_mutex_unlock(&socket->lock);
    return result;
}

static int set_option(const struct client_state *client_state, struct socket *socket,
                      const struct client_request *request)
{
    struct option_call at = {
        {.self = caller_self(), .socket = socket, .shared = client_state->shared},
        .fd = -1,
        .option = option_find(request->first, request->second)};

    return option_set(&at, request->first, request->pointer ? request->bytes : NULL, request->size);
}

static int serve_socket(struct client_state *client_state, struct socket *socket,
                        const struct client_request *request, struct client_answer *answer)
{
    struct rte_mbuf *mbuf = request->pointer;
    struct endpoint to;
    int result = 0;

    switch (request->verb) {
    case REQUEST_CLOSE:
        client_state->has_socket[request->slot] = false;
        proxy_close(socket);
        return 0;
    case REQUEST_SET_OPTION:
        return set_option(client_state, socket, request);
    case REQUEST_SHUTDOWN:
        return socket_shut_down(socket, request->first);
    case REQUEST_NOTE_TOO_LONG:
        memcpy(&to, request->bytes, sizeof(to));
        socket_note_too_long(socket, to, (unsigned)request->first);
        return 0;
    case REQUEST_TAKE_ERROR:
        result = socket_take_queued_error(socket, &mbuf);
        client_mark(client_state->shared, &mbuf, result == 0, client_state->number);
        answer->pointer = mbuf;
        return result;
    case REQUEST_LOOP_BACK:
        client_mark(client_state->shared, &mbuf, 1, 0);
        return datagram_loop(socket, mbuf, request->first);
    case REQUEST_ADD_EPITEM:
        return socket_add_epitem(socket, request->pointer);
    case REQUEST_REMOVE_EPITEM:
        socket_remove_epitem(socket, request->pointer);
        return 0;
    default:
        return with_lock(socket, request);
    }
}

struct client_answer client_state_serve(struct client_state *client_state,
                                        const struct client_request *request, int *fd)
{
    struct client_answer answer = {0};
    int given = *fd;

    *fd = -1;
    if (request->verb == REQUEST_POLLER_DOORBELL) {
        *fd = doorbells.pollers[(unsigned)request->first % doorbells.poller_count];
    } else if (request->verb == REQUEST_SLEEPER_DOORBELL) {
        answer.result = lend_sleeper_doorbell(client_state, fd);
    } else if (request->verb == REQUEST_SPILL_MEMORY) {
        *fd = spill_memory_file();
    } else if (request->verb == REQUEST_BUFFERS) {
        answer.result = serve_buffers(client_state->shared);
    } else if (request->verb == REQUEST_ALLOC) {
        answer.pointer = allocate(client_state, request->size);
    } else if (request->verb == REQUEST_FREE) {
        if (strike_off(&client_state->memory, request->pointer))
            heap_free(request->pointer);
    } else if (request->verb == REQUEST_START_READYFD) {
        answer.result = start_readyfd(client_state, request, given);
    } else if (request->verb == REQUEST_STOP_READYFD) {
        if (strike_off(&client_state->readyfds, request->pointer))
            readyfd_stop(client_state->shared->engines[0], request->pointer);
    } else if (request->verb == REQUEST_TO_LEAVE) {
        client_state->has_given_notice = true;
    } else if (request->verb == REQUEST_OPEN) {
        answer.result = open_socket(client_state, request, &answer);
    } else if (request->slot < MAX_SOCKETS && client_state->has_socket[request->slot]) {
        struct socket *socket = socket_in_slot(request->slot);

        answer.result = serve_socket(client_state, socket, request, &answer);
        if (request->verb != REQUEST_CLOSE)
            memcpy(answer.sources, socket->sources, sizeof(answer.sources));
    } else {
        answer.result = -EBADF;
    }
    close_fd(&given);
    return answer;
}

void client_state_end(struct client_state *client_state)
{
    struct shared *shared = client_state->shared;

    for (size_t i = 0; i < client_state->readyfds.count; i++)
        readyfd_stop(shared->engines[0], client_state->readyfds.entries[i]);
    for (unsigned slot = 0; slot < MAX_SOCKETS; slot++)
        if (client_state->has_socket[slot])
            proxy_close(socket_in_slot(slot));
    for (size_t i = 0; i < client_state->memory.count; i++)
        heap_free(client_state->memory.entries[i]);
    for (unsigned i = 0; i < MAX_SLEEPER_DOORBELLS; i++) {
        if (client_state->has_sleeper_doorbell[i]) {
            atomic_store(&shared->sleepers.doorbell_bits[i], 0);
            sleeper_doorbell_return(i);
        }
    }
    client_dismiss(shared, client_state->number);
    /* It may have died between waking sleepers, or the poller, on paper and in fact. */
    sleepers_wake_all(&shared->sleepers);
    for (unsigned i = 0; i < shared->engine_count; i++)
        doorbell_ring(doorbells.pollers[i]);
}

void client_state_free(struct client_state *client_state)
{
    free(client_state->memory.entries);
    free(client_state->readyfds.entries);
    free(client_state);
}
