/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/held.h"

#include <pthread.h>
#include <stdlib.h>

enum { ALL_BYTES = 64 << 20 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic size_t all_bytes;

bool held_add(struct session *session, struct arrival arrival, const void *bytes, size_t length)
{
    size_t size = sizeof(struct held_packet) + arrival.kept_header + length;

    pthread_mutex_lock(&lock);

    bool has_room = session->held_count < session->held_limit && all_bytes + size <= ALL_BYTES;
    struct held_packet *packet = has_room ? malloc(size) : NULL;

    if (packet) {
        *packet = (struct held_packet){session->held, arrival, length};
        memcpy(packet->bytes, (const char *)bytes - arrival.kept_header,
               arrival.kept_header + length);
        session->held = packet;
        session->held_count++;
        all_bytes += size;
    }
    pthread_mutex_unlock(&lock);
    return packet != NULL;
}

struct held_packet *held_take(struct session *session)
{
    struct held_packet *oldest = NULL;

    pthread_mutex_lock(&lock);
    for (struct held_packet *packet; (packet = session->held) != NULL; oldest = packet) {
        session->held = packet->next;
        packet->next = oldest;
    }
    session->held_count = 0;
    pthread_mutex_unlock(&lock);
    return oldest;
}

struct held_packet *held_free(struct held_packet *packet)
{
    struct held_packet *next = packet->next;

    all_bytes -= sizeof(*packet) + packet->arrival.kept_header + packet->length;
    free(packet);
    return next;
}

unsigned held_discard(struct session *session)
{
    unsigned count = 0;

    for (struct held_packet *packet = held_take(session); packet; packet = held_free(packet))
        count++;
    return count;
}
