/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/ethdev.h"

#include "poller/base/dpdk.h"
#include "poller/base/dpdk_log.h"
#include "poller/base/unix_socket.h"
#include "poller/port/files.h"
#include "poller/shm/pool.h"

#include <rte_dev.h>
#include <rte_ethdev.h>
#include <rte_kvargs.h>
#include <sys/epoll.h>
#include <unistd.h>

int devargs_get(const char *devargs, const char *key, char *value, size_t size)
{
    const char *comma = strchr(devargs, ',');
    struct rte_kvargs *arguments = comma ? dpdk.rte_kvargs_parse(comma + 1, NULL) : NULL;
    const char *found = dpdk.rte_kvargs_get(arguments, key);
    bool copied = found && (size_t)snprintf(value, size, "%s", found) < size;

    dpdk.rte_kvargs_free(arguments);
    return copied ? 0 : -ENOENT;
}

static int refused(const struct device *device, const char *step, int result,
                   struct problem *problem)
{
    /* Some drivers return just -1, and an unknown name gives -EFAULT. */
    int error = result == -1 || result == -EFAULT ? ENODEV : -result;

    return PROBLEM(problem, error, "device", "DPDK cannot %s it (%s); %s", step, log_cause(error),
                   device->driver->failure_hint);
}

static uint16_t next_port(uint16_t from)
{
    return (uint16_t)dpdk.rte_eth_find_next_owned_by(from, RTE_ETH_DEV_NO_OWNER);
}

int ethdev_find(const struct device *device)
{
    char name[DEVICE_TEXT_SIZE];
    uint16_t id;

    snprintf(name, sizeof(name), "%.*s", (int)strcspn(device->devargs, ","), device->devargs);
    if (name[0] && dpdk.rte_eth_dev_get_port_by_name(name, &id) == 0)
        return id;

    /* Some drivers name their ports differently from their device. */
    for (id = next_port(0); id < RTE_MAX_ETHPORTS; id = next_port(id + 1)) {
        struct rte_eth_dev_info info;

        if (device->devargs[0] == '\0' || (dpdk.rte_eth_dev_info_get(id, &info) == 0 &&
                                           strcmp(dpdk.rte_dev_name(info.device), name) == 0))
            return id;
    }
    return -ENODEV;
}

/* From DPDK 24.11 on, rte_dev_probe() takes only 127 bytes, which a socket's path may exceed. */
static int add_device(const char *devargs)
{
    char name[RTE_DEV_NAME_MAX_LEN];
    int length = (int)strcspn(devargs, ",");

    if (strncmp(devargs, "net_", strlen("net_")) != 0 ||
        (size_t)snprintf(name, sizeof(name), "%.*s", length, devargs) >= sizeof(name))
        return dpdk.rte_dev_probe(devargs);
    return dpdk.rte_vdev_init(name, devargs + length + (devargs[length] == ','));
}

static int probe(struct device *device, struct rte_eth_dev_info *info, struct problem *problem)
{
    bool present = ethdev_find(device) >= 0;

    if (!present && device->devargs[0] == '\0')
        return PROBLEM(problem, ENODEV, "device",
                       "DPDK found no port; bind a NIC to vfio-pci, or add a line such as "
                       "\"device = xdp:eth1\"");

    int result = present ? 0 : add_device(device->devargs);
    int id = result == 0 ? ethdev_find(device) : -ENODEV;

    if (result == 0)
        result = id < 0 ? id : dpdk.rte_eth_dev_info_get((uint16_t)id, info);
    if (result != 0)
        return refused(device, "open", result, problem);
    device->port->id = (uint16_t)id;
    device->opened = true;
    device->probed = present ? NULL : info->device;
    return 0;
}

static unsigned mtu_limit(const struct rte_eth_dev_info *info)
{
    return info->max_mtu != UINT16_MAX
               ? info->max_mtu
               : info->max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN;
}

static int check_limits(const struct device *device, const struct rte_eth_dev_info *info,
                        struct problem *problem)
{
    unsigned limit = mtu_limit(info);
    unsigned queues = RTE_MIN(info->max_rx_queues, info->max_tx_queues);

    if (device->settings->queues > queues)
        return PROBLEM(problem, EINVAL, "queues",
                       "[port%u]'s device has %u; set queues to that or less", device->index,
                       queues);
    if (device->mtu <= limit)
        return 0;
    return PROBLEM(problem, EINVAL, "mtu", "the device's limit is %u; set mtu to that or less",
                   limit);
}

