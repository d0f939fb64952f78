/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Preloaded, it makes a net_pcap port behave as DPDK's source and the PF's say that a NIC does:
 *
 * - $MOCK_VF is its driver's name. With receive interrupts configured it shows frames four at a
 * time, if it is iavf.
 * - It is an untrusted VF: promiscuous modes succeed and do nothing, and its filters are short.
 * - It takes jumbo frames only after rte_eth_dev_set_mtu(), as ena does.
 * - A frame of ethertype RESET resets its PF. It is then dead until it is reset too, which fails
 * once, loses its filters and flows, and gives it the frame's source as its address.
 * - With $MOCK_FLOWS it takes RSS on TEIDs, and drops with counters, of IPv4.
 */
#include <dlfcn.h>
#include <rte_ethdev.h>
#include <rte_flow.h>
#include <stdbool.h>
#include <stdlib.h>

#define EXPORTED __attribute__((visibility("default")))
#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

enum { RESET = 0x88b5, MAX_MULTICAST = 8, MAX_FLOWS = 32, HEADERS = 20 + 8 + 8, WRITE_BACK = 4 };

struct rte_flow {
    bool is_used;
    bool drops;
    uint8_t value[HEADERS];
    uint8_t mask[HEADERS];
    struct rte_flow_query_count count;
};

static struct {
    bool is_dead;
    bool has_interrupts;
    bool filters_vlans;
    uint16_t mtu;
    bool vlans[4096];
    unsigned multicast_count;
    struct rte_ether_addr multicast[MAX_MULTICAST];
    struct rte_flow flows[MAX_FLOWS];
} vf;

static struct rte_ether_addr address = {{2, 0, 0, 0, 0, 1}};
static rte_eth_dev_cb_fn on_reset;
static void *on_reset_argument;
static unsigned resets_tried;

static bool passes_filters(const struct rte_mbuf *frame)
{
    const struct rte_ether_hdr *ether = rte_pktmbuf_mtod(frame, void *);
    const struct rte_vlan_hdr *tag = (const void *)(ether + 1);
    bool is_listed = rte_is_broadcast_ether_addr(&ether->dst_addr) ||
                     rte_is_same_ether_addr(&ether->dst_addr, &address);

    for (unsigned i = 0; i < vf.multicast_count; i++)
        is_listed |= rte_is_same_ether_addr(&ether->dst_addr, &vf.multicast[i]);
    if (ether->ether_type == RTE_BE16(RTE_ETHER_TYPE_VLAN))
        is_listed &= vf.vlans[rte_be_to_cpu_16(tag->vlan_tci) & 0xfff];
    is_listed &= !rte_is_same_ether_addr(&ether->src_addr, &address); /* pcap sees what it sends */
    return is_listed && frame->pkt_len <= RTE_MAX(vf.mtu, RTE_ETHER_MTU) + 18U;
}

static bool is_dropped(const struct rte_mbuf *frame)
{
    const struct rte_ether_hdr *ether = rte_pktmbuf_mtod(frame, void *);
    const uint8_t *headers = (const void *)(ether + 1);

    for (struct rte_flow *flow = vf.flows; flow < vf.flows + MAX_FLOWS; flow++) {
        bool matches = flow->is_used && flow->drops &&
                       ether->ether_type == RTE_BE16(RTE_ETHER_TYPE_IPV4) &&
                       headers[offsetof(struct rte_ipv4_hdr, next_proto_id)] == IPPROTO_UDP;

        for (unsigned i = 0; i < HEADERS; i++)
            matches &= ((headers[i] ^ flow->value[i]) & flow->mask[i]) == 0;
        if (matches) {
            flow->count.hits++;
            flow->count.bytes += frame->pkt_len;
            return true;
        }
    }
    return false;
}

static uint16_t receive(uint16_t port, uint16_t queue, struct rte_mbuf **frames, uint16_t count,
                        uint16_t room, void *unused)
{
    static unsigned unseen;
    uint16_t kept = 0;

    (void)queue;
    (void)room;
    (void)unused;
    for (uint16_t i = 0; i < count; i++) {
        const struct rte_ether_hdr *ether = rte_pktmbuf_mtod(frames[i], void *);

        if (ether->ether_type == RTE_BE16(RESET)) {
            vf.is_dead = true;
            address = ether->src_addr;
            if (on_reset)
                on_reset(port, RTE_ETH_EVENT_INTR_RESET, on_reset_argument, NULL);
        }
        if (!vf.is_dead && passes_filters(frames[i]) && !is_dropped(frames[i]) &&
            !(vf.has_interrupts && strstr(getenv("MOCK_VF"), "iavf") && ++unseen % WRITE_BACK))
            frames[kept++] = frames[i];
        else
            rte_pktmbuf_free(frames[i]);
    }
    return kept;
}

EXPORTED int rte_eth_dev_info_get(uint16_t port_id, struct rte_eth_dev_info *dev_info)
{
    int result = REAL(rte_eth_dev_info_get)(port_id, dev_info);

    dev_info->driver_name = getenv("MOCK_VF");
    dev_info->rx_offload_capa |= RTE_ETH_RX_OFFLOAD_VLAN_FILTER;
    return result;
}

