/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/neighbour.h"
#include "poller/net/output.h"
#include "poller/net/run.h"
#include "poller/port/port.h"

static const struct mac_address *
find_next_hop(struct engine *engine, const struct interface *interface, const struct packet *meta)
{
    if (interface->is_shared)
        return &meta->next_hop_mac;
    if (interface->next_hop_fixed)
        return &interface->next_hop_mac;

    const struct neighbour *neighbour = neighbour_use(engine, meta->interface, &meta->next_hop);

    return neighbour && neighbour->resolved ? &neighbour->mac : NULL;
}

bool run_aim(struct engine *engine, struct run *run, const struct packet *meta)
{
    const struct interface *interface = &engine->shared->interfaces.entries[meta->interface];
    struct ethernet_header *header = &run->headers.ethernet;
    const struct mac_address *mac =
        engine->shared->ports[run->port].link == LINK_UP && likely(!engine->classifies_output)
            ? find_next_hop(engine, interface, meta)
            : NULL;

    if (unlikely(!run->id_key))
        run->id_key = ip_id_key(&engine->shared->ip_ids, &meta->source, &meta->destination);
    /* Only if need be: the template's next reader would have to wait for these narrow stores. */
    if (mac && unlikely(!mac_equal(&header->destination, mac) ||
                        !mac_equal(&header->source, &interface->mac)))
        ethernet_write(header, mac, &interface->mac, ETHER_TYPE_IPV4);
    return mac != NULL;
}

bool run_prepare(struct run *run, const struct interface *interface, const struct packet *meta,
                 uint16_t source_port, uint16_t destination_port)
{
    struct run_headers *headers = &run->headers;

    if (!ip_is_v4(&meta->destination) || meta->kind != DESTINATION_REMOTE || interface->vlan ||
        interface->is_overlay)
        return false;

    struct ipv4_fields fields = {.source = ip_to_v4(&meta->source),
                                 .destination = ip_to_v4(&meta->destination),
                                 .dont_fragment = meta->flags & PACKET_DONT_FRAGMENT,
                                 .protocol = IPPROTO_UDP,
                                 .ttl = meta->ttl,
                                 .tos = meta->tos};

    headers->ethernet = (struct ethernet_header){.type = htons(ETHER_TYPE_IPV4)};
    ipv4_write(&headers->ip, &fields, false);
    headers->ip.total_length = 0;
    headers->udp = (struct udp_header){source_port, destination_port, 0, 0};
    run->ip_sum = checksum_add(0, &headers->ip, sizeof(headers->ip));
    run->udp_sum = checksum_pseudo_header(&meta->source, &meta->destination, IPPROTO_UDP, 0);
    run->id_key = 0;
    run->max_payload = meta->mtu - sizeof(headers->ip) - sizeof(headers->udp);
    run->port = interface->port;
    run->device_sums_udp = interface->sums_udp;
    return true;
}

/* `payload` is where its bytes can be read at once: a copy can only when its stores are done. */
static void make_frame(const struct run *run, struct rte_mbuf *frame, const void *payload,
                       size_t length, uint16_t id)
{
    struct run_headers *headers = rte_pktmbuf_mtod(frame, struct run_headers *);
    uint16_t udp_length = htons((uint16_t)(length + sizeof(struct udp_header)));
    uint16_t ip_length = htons((uint16_t)(ntohs(udp_length) + sizeof(struct ipv4_header)));
    size_t size = sizeof(*headers) + length;

    if (unlikely(size < ETHER_MIN_FRAME)) {
        memset((char *)headers + size, 0, ETHER_MIN_FRAME - size);
        size = ETHER_MIN_FRAME;
    }
    *headers = run->headers;
    headers->ip.total_length = ip_length;
    headers->ip.id = htons(id);
    headers->ip.checksum = checksum_finish(run->ip_sum + ip_length + htons(id));
    headers->udp.length = udp_length;
    frame->pkt_len = frame->data_len = (uint16_t)size;
    if (run->device_sums_udp) {
        headers->udp.checksum = checksum_fold(run->udp_sum + udp_length);
        frame->ol_flags = RTE_MBUF_F_TX_UDP_CKSUM | RTE_MBUF_F_TX_IPV4;
        frame->l2_len = sizeof(headers->ethernet);
        frame->l3_len = sizeof(headers->ip);
        return;
    }
    headers->udp.checksum = udp_checksum_of(
        checksum_add(run->udp_sum + run->headers.udp.source_port +
                         run->headers.udp.destination_port + 2 * (uint64_t)udp_length,
                     payload, length));
}

