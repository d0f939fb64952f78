/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/reinject.h"

#include "poller/base/compiler.h"
#include "poller/base/random.h"
#include "poller/base/unix_socket.h"
#include "poller/net/output.h"
#include "wire/ether.h"

#include <bpf/bpf.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel's test run takes a frame that fits a page, beside the kernel's own data. */
enum { LONGEST_PACKET = 3072, FRAGMENT_UNIT = 8 };

struct linear_datagram {
    struct udp_header udp;
    char payload[UDP_MAX_IPV6_PAYLOAD];
};

struct fragment {
    size_t offset;
    size_t length;
    bool is_last;
    uint32_t id;
};

struct frame {
    struct ethernet_header ethernet;
    char packet[LONGEST_PACKET];
} WIRE_LAYOUT;

int reinject_files[REINJECT_FILES] = {-1, -1, -1};

void reinject_open(const struct shared *shared)
{
    /* return bpf_clone_redirect(skb, skb->cb[0], BPF_F_INGRESS); */
    static const struct bpf_insn to_ingress[] = {
        {BPF_LDX | BPF_MEM | BPF_W, BPF_REG_2, BPF_REG_1, offsetof(struct __sk_buff, cb), 0},
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_3, .imm = BPF_F_INGRESS},
        {.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_clone_redirect},
        {.code = BPF_JMP | BPF_EXIT},
    };
    bool has_xdp = false;

    for (enum ip_family family = 0; family < FAMILY_COUNT; family++)
        reinject_files[family] = socket(family == FAMILY_IPV4 ? AF_INET : AF_INET6,
                                        SOCK_RAW | SOCK_CLOEXEC, IPPROTO_RAW);
    for (unsigned port = 0; port < shared->port_count; port++)
        has_xdp |= shared->ports[port].xdp != NULL;
    if (has_xdp)
        reinject_files[REINJECT_PROGRAM] = bpf_prog_load(BPF_PROG_TYPE_SCHED_CLS, "udpdk_inject",
                                                         "", to_ingress, RTE_DIM(to_ingress), NULL);
}

void reinject_close(void)
{
    for (unsigned i = 0; i < REINJECT_FILES; i++)
        close_fd(&reinject_files[i]);
}

/* Returns their size. */
static size_t write_ip_headers(void *to, const struct packet *packet, struct fragment part)
{
    bool is_fragment = part.offset > 0 || !part.is_last;
    struct ipv6_fragment_header fragment = {
        IPPROTO_UDP, 0, htons((uint16_t)(part.offset | !part.is_last)), part.id};
    size_t extra = is_fragment ? sizeof(fragment) : 0;

    if (ip_is_v4(&packet->destination)) {
        ipv4_write(to,
                   &(struct ipv4_fields){.source = ip_to_v4(&packet->source),
                                         .destination = ip_to_v4(&packet->destination),
                                         .payload_length = (uint16_t)part.length,
                                         .id = (uint16_t)part.id,
                                         .fragment_offset = (uint16_t)part.offset,
                                         .more_fragments = !part.is_last,
                                         .protocol = IPPROTO_UDP,
                                         .ttl = packet->ttl,
                                         .tos = packet->tos},
                   true);
        return sizeof(struct ipv4_header);
    }
    ipv6_write(to, &(struct ipv6_fields){
                       packet->source, packet->destination, (uint16_t)(extra + part.length),
                       is_fragment ? IPPROTO_FRAGMENT : IPPROTO_UDP, packet->ttl, packet->tos});
    memcpy((char *)to + sizeof(struct ipv6_header), &fragment, extra);
    return sizeof(struct ipv6_header) + extra;
}

