/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/leftovers.h"

#include "lib/socket/copy_out.h"
#include "lib/socket/receive.h"

#include <stdlib.h>

struct leftover {
    struct rte_mbuf head;
    struct packet meta; /* where packet_of() looks */
    struct leftover *next;
    char payload[];
};

static struct leftover *copy(struct rte_mbuf *mbuf)
{
    size_t size = RTE_ALIGN_CEIL(sizeof(struct leftover) + mbuf->pkt_len, alignof(struct leftover));
    struct leftover *leftover = aligned_alloc(alignof(struct leftover), size);

    if (!leftover)
        return NULL;
    *leftover = (struct leftover){.meta = *packet_of(mbuf)};
    leftover->head.buf_addr = leftover->payload;
    leftover->head.pkt_len = leftover->head.data_len = (uint16_t)mbuf->pkt_len;
    leftover->head.nb_segs = 1;
    leftover->head.tso_segsz = mbuf->tso_segsz;
    packet_read(mbuf, leftover->payload, mbuf->pkt_len);
    return leftover;
}

void leftovers_collect(struct socket *socket)
{
    struct leftover *first = load_relaxed(&socket->ksock.leftovers);
    struct leftover **end = &first;
    struct rte_mbuf *mbuf;

    while (*end)
        end = &(*end)->next;
    for (uint64_t left = sock_rx_length(socket->sock);
         left > 0 && (mbuf = socket_dequeue(socket)) != NULL; left--) {
        if ((*end = copy(mbuf)) != NULL)
            end = &(*end)->next;
        packet_free(mbuf);
    }
    store_release(&socket->ksock.leftovers, first);
    if (first)
        atomic_fetch_or(&socket->ksock.pending, KSOCK_DATA);
}

static void remove_first(struct socket *socket)
{
    struct leftover *first = load_relaxed(&socket->ksock.leftovers);

    store_relaxed(&socket->ksock.leftovers, first->next);
    free(first);
}

void leftovers_discard(struct socket *socket)
{
    while (leftovers_exist(socket))
        remove_first(socket);
}

ssize_t leftovers_receive(struct socket *socket, struct msghdr *message, int flags)
{
    struct call call = {.socket = socket, .shared = socket->engine->shared};

    biased_lock(&socket->rx.lock);

    struct leftover *first = load_acquire(&socket->ksock.leftovers);
    ssize_t result = !first    ? -EAGAIN
                     : message ? copy_out(&call, &first->head, message, flags)
                               : (ssize_t)first->head.pkt_len;

    if (first && message && !(flags & MSG_PEEK))
        remove_first(socket);
    biased_unlock(&socket->rx.lock);
    return result;
}