EXPORTED int rte_eth_dev_configure(uint16_t port_id, uint16_t nb_rx_queue, uint16_t nb_tx_queue,
                                   const struct rte_eth_conf *eth_conf)
{
    struct rte_eth_conf plain = *eth_conf;

    vf.has_interrupts = plain.intr_conf.rxq;
    vf.filters_vlans = plain.rxmode.offloads & RTE_ETH_RX_OFFLOAD_VLAN_FILTER;
    plain.rxmode.offloads = 0;
    return REAL(rte_eth_dev_configure)(port_id, nb_rx_queue, nb_tx_queue, &plain);
}

EXPORTED int rte_eth_dev_start(uint16_t port_id)
{
    static const void *callback;

    if (!callback)
        callback = rte_eth_add_rx_callback(port_id, 0, receive, NULL);
    return REAL(rte_eth_dev_start)(port_id);
}

EXPORTED int rte_eth_dev_reset(uint16_t port_id)
{
    rte_eth_dev_stop(port_id);
    if (resets_tried++ % 2 == 0)
        return -EAGAIN;
    memset(&vf, 0, sizeof(vf));
    return 0;
}

EXPORTED int rte_eth_dev_callback_register(uint16_t port_id, enum rte_eth_event_type event,
                                           rte_eth_dev_cb_fn cb_fn, void *cb_arg)
{
    if (event == RTE_ETH_EVENT_INTR_RESET) {
        on_reset = cb_fn;
        on_reset_argument = cb_arg;
    }
    return REAL(rte_eth_dev_callback_register)(port_id, event, cb_fn, cb_arg);
}

EXPORTED int rte_eth_macaddr_get(uint16_t port_id, struct rte_ether_addr *mac_addr)
{
    (void)port_id;
    *mac_addr = address;
    return 0;
}

EXPORTED int rte_eth_dev_set_mtu(uint16_t port_id, uint16_t mtu)
{
    (void)port_id;
    vf.mtu = mtu;
    return 0;
}

EXPORTED int rte_eth_dev_vlan_filter(uint16_t port_id, uint16_t vlan_id, int on)
{
    (void)port_id;
    vf.vlans[vlan_id] = on && vf.filters_vlans;
    return vf.filters_vlans ? 0 : -ENOSYS;
}

EXPORTED int rte_eth_dev_set_mc_addr_list(uint16_t port_id, struct rte_ether_addr *mc_addr_set,
                                          uint32_t nb_mc_addr)
{
    (void)port_id;
    if (nb_mc_addr > MAX_MULTICAST)
        return -EINVAL;
    memcpy(vf.multicast, mc_addr_set, nb_mc_addr * sizeof(*mc_addr_set));
    vf.multicast_count = nb_mc_addr;
    return 0;
}

/* False if the NIC would not take it. */
static bool read_flow(const struct rte_flow_item *item, const struct rte_flow_action *action,
                      struct rte_flow *flow)
{
    bool has_inner_ip = false;
    size_t at = 0;

    *flow = (struct rte_flow){true, action->type == RTE_FLOW_ACTION_TYPE_COUNT,
                              .count = {.hits_set = 1, .bytes_set = 1}};
    for (item++; item->type != RTE_FLOW_ITEM_TYPE_END; item++) {
        size_t size = item->type == RTE_FLOW_ITEM_TYPE_IPV4 ? sizeof(struct rte_ipv4_hdr) : 8;

        if (item->type == RTE_FLOW_ITEM_TYPE_IPV6)
            return false;
        has_inner_ip = at > 0 && item->type == RTE_FLOW_ITEM_TYPE_IPV4;
        if (item->spec) {
            memcpy(flow->value + at, item->spec, size);
            memcpy(flow->mask + at, item->mask, size);
        }
        at += size;
    }
    return getenv("MOCK_FLOWS") &&
           (flow->drops
                ? action[1].type == RTE_FLOW_ACTION_TYPE_DROP
                : has_inner_ip && ((const struct rte_flow_action_rss *)action->conf)->types ==
                                      RTE_ETH_RSS_GTPU);
}

EXPORTED int rte_flow_validate(uint16_t port_id, const struct rte_flow_attr *attr,
                               const struct rte_flow_item pattern[],
                               const struct rte_flow_action actions[], struct rte_flow_error *error)
{
    (void)port_id;
    (void)error;
    return attr->ingress && read_flow(pattern, actions, &(struct rte_flow){0}) ? 0 : -EINVAL;
}

EXPORTED struct rte_flow *rte_flow_create(uint16_t port_id, const struct rte_flow_attr *attr,
                                          const struct rte_flow_item pattern[],
                                          const struct rte_flow_action actions[],
                                          struct rte_flow_error *error)
{
    (void)port_id;
    (void)attr;
    (void)error;
    for (struct rte_flow *flow = vf.flows; flow < vf.flows + MAX_FLOWS; flow++)
        if (!flow->is_used && read_flow(pattern, actions, flow))
            return flow;
    return NULL;
}

EXPORTED int rte_flow_destroy(uint16_t port_id, struct rte_flow *flow, struct rte_flow_error *error)
{
    (void)port_id;
    (void)error;
    flow->is_used = false;
    return 0;
}

EXPORTED int rte_flow_query(uint16_t port_id, struct rte_flow *flow,
                            const struct rte_flow_action *action, void *data,
                            struct rte_flow_error *error)
{
    (void)port_id;
    (void)error;
    *(struct rte_flow_query_count *)data = flow->count;
    return action->type == RTE_FLOW_ACTION_TYPE_COUNT ? 0 : -ENOTSUP;
}
