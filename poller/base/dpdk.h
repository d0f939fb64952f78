/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * DPDK's and libpcap's functions, called through a table. The library links neither, so a client
 * loads neither, and may have a DPDK of its own. An owner loads the module that fills the table.
 * DPDK's inline functions are called directly where they need none of its libraries.
 */
#pragma once

#include <rte_alarm.h>
#include <rte_bus_vdev.h>
#include <rte_dev.h>
#include <rte_epoll.h>
#include <rte_ethdev.h>
#include <rte_flow.h>
#include <rte_kvargs.h>
#include <rte_malloc.h>
#include <rte_mbuf_dyn.h>
#include <rte_pci.h>
#include <rte_telemetry.h>
#include <rte_version.h>
#include <stdbool.h>

#if RTE_VERSION < RTE_VERSION_NUM(23, 3, 0, 0)
#define rte_tel_data_add_dict_uint rte_tel_data_add_dict_u64
#endif

#define DPDK_MODULE "udpdk-dpdk.so"

// clang-format off
#define DPDK_CALLS(X) \
    X(rte_dev_name) X(rte_dev_probe) X(rte_dev_remove) X(rte_eal_alarm_set) \
    X(rte_eal_get_runtime_dir) X(rte_eal_init) X(rte_epoll_wait) X(rte_eth_allmulticast_enable) \
    X(rte_eth_dev_adjust_nb_rx_tx_desc) X(rte_eth_dev_close) X(rte_eth_dev_configure) \
    X(rte_eth_dev_default_mac_addr_set) X(rte_eth_dev_get_name_by_port) \
    X(rte_eth_dev_get_port_by_name) X(rte_eth_dev_info_get) X(rte_eth_dev_is_valid_port) \
    X(rte_eth_dev_rx_intr_ctl_q) X(rte_eth_dev_rx_intr_disable) X(rte_eth_dev_rx_intr_enable) \
    X(rte_eth_dev_socket_id) X(rte_eth_dev_start) X(rte_eth_dev_stop) \
    X(rte_eth_find_next_owned_by) X(rte_eth_link_get_nowait) X(rte_eth_macaddr_get) \
    X(rte_eth_promiscuous_enable) X(rte_eth_rx_burst) X(rte_eth_rx_queue_setup) \
    X(rte_eth_stats_get) X(rte_eth_tx_burst) X(rte_eth_tx_prepare) X(rte_eth_tx_queue_setup) \
    X(rte_eth_dev_callback_register) X(rte_eth_dev_callback_unregister) X(rte_eth_dev_reset) \
    X(rte_eth_dev_set_mc_addr_list) X(rte_eth_dev_set_mtu) X(rte_eth_dev_vlan_filter) \
    X(rte_flow_create) X(rte_flow_destroy) X(rte_flow_query) X(rte_flow_validate) \
    X(rte_free) X(rte_get_tsc_hz) X(rte_kvargs_free) X(rte_kvargs_get) X(rte_kvargs_parse) \
    X(rte_lcore_count) X(rte_log_cur_msg_loglevel) X(rte_mbuf_dynfield_register) \
    X(rte_mbuf_dynflag_register) X(rte_mem_virt2memseg) X(rte_mem_virt2memseg_list) \
    X(rte_mempool_create_empty) X(rte_mempool_free) X(rte_mempool_obj_iter) \
    X(rte_mempool_op_calc_mem_size_helper) \
    X(rte_mempool_op_populate_helper) X(rte_mempool_populate_default) \
    X(rte_mempool_register_ops) X(rte_mempool_set_ops_byname) X(rte_memseg_contig_walk) \
    X(rte_memseg_get_fd) X(rte_memseg_get_fd_offset_thread_unsafe) \
    X(rte_memseg_get_fd_thread_unsafe) X(rte_openlog_stream) X(rte_pci_addr_parse) \
    X(rte_pci_device_name) X(rte_pktmbuf_init) X(rte_pktmbuf_pool_init) X(rte_ring_get_memsize) \
    X(rte_ring_get_memsize_elem) X(rte_ring_init) X(rte_set_application_usage_hook) \
    X(rte_strerror) X(rte_tel_data_add_dict_uint) X(rte_tel_data_start_dict) \
    X(rte_telemetry_register_cmd) X(rte_vdev_init) X(rte_zmalloc_socket)
// clang-format on

#define AS_POINTER(name) __typeof__(name) *(name);

struct sock_filter;

struct dpdk {
    DPDK_CALLS(AS_POINTER)
    int *(*error)(void);               /* rte_errno */
    bool (*has_bursts)(uint16_t port); /* in this process */
    bool (*filter_is_valid)(const struct sock_filter *program, unsigned count);
    /* For a frame of `length` bytes, the first `present` of which lie at `frame`. */
    bool (*filter_matches)(const struct sock_filter *program, unsigned count, const void *frame,
                           uint32_t present, uint32_t length);
};

/* All zero until dpdk_load() has succeeded. */
extern struct dpdk dpdk __attribute__((visibility("hidden")));

/* Returns NULL, or why it has failed. It cannot be undone. */
const char *dpdk_load(void);

/* Whether the program, or a library that it has loaded, can start an EAL itself. */
bool dpdk_is_programs_own(void);