/*
 * With receive interrupts configured but masked, these write descriptors back only four at a time,
 * so a spinning caller would not see a lone packet.
 */
static bool hides_lone_packets(const char *driver)
{
    return strstr(driver, "i40e") || strstr(driver, "iavf") || strstr(driver, "ice_dcf");
}

/* Other devices take every VLAN without one. With one, mlx5 would take no untagged unicast. */
static bool needs_vlan_filter(const struct device *device, const char *driver)
{
    return device->settings->has_vlans && (strstr(driver, "vf") || strstr(driver, "dcf"));
}

/* The checksum offloads and the RSS that the device offers, and the MTU. */
static struct rte_eth_conf make_conf(const struct device *device,
                                     const struct rte_eth_dev_info *info)
{
    /* A small MTU limits what we send, not what we accept. */
    unsigned mtu = RTE_MAX((unsigned)device->mtu, (unsigned)RTE_ETHER_MTU);
    uint64_t hashed =
        device->settings->queues > 1
            ? info->flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP | RTE_ETH_RSS_GTPU)
            : 0;

    /* Not every driver allows for a tag beyond the MTU. */
    if (device->settings->has_vlans && mtu + RTE_VLAN_HLEN <= mtu_limit(info))
        mtu += RTE_VLAN_HLEN;
    return (struct rte_eth_conf){
        .rxmode.mtu = device->driver->kernel_backed ? RTE_ETHER_MTU : mtu,
        .rxmode.offloads =
            info->rx_offload_capa &
            (RTE_ETH_RX_OFFLOAD_IPV4_CKSUM | RTE_ETH_RX_OFFLOAD_UDP_CKSUM |
             (needs_vlan_filter(device, info->driver_name) ? RTE_ETH_RX_OFFLOAD_VLAN_FILTER : 0)),
        .txmode.offloads =
            info->tx_offload_capa & (RTE_ETH_TX_OFFLOAD_IPV4_CKSUM | RTE_ETH_TX_OFFLOAD_UDP_CKSUM),
        .rxmode.mq_mode = hashed ? RTE_ETH_MQ_RX_RSS : RTE_ETH_MQ_RX_NONE,
        .rx_adv_conf.rss_conf.rss_hf = hashed,
        /* Not for a port that will never run; see ethdev_close(). */
        .intr_conf.rxq = device->driver->try_interrupt && !device->settings->is_trial &&
                         !hides_lone_packets(info->driver_name),
    };
}

/* ena and older mlx5 ignore the configuration's. mlx5 sets the kernel's interface. */
static int raise_mtu(const struct device *device, uint32_t mtu)
{
    int result =
        device->mtu > RTE_ETHER_MTU && device->driver->is_nic && !device->settings->is_trial
            ? dpdk.rte_eth_dev_set_mtu(device->port->id, (uint16_t)mtu)
            : 0;

    if (result == -EPERM)
        log_notice("port%u may not set its device's MTU, which \"ip link\" must have set to %u",
                   device->index, device->mtu);
    return result == -ENOTSUP || result == -EPERM ? 0 : result;
}

static int set_up_and_start(const struct device *device, const struct rte_eth_conf *conf,
                            struct rte_mempool *pool)
{
    uint16_t id = device->port->id;
    uint16_t queues = (uint16_t)device->settings->queues;
    uint16_t rx_size = device->driver->descriptors;
    uint16_t tx_size = device->driver->descriptors;
    unsigned node = (unsigned)dpdk.rte_eth_dev_socket_id(id);
    int result = dpdk.rte_eth_dev_configure(id, queues, queues, conf);

    if (result == 0)
        result = raise_mtu(device, conf->rxmode.mtu);
    if (result == 0)
        result = dpdk.rte_eth_dev_adjust_nb_rx_tx_desc(id, &rx_size, &tx_size);
    for (uint16_t queue = 0; queue < queues && result == 0; queue++) {
        result = dpdk.rte_eth_rx_queue_setup(id, queue, rx_size, node, NULL, pool);
        if (result == 0)
            result = dpdk.rte_eth_tx_queue_setup(id, queue, tx_size, node, NULL);
    }
    if (device->settings->is_trial)
        return result; /* a started device may take traffic from the kernel's driver */
    /* Starting applies DPDK's idea of this flag to the kernel's interface. */
    if (result == 0 && device->kernel.was_promiscuous)
        result = dpdk.rte_eth_promiscuous_enable(id);
    return result < 0 ? result : dpdk.rte_eth_dev_start(id);
}