static void fill(const struct run *run, struct rte_mbuf *frame, const struct iovec *payload,
                 uint16_t id)
{
    memcpy(rte_pktmbuf_mtod_offset(frame, void *, sizeof(struct run_headers)), payload->iov_base,
           payload->iov_len);
    make_frame(run, frame, payload->iov_base, payload->iov_len, id);
}

void run_output_one(struct engine *engine, const struct run *run, struct rte_mbuf *frame,
                    const struct iovec *payload)
{
    fill(run, frame, payload, ip_id_take(&engine->ip_ids, run->id_key, 1));
    port_send(engine, run->port, frame);
}

FLATTEN NOINLINE bool run_output(struct engine *engine, const struct run *run,
                                 const struct iovec *payloads, unsigned count)
{
    struct rte_mbuf *frames[BURST];

    if (!port_make_room(engine, run->port) ||
        rte_mempool_get_bulk(engine->shared->pool, (void **)frames, count) < 0)
        return false;

    uint16_t id = ip_id_take(&engine->ip_ids, run->id_key, count);

    for (unsigned i = 0; i < count; i++) {
        rte_pktmbuf_reset(frames[i]);
        fill(run, frames[i], &payloads[i], id++);
    }
    port_send_burst(engine, run->port, frames, count);
    return true;
}

FLATTEN NOINLINE uint64_t run_output_in_place(struct engine *engine, const struct run *run,
                                              struct rte_mbuf **mbufs, unsigned count)
{
    uint16_t id = ip_id_take(&engine->ip_ids, run->id_key, count);
    uint64_t bytes = count * sizeof(struct udp_header);

    for (unsigned i = 0; i < count; i++) {
        struct rte_mbuf *mbuf = mbufs[i];
        const void *payload = rte_pktmbuf_mtod(mbuf, const void *);

        bytes += mbuf->data_len;
        mbuf->data_off -= sizeof(struct run_headers);
        make_frame(run, mbuf, payload, mbuf->data_len, id++);
    }
    port_send_burst(engine, run->port, mbufs, count);
    return bytes;
}

FLATTEN NOINLINE unsigned run_output_hdrincl(struct engine *engine, struct rte_mbuf **mbufs,
                                             unsigned count)
{
    const struct packet *first = packet_of(mbufs[0]);
    const struct interface *interface = &engine->shared->interfaces.entries[first->interface];
    struct run run = {.port = interface->port, .id_key = 1 /* unused */};
    unsigned taken = 0;

    if (!ip_is_v4(&first->destination) || interface->vlan || interface->is_overlay ||
        !run_aim(engine, &run, first) || !port_make_room(engine, run.port))
        return 0;
    for (; taken < count; taken++) {
        struct rte_mbuf *mbuf = mbufs[taken];
        const struct packet *packet = packet_of(mbuf);

        if (packet->interface != first->interface || !ip_equal(&packet->next_hop, &first->next_hop))
            break;
        output_complete_ipv4(engine, mbuf);
        *(struct ethernet_header *)packet_push(mbuf, sizeof(struct ethernet_header)) =
            run.headers.ethernet;
        output_pad(mbuf);
    }
    port_send_burst(engine, run.port, mbufs, taken);
    return taken;
}
