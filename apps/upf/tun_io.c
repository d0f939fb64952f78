/* SPDX-License-Identifier: BSD-3-Clause */
/* TCP crosses the device in packets of up to 64 KiB, so the kernel routes each burst once. */
#include "apps/upf/filter.h"
#include "apps/upf/tun.h"
#include "wire/ipv6.h"
#include "wire/tcp.h"
#include "wire/tcp_gro.h"

#include <linux/virtio_net.h>
#include <stddef.h>
#include <sys/param.h>
#include <unistd.h>

/* The packet that has been read last. One thread reads. */
static struct {
    struct {
        struct virtio_net_hdr offloads;
        uint8_t bytes[sizeof(struct ipv6_header) + IPV6_MAX_PAYLOAD];
    } packet;
    struct gso_frame gso; /* without a segment size if it is to stay whole */
    size_t length;
    size_t done;
} input;

/* The kernel's own router solicitations and group reports are for no UE. */
static bool is_for_the_link(void)
{
    struct user_packet packet;

    return user_packet_read(input.packet.bytes, input.length, &packet) &&
           !ip_addr_is_one_other_host(ip_addr_make(packet.family, packet.destination));
}

static bool read_packet(int tun)
{
    const struct virtio_net_hdr *offloads = &input.packet.offloads;
    ssize_t length = read(tun, &input.packet, sizeof(input.packet));

    if (length < 0)
        return false;
    input.length = (size_t)length - sizeof(*offloads);
    if (gso_parse_packet(input.packet.bytes, input.length, offloads->gso_size, &input.gso)) {
        input.done = input.gso.header_length;
        return true;
    }
    input.gso.segment_size = 0;
    input.done = is_for_the_link() ? input.length : 0;
    if (offloads->flags & VIRTIO_NET_HDR_F_NEEDS_CSUM)
        gso_finish_checksum(input.packet.bytes, input.length, offloads->csum_start,
                            offloads->csum_offset);
    return true;
}

/* One that no buffer holds is cut short, and then dropped as malformed. */
static bool take_segment(struct udpdk_buffer *buffer)
{
    const struct gso_frame *gso = &input.gso;
    size_t headers = gso->segment_size ? gso->header_length : 0;
    size_t size = MIN(input.length - input.done, gso->segment_size ?: SIZE_MAX);

    if (udpdk_buffers_get(buffer, 1, MIN(headers + size, UDPDK_BUFFER_MAX)) != 1)
        return false;
    if (gso->segment_size)
        gso_write_headers(gso, input.done, buffer->data);
    memcpy((uint8_t *)buffer->data + headers, input.packet.bytes + input.done,
           buffer->length - headers);
    input.done += size;
    return true;
}

bool tun_has_segments(void)
{
    return input.done < input.length;
}

int tun_receive(int tun, struct udpdk_buffer buffers[BURST])
{
    int count = 0;

    for (int i = 0; i < BURST; i++) {
        if (!tun_has_segments() && !read_packet(tun))
            return count > 0 ? count : -1;
        if (!tun_has_segments())
            continue;
        if (!take_segment(&buffers[count]))
            return count > 0 ? count : -1;
        count++;
    }
    return count;
}

int tun_send(int tun, const struct udpdk_buffer *buffers, unsigned count)
{
    struct virtio_net_hdr offloads = {0};
    struct tcp_gro_packet merged;
    struct iovec parts[2 + BURST] = {{&offloads, sizeof(offloads)}, {merged.headers, 0}};
    struct iovec *packets = parts + 2;

    for (unsigned i = 0; i < count; i++)
        packets[i] = (struct iovec){buffers[i].data, buffers[i].length};
    count = tcp_gro_merge(packets, count, &merged);
    if (count > 1) {
        offloads = (struct virtio_net_hdr){.flags = VIRTIO_NET_HDR_F_NEEDS_CSUM,
                                           .gso_type = merged.is_ipv4 ? VIRTIO_NET_HDR_GSO_TCPV4
                                                                      : VIRTIO_NET_HDR_GSO_TCPV6,
                                           .hdr_len = (uint16_t)merged.header_length,
                                           .gso_size = (uint16_t)merged.segment_size,
                                           .csum_start = (uint16_t)merged.transport,
                                           .csum_offset = offsetof(struct tcp_header, checksum)};
        parts[1].iov_len = merged.header_length;
        for (struct iovec *packet = packets; packet < packets + count; packet++)
            *packet = (struct iovec){(uint8_t *)packet->iov_base + merged.header_length,
                                     packet->iov_len - merged.header_length};
    }
    if (writev(tun, parts, (int)count + 2) < 0)
        return -1;
    udpdk_buffers_return(buffers, count);
    return (int)count;
}