/* With a cache of its own, so that the device's buffers are not tagged as this process's. */
static int start(const struct device *device, const struct rte_eth_conf *conf,
                 struct rte_mempool *pool)
{
    struct pool_cache cache = {0};

    pool_use_cache(&cache);

    int result = set_up_and_start(device, conf, pool);

    pool_use_cache(NULL);
    pool_put(pool, cache.buffers, cache.count);
    return result;
}

static void stop_listening(const struct port *port, uint16_t queues)
{
    for (uint16_t queue = 0; queue < queues; queue++) {
        int set = files_of(port)->signals[queue][0];

        dpdk.rte_eth_dev_rx_intr_ctl_q(port->id, queue, set, RTE_INTR_EVENT_DEL, NULL);
        close(set);
    }
    port_files_drop(port->number, close_fd);
}

/* ice starts with it unmasked, and after that one interrupt writes no lone descriptor back. */
static void mask_interrupt(const struct port *port, uint16_t queue)
{
    dpdk.rte_eth_dev_rx_intr_disable(port->id, queue);
}

static void listen_for_interrupts(struct port *port, uint16_t queues)
{
    for (uint16_t queue = 0; queue < queues; queue++) {
        int set = epoll_create1(EPOLL_CLOEXEC);

        if (set < 0 ||
            dpdk.rte_eth_dev_rx_intr_ctl_q(port->id, queue, set, RTE_INTR_EVENT_ADD, NULL) != 0) {
            close_fd(&set);
            stop_listening(port, queue);
            return;
        }
        port_set_signal(port, queue, set);
        mask_interrupt(port, queue);
    }
    port->signal = SIGNAL_INTERRUPT;
}

static int set_addresses(const struct device *device, struct mac_address *mac,
                         struct problem *problem)
{
    uint16_t id = device->port->id;
    struct rte_ether_addr address;
    int result = dpdk.rte_eth_macaddr_get(id, &address);

    /* The engine filters multicast. For a kernel interface, see kernel_link_open_filter(). */
    if (!device->driver->kernel_backed && dpdk.rte_eth_allmulticast_enable(id) != 0)
        dpdk.rte_eth_promiscuous_enable(id);
    if (result < 0)
        return refused(device, "read the address of", result, problem);
    memcpy(mac, &address, sizeof(*mac));
    if (!mac_is_station(&device->settings->mac) || mac_equal(mac, &device->settings->mac))
        return 0;

    *mac = device->settings->mac;
    memcpy(&address, mac, sizeof(address));
    /* A kernel interface keeps its address, and kernel_link_open_filter() admits ours too. */
    if (device->driver->kernel_backed || dpdk.rte_eth_dev_default_mac_addr_set(id, &address) == 0 ||
        dpdk.rte_eth_promiscuous_enable(id) == 0)
        return 0;
    return PROBLEM(problem, ENOTSUP, "mac_addr",
                   "the device can neither take this address nor listen to all; remove mac_addr");
}

/*
 * A PCI driver's bursts only touch memory, but for these. Legacy virtio notifies its device by
 * pwrite() on VFIO's file, and the drivers on libibverbs register memory when they first meet it.
 */
static bool bursts_call_libc(const char *driver)
{
    return strstr(driver, "virtio") || strstr(driver, "mlx") || strstr(driver, "mana");
}

int ethdev_open(struct device *device, struct rte_mempool *pool, struct interface *interface,
                struct problem *problem)
{
    struct port *port = device->port;
    struct rte_eth_dev_info info = {.driver_name = ""};
    int result = probe(device, &info, problem);

    if (result == 0)
        result = check_limits(device, &info, problem);
    if (result != 0)
        return result;

    struct rte_eth_conf conf = make_conf(device, &info);