/* What was sent within this host came by lo. */
static int send_to_loopback(const struct shared *shared, const struct packet *packet,
                            const struct linear_datagram *datagram, size_t length)
{
    struct ipv6_header ip;
    struct iovec parts[] = {
        {&ip, write_ip_headers(&ip, packet, (struct fragment){0, length, true, 0})},
        {(void *)datagram, length}};
    struct sockaddr_in v4 = {AF_INET, 0, {ip_to_v4(&packet->destination)}, {0}};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6};
    struct msghdr message = {&v4, sizeof(v4), parts, RTE_DIM(parts), NULL, 0, 0};

    if (!ip_is_v4(&packet->destination)) {
        ip_write(&v6.sin6_addr, &packet->destination);
        v6.sin6_scope_id = (uint32_t)shared->interfaces.entries[packet->interface].index;
        message.msg_name = &v6;
        message.msg_namelen = sizeof(v6);
    }
    return syscall(SYS_sendmsg, reinject_files[ip_family_of(&packet->destination)], &message,
                   MSG_DONTWAIT) < 0
               ? -errno
               : 0;
}

/* Its source is the interface's own MAC address, by which a generic XDP program knows to pass it.
 */
static int inject(const struct shared *shared, const struct packet *packet,
                  const struct linear_datagram *datagram, size_t length)
{
    const struct interface *interface = &shared->interfaces.entries[packet->interface];
    size_t room = RTE_MIN((size_t)interface->mtu, (size_t)LONGEST_PACKET) -
                  sizeof(struct ipv6_header) - sizeof(struct ipv6_fragment_header);
    uint16_t type = ip_is_v4(&packet->destination) ? ETHER_TYPE_IPV4 : ETHER_TYPE_IPV6;
    struct frame frame = {{interface->mac, interface->mac, htons(type)}, {0}};
    struct __sk_buff context = {.cb = {(uint32_t)interface->index}};

    for (struct fragment part = {.id = (uint32_t)random_u64()}; !part.is_last;
         part.offset += part.length) {
        part.is_last = length - part.offset <= room;
        part.length = part.is_last ? length - part.offset : room - room % FRAGMENT_UNIT;

        size_t headers = write_ip_headers(frame.packet, packet, part);

        memcpy(frame.packet + headers, (const char *)datagram + part.offset, part.length);

        LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = &frame,
                    .data_size_in = (uint32_t)(sizeof(frame.ethernet) + headers + part.length),
                    .ctx_in = &context, .ctx_size_in = sizeof(context));

        if (bpf_prog_test_run_opts(reinject_files[REINJECT_PROGRAM], &run) < 0 || run.retval != 0)
            return -EIO;
    }
    return 0;
}

NOINLINE void reinject(struct engine *engine, struct rte_mbuf *payload, uint16_t port)
{
    static struct linear_datagram datagrams[MAX_ENGINES];
    struct linear_datagram *datagram = &datagrams[engine->queue];
    const struct packet *packet = packet_of(payload);
    uint32_t step = packet->flags & PACKET_SEGMENTED ? payload->tso_segsz : payload->pkt_len;
    bool is_local = packet->interface == INTERFACE_LOOPBACK || (packet->flags & PACKET_LOOPED);
    /* The kernel would forward a datagram for an address of udpdk's own. */
    bool is_accepted = packet->interface == INTERFACE_LOOPBACK ||
                       engine->shared->interfaces.entries[packet->interface].is_shared;

    for (uint32_t at = 0; is_accepted && (at == 0 || at < payload->pkt_len);
         at += RTE_MAX(step, 1U)) {
        size_t length = RTE_MIN(step, payload->pkt_len - at);

        packet_read_at(payload, at, datagram->payload, length);
        udp_write(&datagram->udp, &(struct endpoint){packet->source, packet->queued.source_port},
                  &(struct endpoint){packet->destination, port}, length);
        udp_finish(&datagram->udp, checksum_add(0, datagram->payload, length));
        is_accepted = (is_local ? send_to_loopback : inject)(engine->shared, packet, datagram,
                                                             sizeof(datagram->udp) + length) == 0;
    }
    if (is_accepted)
        packet_free(payload);
    else
        drop(&engine->drops, DROP_NO_SOCKET, payload);
}
