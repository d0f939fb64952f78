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

static void *allocate(struct lease *lease, size_t size)
{
    void *memory = make_room(&lease->memory) ? heap_alloc(size) : NULL;

    if (memory)
        lease->memory.entries[lease->memory.count++] = memory;
    return memory;
}

static int start_beacon(struct lease *lease, const struct tenant_request *request, int fd)
{
    int result = fd < 0 || !make_room(&lease->beacons)
                     ? -EMFILE
                     : beacon_start(lease->shared->engines[0], request->pointer,
                                    (unsigned)request->first, descriptor_hide(fd));

    if (result == 0)
        lease->beacons.entries[lease->beacons.count++] = request->pointer;
    return result;
}

static int lend_sleeper_bell(struct lease *lease, int *fd)
{
    int index = sleeper_bell_take(&lease->shared->sleepers);

    if (index < 0)
        return -EMFILE;
    lease->has_sleeper_bell[index] = true;
    *fd = bells.numbered[BELL_OF_FIRST_SLEEPER + index];
    return index;
}

static int serve_buffers(const struct shared *shared)
{
    if (!engine_lock(shared->engines[0]))
        return -ENETDOWN;
    tenants_serve(shared->engines[0]);
    engine_unlock(shared->engines[0]);
    return 0;
}

static int open_socket(struct lease *lease, const struct tenant_request *request,
                       struct tenant_answer *answer)
{
    struct socket_kind kind = {request->first, (uint8_t)request->bytes[0]};
    int slot = proxy_open(lease->shared, kind, lease->number,
                          (struct socket_owner){lease->pid, request->second});

    if (slot >= 0) {
        lease->has_socket[slot] = true;
        memcpy(answer->sources, socket_in_slot((unsigned)slot)->sources, sizeof(answer->sources));
    }
    return slot;
}

static int with_lock(struct socket *socket, const struct tenant_request *request)
{
    const void *data = request->pointer ? request->bytes : NULL;

    pthread_mutex_lock(&socket->lock);

    int result = request->verb == ASK_BIND      ? socket_bind_to(socket, data, request->size)
                 : request->verb == ASK_CONNECT ? socket_connect_to(socket, data, request->size)
                                                : prepare_to_send(socket);

    pthread_mutex_unlock(&socket->lock);
    return result;
}

static int set_option(const struct lease *lease, struct socket *socket,
                      const struct tenant_request *request)
{
    struct option_call at = {{.self = caller_self(), .socket = socket, .shared = lease->shared},
                             .fd = -1,
                             .option = option_find(request->first, request->second)};

    return option_set(&at, request->first, request->pointer ? request->bytes : NULL, request->size);
}

static int serve_socket(struct lease *lease, struct socket *socket,
                        const struct tenant_request *request, struct tenant_answer *answer)
{
    struct rte_mbuf *mbuf = request->pointer;
    struct endpoint to;
    int result = 0;

    switch (request->verb) {
    case ASK_CLOSE:
        lease->has_socket[request->slot] = false;
        proxy_close(socket);
        return 0;
    case ASK_SET_OPTION:
        return set_option(lease, socket, request);
    case ASK_SHUTDOWN:
        return socket_shut_down(socket, request->first);
    case ASK_NOTE_TOO_LONG:
        memcpy(&to, request->bytes, sizeof(to));
        socket_note_too_long(socket, to, (unsigned)request->first);
        return 0;
    case ASK_TAKE_ERROR:
        result = socket_take_queued_error(socket, &mbuf);
        tenant_mark(lease->shared, &mbuf, result == 0, lease->number);
        answer->pointer = mbuf;
        return result;
    case ASK_LOOP_BACK:
        tenant_mark(lease->shared, &mbuf, 1, 0);
        return datagram_loop(socket, mbuf, request->first);
    case ASK_WATCH:
        return socket_watch(socket, request->pointer);
    case ASK_UNWATCH:
        socket_unwatch(socket, request->pointer);
        return 0;
    default:
        return with_lock(socket, request);
    }
}

struct tenant_answer lease_serve(struct lease *lease, const struct tenant_request *request, int *fd)
{
    struct tenant_answer answer = {0};
    int given = *fd;

    *fd = -1;
    if (request->verb == ASK_POLLER_BELL) {
        *fd = bells.pollers[(unsigned)request->first % bells.poller_count];
    } else if (request->verb == ASK_SLEEPER_BELL) {
        answer.result = lend_sleeper_bell(lease, fd);
    } else if (request->verb == ASK_SPILL_MEMORY) {
        *fd = spill_memory_file();
    } else if (request->verb == ASK_BUFFERS) {
        answer.result = serve_buffers(lease->shared);
    } else if (request->verb == ASK_ALLOC) {
        answer.pointer = allocate(lease, request->size);
    } else if (request->verb == ASK_FREE) {
        if (strike_off(&lease->memory, request->pointer))
            heap_free(request->pointer);
    } else if (request->verb == ASK_START_BEACON) {
        answer.result = start_beacon(lease, request, given);
    } else if (request->verb == ASK_STOP_BEACON) {
        if (strike_off(&lease->beacons, request->pointer))
            beacon_stop(lease->shared->engines[0], request->pointer);
    } else if (request->verb == ASK_TO_LEAVE) {
        lease->has_given_notice = true;
    } else if (request->verb == ASK_OPEN) {
        answer.result = open_socket(lease, request, &answer);
    } else if (request->slot < MAX_SOCKETS && lease->has_socket[request->slot]) {
        struct socket *socket = socket_in_slot(request->slot);

        answer.result = serve_socket(lease, socket, request, &answer);
        if (request->verb != ASK_CLOSE)
            memcpy(answer.sources, socket->sources, sizeof(answer.sources));
    } else {
        answer.result = -EBADF;
    }
    close_fd(&given);
    return answer;
}

void lease_end(struct lease *lease)
{
    struct shared *shared = lease->shared;

    for (size_t i = 0; i < lease->beacons.count; i++)
        beacon_stop(shared->engines[0], lease->beacons.entries[i]);
    for (unsigned slot = 0; slot < MAX_SOCKETS; slot++)
        if (lease->has_socket[slot])
            proxy_close(socket_in_slot(slot));
    for (size_t i = 0; i < lease->memory.count; i++)
        heap_free(lease->memory.entries[i]);
    for (unsigned i = 0; i < MAX_SLEEPER_BELLS; i++) {
        if (lease->has_sleeper_bell[i]) {
            atomic_store(&shared->sleepers.bell_bits[i], 0);
            sleeper_bell_return(i);
        }
    }
    tenant_dismiss(shared, lease->number);
    /* It may have died between waking sleepers, or the poller, on paper and in fact. */
    sleepers_wake_anyway(&shared->sleepers);
    for (unsigned i = 0; i < shared->engine_count; i++)
        bell_ring(bells.pollers[i]);
}

void lease_free(struct lease *lease)
{
    free(lease->memory.entries);
    free(lease->beacons.entries);
    free(lease);
}
