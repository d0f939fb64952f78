/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/xdp_copies.h"

#include "poller/bpf/divert.h"
#include "wire/ether.h"
#include "wire/ipv6.h"
#include "wire/ndp.h"

#include <linux/if_ether.h>
#include <linux/if_packet.h>

/* The kernel has taken any VLAN tag off before this runs. */
static const struct sock_filter wanted[] = {
    /* Sockets in a fanout group get what is sent, whatever they have asked for. */
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_PKTTYPE),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PACKET_OUTGOING, 14, 0),
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
    BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 1 << 24, 11, 0), /* the group bit */
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, DIVERTED_MAC >> 16, 0, 2),
    BPF_STMT(BPF_LD | BPF_H | BPF_ABS, 4),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, DIVERTED_MAC & 0xffff, 8, 0),
    BPF_STMT(BPF_LD | BPF_H | BPF_ABS, offsetof(struct ethernet_header, type)),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ETHER_TYPE_ARP, 6, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ETHER_TYPE_IPV6, 0, 6),
    BPF_STMT(BPF_LD | BPF_B | BPF_ABS, ETH_HLEN + offsetof(struct ipv6_header, next_header)),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IPPROTO_ICMPV6, 0, 4),
    BPF_STMT(BPF_LD | BPF_B | BPF_ABS, ETH_HLEN + sizeof(struct ipv6_header)),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NDP_SOLICITATION, 1, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NDP_ADVERTISEMENT, 0, 1),
    BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
    BPF_STMT(BPF_RET | BPF_K, 0),
};

int copies_open(struct tpacket *copies, const struct kernel_link *link, unsigned engines)
{
    return tpacket_open(
        copies, link,
        &(struct tpacket_options){.queues = engines,
                                  .filter = {RTE_DIM(wanted), (struct sock_filter *)wanted}});
}

void copies_restore(const struct xdp_rules *rules, struct rte_mbuf *const *frames, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        if (is_diverted(rte_pktmbuf_mtod(frames[i], __u8 *)))
            memcpy(rte_pktmbuf_mtod(frames[i], void *), rules->mac, sizeof(rules->mac));
}
