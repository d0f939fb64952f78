/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/ran/mirror.h"

#include <netinet/ip_icmp.h>

static void reply(struct mirror *mirror, const struct udpdk_buffer *buffer, in_addr_t to,
                  size_t length)
{
    struct udpdk_buffer *leaving = tx_batch_add(&mirror->tx_batch, buffer);

    leaving->address.v4 = address_of(to, 0);
    leaving->length = length;
    mirror->replies++;
}

/* Returns what the probe asks for. */
static struct seen count_probe(struct mirror_stream *stream, const struct probe *probe,
                               size_t length)
{
    uint64_t number = be64toh(probe->interval);
    struct mirror_interval *interval = &stream->intervals[number % MIRROR_INTERVALS];
    bool counts = !(probe->flags & PROBE_IS_QUERY);

    if (stream->id != probe->stream)
        *stream = (struct mirror_stream){.id = probe->stream};
    if (interval->number < number)
        *interval = (struct mirror_interval){.number = number};
    stream->total.packets += counts;
    stream->total.bytes += counts * length;
    counts &= interval->number == number;
    interval->seen.packets += counts;
    interval->seen.bytes += counts * length;
    return probe->flags & PROBE_ASKS_TOTAL ? stream->total : interval->seen;
}

/* The request's buffer serves for the last reply if it can. Returns whether it has. */
static bool answer_probe(struct mirror *mirror, const struct udpdk_buffer *buffer)
{
    struct probe *probe = buffer->data;
    uint16_t size = ntohs(probe->reply_size);

    if (size < sizeof(*probe) || probe->replies > MAX_REPLIES || (probe->flags & PROBE_IS_MIRRORED))
        return false;

    struct seen seen =
        count_probe(&mirror->streams[probe->stream % MIRROR_STREAMS], probe, buffer->length);

    probe->seen = (struct seen){htobe64(seen.packets), htobe64(seen.bytes)};
    probe->flags |= PROBE_IS_MIRRORED;

    bool reuses = probe->replies > 0 && size <= (char *)buffer->end - (char *)buffer->data;

    for (unsigned i = reuses; i < probe->replies; i++) {
        struct udpdk_buffer further;

        if (udpdk_buffers_get(&further, 1, size) != 1) {
            mirror->replies++;
            mirror->tx_batch.unsent++;
            continue;
        }
        probe_finish(memcpy(further.data, probe, sizeof(*probe)), size);
        reply(mirror, &further, probe->ip.daddr, size);
    }
    if (reuses) {
        probe_finish(probe, size);
        reply(mirror, buffer, probe->ip.daddr, size);
    }
    return reuses;
}

/* Returns whether the buffer has gone with an answer. Swapping fields leaves checksums right. */
static bool answer(struct mirror *mirror, struct udpdk_buffer *buffer)
{
    struct probe *packet = buffer->data;
    uint8_t *icmp = (uint8_t *)buffer->data + sizeof(packet->ip);
    in_addr_t source = packet->ip.saddr;

    if (buffer->length < offsetof(struct probe, stream) ||
        packet->ip.ihl * 4U != sizeof(packet->ip) ||
        (packet->ip.frag_off & htons(IP_MF | IP_OFFMASK)))
        return false;
    packet->ip.saddr = packet->ip.daddr;
    packet->ip.daddr = source;
    if (packet->ip.protocol == IPPROTO_UDP) {
        uint16_t port = packet->udp.dest;

        packet->udp.dest = packet->udp.source;
        packet->udp.source = port;
        if (port == htons(PROBE_PORT) && buffer->length >= sizeof(*packet) &&
            prefix_has(&mirror->ues, AF_INET, &source))
            return answer_probe(mirror, buffer);
    } else if (packet->ip.protocol == IPPROTO_ICMP && icmp[0] == ICMP_ECHO) {
        unsigned sum = (unsigned)(icmp[2] << 8 | icmp[3]) + (ICMP_ECHO << 8); /* RFC 1624 */

        sum += sum >> 16;
        memcpy(icmp, (uint8_t[]){ICMP_ECHOREPLY, icmp[1], (uint8_t)(sum >> 8), (uint8_t)sum}, 4);
    } else {
        return false;
    }
    reply(mirror, buffer, source, buffer->length);
    return true;
}

void mirror_burst(struct mirror *mirror, struct udpdk_buffer *buffers, unsigned count)
{
    unsigned spent = 0;

    mirror->received += count;
    for (unsigned i = 0; i < count; i++)
        if (!answer(mirror, &buffers[i]))
            buffers[spent++] = buffers[i];
    udpdk_buffers_return(buffers, spent);
    tx_batch_flush(&mirror->tx_batch);
}
