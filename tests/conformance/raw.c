/* SPDX-License-Identifier: BSD-3-Clause */
/* SOCK_RAW. These run only when they are named, since a shared interface has none. */
#include "tests/conformance/conformance.h"

#include <linux/sock_diag.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

enum { EXPERIMENT = 253, OTHER_EXPERIMENT = 254 }; /* RFC 3692 */

static int raw(int protocol)
{
    return keep(MUST(api.socket(ip->domain, SOCK_RAW, protocol)));
}

static int peers_raw(int protocol)
{
    return peer_socket(ip->domain, SOCK_RAW, protocol);
}

/* Notes the next packet. Each stack picks its own IPv4 ids, so those and the checksum are wiped. */
static ssize_t next_packet(int fd, bool keeps_id)
{
    const struct stack *stack = is_peers(fd) ? &kernel : &api;
    struct sockaddr_storage from;
    socklen_t size = sizeof(from);

    stack->poll(&(struct pollfd){fd, POLLIN, 0}, 1, PATIENCE_MS);

    ssize_t length =
        stack->recvfrom(fd, scratch, ROOM, MSG_DONTWAIT, (struct sockaddr *)&from, &size);

    if (length < 0)
        return length;
    if (ip == &ipv4 && !keeps_id) {
        memset(scratch + offsetof(struct iphdr, id), 0, 2);
        memset(scratch + offsetof(struct iphdr, check), 0, 2);
    }
    note_address(fd, &from, size);
    return scratched(length);
}

/* A packet for IP_HDRINCL in `scratch`, whose IPv4 header has a wrong length and checksum. */
static size_t hdrincl_packet(const char *source, const char *destination, size_t size)
{
    struct iphdr v4 = {.ihl = 5,
                       .version = 4,
                       .tos = 0x20,
                       .tot_len = 1,
                       .id = htons(7),
                       .ttl = 9,
                       .protocol = EXPERIMENT,
                       .check = 1};
    struct ip6_hdr v6 = {.ip6_flow = htonl(6U << 28),
                         .ip6_plen = htons(size - sizeof(v6)),
                         .ip6_nxt = EXPERIMENT,
                         .ip6_hlim = 9};

    memcpy(scratch, payload(), size);
    if (ip == &ipv4) {
        inet_pton(AF_INET, source, &v4.saddr);
        inet_pton(AF_INET, destination, &v4.daddr);
        memcpy(scratch, &v4, sizeof(v4));
    } else {
        inet_pton(AF_INET6, source, &v6.ip6_src);
        inet_pton(AF_INET6, destination, &v6.ip6_dst);
        memcpy(scratch, &v6, sizeof(v6));
    }
    return size;
}

static ssize_t put_whole(int fd, const char *source, const char *destination, size_t size)
{
    return api.sendto(fd, scratch, hdrincl_packet(source, destination, size), 0,
                      AT(destination, 0));
}

CASE(identity, BOTH)
{
    int fd = raw(EXPERIMENT), whole = raw(IPPROTO_RAW);
    int included = ip == &ipv4 ? IP_HDRINCL : IPV6_HDRINCL;

    SHOW_EACH(opened(api.socket(ip->domain, SOCK_RAW, n)), -1, 0, 1, 255);
    SHOW_EACH(get(fd, SOL_SOCKET, n), SO_TYPE, SO_PROTOCOL, SO_DOMAIN);
    SHOW_EACH(get(n ? whole : fd, ip->level, included), 0, 1);
    SHOW(get(udp(), ip->level, included));
    SHOW(set(udp(), ip->level, included, 1));
    SHOW(set(fd, SOL_UDP, UDP_CORK, 1));
    SHOW(ip == &ipv6 ? get(fd, SOL_IPV6, IPV6_V6ONLY) : 0);
    SHOW(name_of(fd));
    SHOW(peer_of(fd));
}

CASE(binding_and_connecting, BOTH)
{
    int fd = raw(EXPERIMENT), sender = raw(EXPERIMENT), other = raw(OTHER_EXPERIMENT);

    SHOW(bind_to(fd, ip->peer, 0));
    SHOW(bind_to(fd, ip->own, PORT));
    SHOW(bind_to(fd, ip->loopback, PORT));
    SHOW(name_of(fd));
    SHOW(put_to(sender, 10, ip->own, 0));
    SHOW(put_to(sender, 11, ip->loopback, 0));
    SHOW(next_packet(fd, false));
    SHOW(take(fd));
    SHOW(take(other));
    SHOW(put(fd, 12, 0));
    SHOW(connect_to(sender, ip->peer, 0));
    SHOW(bind_to(sender, ip->own, 0));
    SHOW(next_packet(sender, false));
    SHOW(next_packet(sender, false));
    SHOW(put_to(fd, 13, ip->loopback, 0));
    SHOW(take(sender));
}

