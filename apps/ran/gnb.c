/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/ran/gnb.h"

#include "apps/common/interrupt.h"
#include "apps/common/timing.h"
#include "apps/ran/probe.h"

#include <errno.h>

enum { PER_CENT = 100, TTL = 64, ECHO_ROOM = 32 };

/* How many of the first `count` packets belong to a class that has this share of them. */
static uint64_t share_of(uint64_t count, double share)
{
    return (uint64_t)(int64_t)((double)(int64_t)count * share);
}

static uint32_t next_ue(struct gnb *gnb, uint64_t sequence)
{
    const struct plan *plan = gnb->plan;
    uint32_t heavy =
        (uint32_t)(((uint64_t)plan->sessions * plan->heavy_users + PER_CENT - 1) / PER_CENT);
    bool is_heavy = heavy == plan->sessions ||
                    (heavy && sequence * plan->heavy_share % PER_CENT < plan->heavy_share);
    uint32_t *cursor = &gnb->cursors[is_heavy];

    *cursor = *cursor + 1 < (is_heavy ? heavy : plan->sessions - heavy) ? *cursor + 1 : 0;
    return *cursor + (is_heavy ? 0 : heavy);
}

static uint16_t size_for(const struct sizes *sizes, uint64_t sequence)
{
    return sizes->of[sizes->count > 1 ? sequence % sizes->count : 0];
}

static struct probe model_for(const struct gnb *gnb, const struct tally *tally, uint64_t time)
{
    return (struct probe){
        .ip = {.ihl = sizeof(struct iphdr) / 4,
               .version = 4,
               .frag_off = htons(IP_DF),
               .ttl = TTL,
               .protocol = IPPROTO_UDP,
               .daddr = plan_dn_address(gnb->plan)},
        .udp = {.source = htons(PROBE_PORT), .dest = htons(PROBE_PORT)},
        .stream = gnb->stream,
        .sent_at = time,
        .interval = htobe64(tally->number),
    };
}

/* The buffer has a copy of the model. */
static void fill(const struct gnb *gnb, struct udpdk_buffer *buffer, uint32_t number, uint16_t size)
{
    const struct ue *ue = &gnb->ues[number];
    struct probe *probe = buffer->data;

    probe->ip.saddr = plan_ue_address(gnb->plan, number);
    probe_finish(probe, size);
    buffer->length = size;
    buffer->address.v4 = address_of(ue->n3, UDPDK_GTPU_PORT);
    gtpu_wrap(buffer, &(struct udpdk_gtpu){.type = UDPDK_GTPU_G_PDU,
                                           .teid = ue->teid,
                                           .flags = UDPDK_GTPU_HAS_QFI | UDPDK_GTPU_UPLINK,
                                           .qfi = SESSION_QFI});
}

static uint16_t largest_of(const struct sizes *sizes)
{
    uint16_t largest = 0;

    for (unsigned i = 0; i < sizes->count; i++)
        largest = sizes->of[i] > largest ? sizes->of[i] : largest;
    return largest;
}

int gnb_send(struct gnb *gnb, uint64_t count, uint64_t now)
{
    const struct plan *plan = gnb->plan;
    struct tally *tally = gnb->tallies->current;
    double ratio = plan->uplink > 0 ? plan->downlink / plan->uplink : 1;
    struct probe model = model_for(gnb, tally, now);
    struct udpdk_buffer buffers[BURST];
    int allocated = udpdk_buffers_get(buffers, count < BURST ? (unsigned)count : BURST,
                                      largest_of(&plan->uplink_sizes));

    for (int i = 0; i < allocated; i++) {
        struct probe *probe = memcpy(buffers[i].data, &model, sizeof(model));
        uint64_t sequence = gnb->sent + (unsigned)i;
        uint64_t asked = share_of(sequence, ratio);

        probe->sequence = (uint32_t)sequence;
        probe->replies = (uint8_t)(share_of(sequence + 1, ratio) - asked);
        probe->reply_size = htons(size_for(&plan->downlink_sizes, ratio < 1 ? asked : sequence));
        fill(gnb, &buffers[i], next_ue(gnb, sequence), size_for(&plan->uplink_sizes, sequence));
    }

    int sent =
        allocated > 0 ? udpdk_buffers_send(gnb->fd, buffers, (unsigned)allocated, 0) : allocated;

    if (sent < 0 && errno != ENOBUFS && !failure_is_harmless("send to the UPF's N3"))
        return -1;
    sent = sent > 0 ? sent : 0;
    if (sent < allocated)
        udpdk_buffers_return(buffers + sent, (unsigned)(allocated - sent));
    tally->sent += (unsigned)sent;
    tally->asked += share_of(gnb->sent + (unsigned)sent, ratio) - share_of(gnb->sent, ratio);
    gnb->sent += (unsigned)sent;
    return sent;
}