    /* DPDK's af_xdp attaches its program, which takes all traffic, when a queue is set up. */
    if (!device->settings->is_trial || !device->driver->kernel_backed)
        result = start(device, &conf, pool);
    if (result < 0 && conf.intr_conf.rxq) {
        /* Trying is the only way to ask a device whether it has receive interrupts. */
        conf.intr_conf.rxq = 0;
        device->must_stay_open = strcmp(info.driver_name, "net_virtio") == 0;
        log_forget_cause();
        result = start(device, &conf, pool);
    }
    if (result < 0)
        return refused(device, "start", result, problem);
    if (bursts_call_libc(info.driver_name))
        store_relaxed(&port->io, PORT_IO_CANCELLABLE);
    port->is_on_pci = device->driver->on_pci;
    port->keeps_buffers =
        device->driver != &memif_driver || strstr(device->devargs, "zero-copy=yes");
    port->reaps_on_send = strstr(info.driver_name, "bond"); /* LACP goes out only in a send */
    port->needs_prepare = conf.txmode.offloads != 0;
    port->sums_ip = conf.txmode.offloads & RTE_ETH_TX_OFFLOAD_IPV4_CKSUM;
    interface->sums_udp = conf.txmode.offloads & RTE_ETH_TX_OFFLOAD_UDP_CKSUM;
    if (device->settings->is_trial)
        return 0;
    if (conf.intr_conf.rxq)
        listen_for_interrupts(port, (uint16_t)device->settings->queues);
    return set_addresses(device, &interface->mac, problem);
}

static void control_interrupts(const struct device *device, int operation)
{
    const struct port *port = device->port;

    for (uint16_t queue = 0; port->signal == SIGNAL_INTERRUPT && queue < device->settings->queues;
         queue++) {
        dpdk.rte_eth_dev_rx_intr_ctl_q(port->id, queue, files_of(port)->signals[queue][0],
                                       operation, NULL);
        if (operation == RTE_INTR_EVENT_ADD)
            mask_interrupt(port, queue);
    }
}

void ethdev_pause(struct device *device)
{
    control_interrupts(device, RTE_INTR_EVENT_DEL);
    pool_doubt_puts(true);
    device->port->is_stopped = dpdk.rte_eth_dev_stop(device->port->id) == 0;
    pool_doubt_puts(false);
}

void ethdev_resume(struct device *device)
{
    struct port *port = device->port;
    int result = dpdk.rte_eth_dev_start(port->id);

    port->needs_restart = false;
    port->attached = result == 0;
    port->is_stopped = result < 0;
    if (result == 0)
        control_interrupts(device, RTE_INTR_EVENT_ADD);
    else
        log_error("port%u does not start again: %s", device->index, strerror(-result));
}

int ethdev_reset(struct device *device, struct rte_mempool *pool, struct mac_address *mac,
                 struct problem *problem)
{
    struct rte_eth_dev_info info = {.driver_name = ""};
    uint16_t id = device->port->id;

    control_interrupts(device, RTE_INTR_EVENT_DEL);
    log_forget_cause();

    int result = dpdk.rte_eth_dev_reset(id);

    if (result == 0)
        result = dpdk.rte_eth_dev_info_get(id, &info);
    if (result < 0)
        return PROBLEM(problem, -result, "device", "DPDK cannot reset it (%s)", log_cause(-result));

    struct rte_eth_conf conf = make_conf(device, &info);

    conf.intr_conf.rxq = device->port->signal == SIGNAL_INTERRUPT;
    result = start(device, &conf, pool);
    if (result < 0)
        return refused(device, "start", result, problem);
    control_interrupts(device, RTE_INTR_EVENT_ADD);
    return set_addresses(device, mac, problem);
}

bool ethdev_link_is_up(struct device *device)
{
    struct rte_eth_link link;
    int result = dpdk.rte_eth_link_get_nowait(device->port->id, &link);

    return result == -ENOTSUP || (result == 0 && link.link_status == RTE_ETH_LINK_UP);
}

void ethdev_read_counters(const struct device *device, struct rte_eth_stats *counters)
{
    if (dpdk.rte_eth_stats_get(device->port->id, counters) != 0)
        *counters = (struct rte_eth_stats){0};
}

/*
 * virtio registers an interrupt handler when it is configured with receive interrupts, and removes
 * it only when it stops after having run with them. Closing the port with the handler left makes
 * DPDK's interrupt thread panic, so such a port stays open until the process ends. Configuring it
 * that way once more resets the device, which then gives its buffers back.
 */
void ethdev_close(struct device *device)
{
    if (!device->opened)
        return;
    if (device->port->signal == SIGNAL_INTERRUPT)
        stop_listening(device->port, (uint16_t)device->settings->queues);
    dpdk.rte_eth_dev_stop(device->port->id);
    if (device->must_stay_open) {
        dpdk.rte_eth_dev_configure(device->port->id, 1, 1,
                                   &(struct rte_eth_conf){.intr_conf.rxq = 1});
        return;
    }
    dpdk.rte_eth_dev_close(device->port->id);
    if (device->probed)
        dpdk.rte_dev_remove(device->probed);
}