CASE(payloads_cross_the_link, BOTH)
{
    int fd = raw(EXPERIMENT), second = raw(EXPERIMENT), theirs = peers_raw(EXPERIMENT);

    MUST(set(fd, ip->level, ip->ttl, 5));
    SHOW_EACH(put_to(fd, n, ip->peer, 0) < 0 ? -1 : next_packet(theirs, false), 0, 1, 1400, 4000,
              60000);
    SHOW(put_flags(fd, 3, MSG_MORE, ip->peer, 0));
    SHOW(put_to(fd, 4, ip->peer, 0));
    SHOW(next_packet(theirs, false));
    SHOW_EACH(put_to(theirs, n, ip->own, 0) < 0 ? -1 : next_packet(fd, false), 1, 1400, 4000);
    SHOW(next_packet(second, false));
    SHOW(put_to(fd, 1, ip->unroutable, 0));
    SHOW(put_to(fd, 1, ip->peer, PORT));
    SHOW(put_flags(fd, 1, MSG_OOB, ip->peer, 0));
    SHOW(put_to(fd, 65536, ip->peer, 0));
    SHOW_EACH(api.sendto(fd, payload(), 1, 0, at(ip->peer, 0), n), 2, 15);
    SHOW(api.sendto(fd, payload(), 1, 0, as_family(AF_UNIX, at(ip->peer, 0)), 28));
}

CASE(hdrincl_packets, BOTH)
{
    int fd = raw(IPPROTO_RAW), ours = raw(EXPERIMENT), theirs = peers_raw(EXPERIMENT);
    const char *stranger = ip == &ipv4 ? "192.0.2.99" : "2001:db8::99";

    SHOW_EACH(put_whole(fd, stranger, ip->peer, n) < 0 ? -1 : next_packet(theirs, true), 40, 100,
              1500);
    SHOW_EACH(put_whole(fd, stranger, ip->peer, n), 0, 19, 1501);
    SHOW(put_whole(fd, ip == &ipv4 ? ip->any : ip->own, ip->peer, 50));
    SHOW(next_packet(theirs, true));
    SHOW(put_whole(fd, stranger, ip->own, 3000));
    SHOW(next_packet(ours, true));
    SHOW(take(fd));
    hdrincl_packet(stranger, ip->peer, 40);
    scratch[0] &= ~0x0f;
    SHOW(api.sendto(fd, scratch, 40, 0, AT(ip->peer, 0)));
    scratch[0] |= 0x0f;
    SHOW(api.sendto(fd, scratch, 40, 0, AT(ip->peer, 0)));
}

CASE(shortest_and_longest, BOTH)
{
    int fd = raw(EXPERIMENT);
    size_t longest = ip == &ipv4 ? UINT16_MAX - sizeof(struct iphdr) : UINT16_MAX;

    SHOW(put_to(fd, 0, ip->own, 0));
    SHOW(next_packet(fd, false));
    SHOW(put_flags(fd, 100, MSG_MORE, ip->own, 0));
    SHOW(put_to(fd, longest - 100, ip->own, 0));
    SHOW(next_packet(fd, false));
}

CASE(ping, BOTH)
{
    int fd = raw(ip == &ipv4 ? IPPROTO_ICMP : IPPROTO_ICMPV6);
    const uint8_t v4[] = {8, 0, 0xf7, 0xfd, 0, 1, 0, 1}, v6[] = {128, 0, 0, 0, 0, 1, 0, 1};

    settle();
    drain(fd);
    SHOW(api.sendto(fd, ip == &ipv4 ? v4 : v6, sizeof(v4), 0, AT(ip->loopback, 0)));
    SHOW(next_packet(fd, false));
    SHOW(next_packet(fd, false));
    SHOW(api.sendto(fd, ip == &ipv4 ? v4 : v6, sizeof(v4), 0, AT(ip->peer, 0)));
    SHOW(next_packet(fd, false));
}

CASE(udp_is_copied_and_delivered, V4)
{
    int fd = raw(IPPROTO_UDP), receiver = bound(ip->own, PORT), theirs = peer();
    uint32_t memory[SK_MEMINFO_VARS];

    SHOW_EACH(put_to(theirs, n, ip->own, PORT), 10, 10, 10);
    SHOW_EACH(next_packet(fd, false), 1, 2, 3);
    for (int left = 3; left >= 0; left--) {
        SHOW(
            api.getsockopt(receiver, SOL_SOCKET, SO_MEMINFO, memory, &(socklen_t){sizeof(memory)}));
        SHOW(memory[SK_MEMINFO_RMEM_ALLOC] > 0 && memory[SK_MEMINFO_RCVBUF] > 0);
        SHOW(take(receiver));
    }
}