static void send_one(const struct gnb *gnb, const struct udpdk_buffer *buffer)
{
    if (udpdk_buffers_send(gnb->fd, buffer, 1, 0) != 1)
        udpdk_buffers_return(buffer, 1);
}

void gnb_query(struct gnb *gnb, const struct tally *tally)
{
    struct probe model = model_for(gnb, tally, tally->from_ns);
    struct udpdk_buffer buffer;

    model.flags = PROBE_IS_QUERY | (tally == gnb->tallies->total ? PROBE_ASKS_TOTAL : 0);
    model.replies = 1;
    model.reply_size = htons(sizeof(model));
    gnb->queried_at = now_ns();
    gnb->has_answer = gnb->sent == 0;
    if (gnb->has_answer || udpdk_buffers_get(&buffer, 1, sizeof(model)) != 1)
        return;
    memcpy(buffer.data, &model, sizeof(model));
    /* The query is sent by the UE that is least likely to be at its maximum rate. */
    fill(gnb, &buffer, gnb->plan->sessions - 1, sizeof(model));
    send_one(gnb, &buffer);
}

static void take_reply(struct gnb *gnb, struct ue *ue, const struct probe *probe, size_t length,
                       uint64_t now)
{
    const struct tallies *tallies = gnb->tallies;
    struct tally *tally = probe->sent_at >= tallies->current->from_ns ? tallies->current
                          : tallies->previous && probe->sent_at >= tallies->previous->from_ns
                              ? tallies->previous
                              : tallies->total;
    bool is_query = probe->flags & PROBE_IS_QUERY;

    if (!(probe->flags & PROBE_IS_MIRRORED)) { /* by a plain echo server */
        tally->seen.packets += !is_query;
        tally->seen.bytes += is_query ? 0 : length;
    } else if ((tally == tallies->total) == !!(probe->flags & PROBE_ASKS_TOTAL) &&
               be64toh(probe->seen.packets) > tally->seen.packets) {
        tally->seen = (struct seen){be64toh(probe->seen.packets), be64toh(probe->seen.bytes)};
    }
    gnb->has_answer |= is_query;
    if (is_query)
        return;
    tally->received++;
    tally->received_bytes += length;
    if (ue->newest && (int32_t)(probe->sequence - ue->newest) < 0)
        tally->reordered++;
    else
        ue->newest = probe->sequence;
    histogram_add(&tally->delays[DELAY_ROUND_TRIP], now - probe->sent_at);
}

void gnb_receive(struct gnb *gnb, const struct udpdk_buffer *datagram, uint64_t now)
{
    struct udpdk_gtpu header;
    struct udpdk_buffer answer;
    int size = udpdk_gtpu_read(datagram->data, datagram->length, &header);

    if (size >= 0 && header.type == UDPDK_GTPU_ECHO_REQUEST) {
        if (udpdk_buffers_get(&answer, 1, ECHO_ROOM) != 1)
            return;
        answer.address = datagram->address;
        gtpu_answer_echo(&answer, &header);
        send_one(gnb, &answer);
        return;
    }
    if (size >= 0 && header.type == UDPDK_GTPU_G_PDU &&
        header.payload_length >= sizeof(struct probe)) {
        const struct probe *probe = (const void *)((const char *)datagram->data + size);
        uint32_t number = header.teid - ue_id(0);

        if (number < gnb->plan->sessions && probe->ip.daddr == plan_ue_address(gnb->plan, number) &&
            probe->ip.protocol == IPPROTO_UDP && probe->stream == gnb->stream &&
            probe->sent_at <= now) {
            take_reply(gnb, &gnb->ues[number], probe, header.payload_length, now);
            return;
        }
    }
    gnb->tallies->current->strays++;
}
