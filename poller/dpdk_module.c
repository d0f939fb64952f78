/* SPDX-License-Identifier: BSD-3-Clause */
/* The only part of udpdk that is linked with DPDK; see poller/base/dpdk.h. */
#include "poller/base/dpdk.h"

#include <linux/filter.h>
#include <pcap/pcap.h>
#include <rte_errno.h>

_Static_assert(sizeof(struct sock_filter) == sizeof(struct bpf_insn), "the two are one");

static int *error(void)
{
    return &rte_errno;
}

static bool has_bursts(uint16_t port)
{
    return rte_eth_fp_ops[port].rx_pkt_burst && rte_eth_fp_ops[port].tx_pkt_burst;
}

static bool filter_is_valid(const struct sock_filter *program, unsigned count)
{
    return bpf_validate((const struct bpf_insn *)program, (int)count);
}

static bool filter_matches(const struct sock_filter *program, unsigned count, const void *frame,
                           uint32_t present, uint32_t length)
{
    return pcap_offline_filter(&(struct bpf_program){count, (struct bpf_insn *)program},
                               &(struct pcap_pkthdr){.caplen = present, .len = length}, frame);
}

#define AS_ADDRESS(name) name,

__attribute__((visibility("default"))) const struct dpdk udpdk_dpdk = {
    DPDK_CALLS(AS_ADDRESS) error, has_bursts, filter_is_valid, filter_matches};
