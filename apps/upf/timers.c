/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/timers.h"

#include <stdlib.h>

bool timers_reserve(struct timers *timers, size_t count)
{
    if (count < timers->room)
        return true;
    pthread_mutex_lock(&timers->lock);

    struct timer *larger = reallocarray(timers->heap, 2 * count + 1, sizeof(*larger));

    if (larger) {
        timers->heap = larger;
        timers->room = 2 * count + 1;
    }
    pthread_mutex_unlock(&timers->lock);
    return larger != NULL;
}

static void put(struct timers *timers, uint32_t place, struct timer timer)
{
    timers->heap[place] = timer;
    timer.session->timer = place;
}

/* Moves `timer` up or down from the free `place`, to where it belongs. */
static void sift(struct timers *timers, uint32_t place, struct timer timer)
{
    const struct timer *heap = timers->heap;

    for (; place > 1 && heap[place / 2].at > timer.at; place /= 2)
        put(timers, place, heap[place / 2]);
    for (uint32_t child; (child = 2 * place) <= timers->count; place = child) {
        child += child < timers->count && heap[child + 1].at < heap[child].at;
        if (heap[child].at >= timer.at)
            break;
        put(timers, place, heap[child]);
    }
    put(timers, place, timer);
}

void timers_set(struct timers *timers, struct session *session, uint64_t at)
{
    pthread_mutex_lock(&timers->lock);

    uint32_t place = session->timer;

    if (at != NEVER) {
        sift(timers, place ? place : ++timers->count, (struct timer){at, session});
    } else if (place) {
        struct timer last = timers->heap[timers->count--];

        session->timer = 0;
        if (last.session != session)
            sift(timers, place, last);
    }
    pthread_mutex_unlock(&timers->lock);
}

struct session *timers_due(struct timers *timers, uint64_t now)
{
    pthread_mutex_lock(&timers->lock);

    struct session *session =
        timers->count > 0 && timers->heap[1].at <= now ? timers->heap[1].session : NULL;

    pthread_mutex_unlock(&timers->lock);
    return session;
}
