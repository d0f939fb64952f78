/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/xdp/copies.h"

#include "poller/hints.h"
#include "poller/unix_socket.h"
#include "wire/ether.h"
#include "wire/ipv6.h"
#include "wire/ndp.h"

#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <sys/mman.h>
#include <sys/socket.h>

enum { SLOT_SIZE = 4096, SLOTS = 512, RING_BYTES = SLOT_SIZE * SLOTS };

/* The kernel has taken any VLAN tag off before this runs. */
static const struct sock_filter wanted[] = {
    BPF_STMT(BPF_LD | BPF_B | BPF_ABS, 0),
    BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 1, 8, 0),
    BPF_STMT(BPF_LD | BPF_H | BPF_ABS, offsetof(struct ethernet_header, type)),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ETHER_TYPE_ARP, 6, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ETHER_TYPE_IPV6, 0, 6),
    BPF_STMT(BPF_LD | BPF_B | BPF_ABS, ETH_HLEN + offsetof(struct ipv6_header, next_header)),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IPPROTO_ICMPV6, 0, 4),
    BPF_STMT(BPF_LD | BPF_B | BPF_ABS, ETH_HLEN + sizeof(struct ipv6_header)),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NDP_SOLICITATION, 1, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NDP_ADVERTISEMENT, 0, 1),
    BPF_STMT(BPF_RET | BPF_K, UINT16_MAX),
    BPF_STMT(BPF_RET | BPF_K, 0),
};

int copies_open(struct copies *copies, const struct kernel_link *link)
{
    struct sock_fprog filter = {RTE_DIM(wanted), (struct sock_filter *)wanted};
    struct tpacket_req layout = {SLOT_SIZE * 16, SLOTS / 16, SLOT_SIZE, SLOTS};
    struct sockaddr_ll address = {
        .sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL), .sll_ifindex = (int)link->index};
    int fd = copies->socket = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) < 0 ||
        setsockopt(fd, SOL_PACKET, PACKET_IGNORE_OUTGOING, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(fd, SOL_PACKET, PACKET_VERSION, &(int){TPACKET_V2}, sizeof(int)) < 0 ||
        setsockopt(fd, SOL_PACKET, PACKET_RX_RING, &layout, sizeof(layout)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return -errno;

    void *ring = mmap(NULL, RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    copies->ring = ring == MAP_FAILED ? NULL : ring;
    return copies->ring ? 0 : -errno;
}

void copies_close(struct copies *copies)
{
    if (copies->ring)
        munmap(copies->ring, RING_BYTES);
    copies->ring = NULL;
    close_fd(&copies->socket);
}

/* One that does not fit is cut short, and dropped as malformed further on. */
static SLOW_PATH struct rte_mbuf *copy_out(const struct tpacket2_hdr *slot,
                                           struct rte_mempool *pool)
{
    struct rte_mbuf *frame = rte_pktmbuf_alloc(pool);

    if (!frame)
        return NULL;

    uint16_t length = (uint16_t)RTE_MIN(slot->tp_snaplen, (uint32_t)rte_pktmbuf_tailroom(frame));

    memcpy(rte_pktmbuf_append(frame, length), (const char *)slot + slot->tp_mac, length);
    if (slot->tp_status & TP_STATUS_VLAN_VALID) {
        frame->ol_flags = RTE_MBUF_F_RX_VLAN | RTE_MBUF_F_RX_VLAN_STRIPPED;
        frame->vlan_tci = slot->tp_vlan_tci;
    }
    return frame;
}

unsigned copies_receive(struct copies *copies, struct rte_mempool *pool, struct rte_mbuf **frames,
                        unsigned room)
{
    unsigned count = 0;

    for (; count < room; count++, copies->next = (copies->next + 1) % SLOTS) {
        struct tpacket2_hdr *slot = (void *)(copies->ring + copies->next * SLOT_SIZE);

        if (likely(!(__atomic_load_n(&slot->tp_status, __ATOMIC_ACQUIRE) & TP_STATUS_USER)))
            break;
        frames[count] = copy_out(slot, pool);
        if (!frames[count])
            break;
        __atomic_store_n(&slot->tp_status, TP_STATUS_KERNEL, __ATOMIC_RELEASE);
    }
    return count;
}
