/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/kernel.h"

#include "poller/base/unix_socket.h"
#include "poller/port/ethdev.h"
#include "poller/port/pci.h"

#include <linux/ethtool.h>
#include <linux/if_packet.h>
#include <linux/sockios.h>
#include <net/if_arp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Any socket serves for interface ioctls, and answers for the namespace that it was made in. */
static int link_ioctl(const struct kernel_link *link, unsigned long command, struct ifreq *request)
{
    memcpy(request->ifr_name, link->name, sizeof(link->name));
    return ioctl(link->control, command, request);
}

const char *kernel_link_master(const struct kernel_link *link, char name[IF_NAMESIZE])
{
    struct ifreq request = {.ifr_ifindex = (int)link->details.master};

    ioctl(link->control, SIOCGIFNAME, &request);
    return memcpy(name, request.ifr_name, IF_NAMESIZE);
}

/* The master has the addresses and the routes, or as a VRF decides which sockets receive. */
bool kernel_link_is_bypassed(const struct device *device)
{
    return device->settings->is_shared && device->kernel.details.master;
}

int kernel_link_master_error(const struct kernel_link *link, struct problem *problem)
{
    char master[IF_NAMESIZE];

    kernel_link_master(link, master);
    return PROBLEM(problem, EBUSY, "device", "%s is a member of %s; name %s in its place",
                   link->name, master, master);
}

/* A port stays attached to an interface that goes down, but does not attach to one that is down. */
static int inspect(struct device *device, struct problem *problem)
{
    struct kernel_link *link = &device->kernel;
    struct ifreq request = {0};

    /* If the interface has just gone, the old values stay. */
    if (link_ioctl(link, SIOCGIFHWADDR, &request) == 0) {
        if (request.ifr_hwaddr.sa_family != ARPHRD_ETHER)
            return PROBLEM(problem, EINVAL, "device",
                           "%s is not an Ethernet interface; choose another from \"ip link\"",
                           link->name);
        memcpy(&link->mac, request.ifr_hwaddr.sa_data, sizeof(link->mac));
    }
    if (link_ioctl(link, SIOCGIFMTU, &request) == 0)
        link->mtu = (unsigned)request.ifr_mtu;
    rtnl_get_link(link->netlink, link->index, &link->details);

    int flags = link_ioctl(link, SIOCGIFFLAGS, &request) == 0 ? request.ifr_flags : 0;

    if (!(flags & IFF_UP) && !(device->port && device->port->attached))
        return PROBLEM(problem, ENETDOWN, "device", "%s is down; run \"ip link set %s up\"",
                       link->name, link->name);
    link->was_promiscuous = flags & IFF_PROMISC;
    /* The far end spreads flows over all of a bond's members. */
    return link->details.is_in_bond && !device->settings->is_shared
               ? kernel_link_master_error(link, problem)
               : 0;
}

static int choose_mtu(struct device *device, unsigned max_mtu, struct problem *problem)
{
    const struct kernel_link *link = &device->kernel;
    unsigned wanted = device->settings->mtu;

    if (wanted > max_mtu)
        return PROBLEM(problem, EINVAL, "mtu", "the device's limit is %u; set mtu to that or less",
                       max_mtu);
    if (link->mtu < MIN_MTU)
        return PROBLEM(problem, EINVAL, "device",
                       "%s has an MTU of %u; run \"ip link set %s mtu %d\"", link->name, link->mtu,
                       link->name, MIN_MTU);
    if (wanted > link->mtu)
        return PROBLEM(problem, EINVAL, "mtu",
                       "%s has an MTU of %u; lower mtu, or run \"ip link set %s mtu %u\"",
                       link->name, link->mtu, link->name, wanted);
    device->mtu = (uint16_t)(wanted ? wanted : RTE_MIN(link->mtu, max_mtu));
    return 0;
}

static int find_by_name(struct kernel_link *link, const char name[IF_NAMESIZE])
{
    struct ifreq request = {0};

    memcpy(request.ifr_name, name, IF_NAMESIZE);
    if (ioctl(link->control, SIOCGIFINDEX, &request) < 0)
        return -ENODEV;
    memcpy(link->name, request.ifr_name, IF_NAMESIZE);
    link->index = (unsigned)request.ifr_ifindex;
    return 0;
}

static int find_interface(struct device *device, struct problem *problem)
{
    struct kernel_link *link = &device->kernel;
    char *name = link->given_name;
    bool named = device->target
                     ? (size_t)snprintf(name, IF_NAMESIZE, "%s", device->target) < IF_NAMESIZE
                     : devargs_get(device->devargs, "iface", name, IF_NAMESIZE) == 0;

    link->control = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (!named || find_by_name(link, name) < 0)
        return PROBLEM(problem, ENODEV, "device",
                       "there is no such interface; \"ip link\" lists them");
    return 0;
}

/* By its index while it exists, and then by the configured name or its last one. */
static int find_again(struct kernel_link *link)
{
    struct ifreq request = {.ifr_ifindex = (int)link->index};

    if (ioctl(link->control, SIOCGIFNAME, &request) == 0) {
        memcpy(link->name, request.ifr_name, IF_NAMESIZE);
        return 0;
    }
    link->index = 0;
    return find_by_name(link, link->given_name) == 0 ? 0 : find_by_name(link, link->name);
}

int kernel_link_refresh(struct device *device, unsigned least_mtu, struct problem *problem)
{
    struct kernel_link *link = &device->kernel;
    unsigned wanted = device->settings->mtu;

    if (find_again(link) < 0)
        return PROBLEM(problem, ENODEV, "device", "%s is gone; udpdk waits for it to come back",
                       link->name);

    int result = inspect(device, problem);

    if (result < 0)
        return result;
    if (kernel_link_is_bypassed(device))
        return kernel_link_master_error(link, problem);
    if (link->mtu < least_mtu)
        return PROBLEM(problem, EINVAL, "device",
                       "%s has an MTU of %u; run \"ip link set %s mtu %u\"", link->name, link->mtu,
                       link->name, least_mtu);
    device->mtu = (uint16_t)RTE_MIN(link->mtu, wanted ? wanted : link->max_mtu);
    return 0;
}

int kernel_link_prepare(struct device *device, int family, unsigned max_mtu, unsigned overhead,
                        struct problem *problem)
{
    struct kernel_link *link = &device->kernel;
    int result = find_interface(device, problem);

    if (result < 0)
        return result;

    int trial = socket(family, SOCK_RAW | SOCK_CLOEXEC, 0);

    if (trial < 0)
        return PROBLEM(problem, errno, "device", "cannot open a raw socket (%s); %s",
                       strerror(errno),
                       family == AF_XDP ? "AF_XDP needs a kernel that has it, and " XDP_PRIVILEGES
                                        : device->driver->failure_hint);
    close(trial);

    link->netlink = netlink_open(NETLINK_ROUTE, NULL);
    result = inspect(device, problem);
    device->frame_room = (uint16_t)RTE_MAX(
        RTE_ALIGN_CEIL(RTE_MIN(link->mtu, max_mtu) + overhead, RTE_CACHE_LINE_SIZE),
        (unsigned)RTE_MBUF_DEFAULT_DATAROOM);
    link->max_mtu = RTE_MIN(device->frame_room - overhead, max_mtu);
    return result < 0 ? result : choose_mtu(device, max_mtu, problem);
}

/* The kernel undoes this when the socket closes, however the process ends. */
static int add_membership(const struct kernel_link *link, unsigned short kind)
{
    struct packet_mreq request = {.mr_ifindex = (int)link->index, .mr_type = kind};

    return setsockopt(link->promiscuity, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &request,
                      sizeof(request));
}

int kernel_link_open_filter(struct device *device, struct problem *problem)
{
    struct kernel_link *link = &device->kernel;

    /* Only a promiscuous interface is sure to pass VLANs that the kernel has no device for. */
    link->promiscuity = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
    add_membership(link, device->settings->has_vlans ? PACKET_MR_PROMISC : PACKET_MR_ALLMULTI);
    if (mac_is_station(&device->settings->mac) && add_membership(link, PACKET_MR_PROMISC) < 0)
        return PROBLEM(problem, errno, "mac_addr",
                       "cannot make %s promiscuous (%s); remove mac_addr", link->name,
                       strerror(errno));
    return 0;
}

bool kernel_link_is_up(struct device *device)
{
    struct ethtool_value carrier = {.cmd = ETHTOOL_GLINK};
    struct ifreq request = {.ifr_data = (void *)&carrier};

    /* The flag is the second choice: it can lag a second behind the carrier. */
    if (link_ioctl(&device->kernel, SIOCETHTOOL, &request) == 0)
        return carrier.data != 0;
    return link_ioctl(&device->kernel, SIOCGIFFLAGS, &request) == 0 &&
           (request.ifr_flags & IFF_RUNNING);
}

struct mac_address kernel_link_source_mac(const struct device *device)
{
    return mac_is_station(&device->settings->mac) && !device->settings->is_shared
               ? device->settings->mac
               : device->kernel.mac;
}

struct queue_counts kernel_link_queues(const struct kernel_link *link)
{
    struct ethtool_channels channels = {.cmd = ETHTOOL_GCHANNELS};

    /* A bond's frames keep the number of their member's queue, as far as it has that many. */
    if (link->details.is_bond)
        return (struct queue_counts){link->details.rx_queues, link->details.rx_queues};
    if (link_ioctl(link, SIOCETHTOOL, &(struct ifreq){.ifr_data = (void *)&channels}) < 0)
        return (struct queue_counts){1, 1};
    return (struct queue_counts){RTE_MAX(channels.combined_count + channels.rx_count, 1U),
                                 RTE_MAX(channels.combined_count + channels.tx_count, 1U)};
}

unsigned kernel_link_ring_size(const struct kernel_link *link)
{
    struct ethtool_ringparam rings = {.cmd = ETHTOOL_GRINGPARAM};

    link_ioctl(link, SIOCETHTOOL, &(struct ifreq){.ifr_data = (void *)&rings});
    return rings.rx_pending;
}

bool kernel_link_strips_tags(const struct kernel_link *link)
{
    struct ethtool_value flags = {.cmd = ETHTOOL_GFLAGS};

    return link_ioctl(link, SIOCETHTOOL, &(struct ifreq){.ifr_data = (void *)&flags}) < 0 ||
           (flags.data & ETH_FLAG_RXVLAN);
}

bool kernel_link_has_private_flag(const struct kernel_link *link, const char *name)
{
    enum { MAX_FLAGS = 32 };
    struct ethtool_drvinfo driver = {.cmd = ETHTOOL_GDRVINFO};
    struct ethtool_value flags = {.cmd = ETHTOOL_GPFLAGS};
    union {
        struct ethtool_gstrings list;
        char room[sizeof(struct ethtool_gstrings) + (size_t)MAX_FLAGS * ETH_GSTRING_LEN];
    } names = {.list = {.cmd = ETHTOOL_GSTRINGS, .string_set = ETH_SS_PRIV_FLAGS}};

    if (link_ioctl(link, SIOCETHTOOL, &(struct ifreq){.ifr_data = (void *)&driver}) < 0 ||
        driver.n_priv_flags > MAX_FLAGS ||
        link_ioctl(link, SIOCETHTOOL, &(struct ifreq){.ifr_data = (void *)&flags}) < 0 ||
        link_ioctl(link, SIOCETHTOOL, &(struct ifreq){.ifr_data = (void *)&names}) < 0)
        return false;
    for (size_t i = 0; i < driver.n_priv_flags; i++)
        if (strncmp((char *)names.list.data + i * ETH_GSTRING_LEN, name, ETH_GSTRING_LEN) == 0)
            return flags.data >> i & 1;
    return false;
}

void kernel_link_release(struct device *device)
{
    struct kernel_link *link = &device->kernel;

    close_fd(&link->promiscuity);
    close_fd(&link->claim);
    close_fd(&link->control);
    netlink_close(link->netlink);
    link->netlink = NULL;
}

int kernel_link_node(const struct kernel_link *link)
{
    char folder[sizeof("/sys/class/net//device") + IF_NAMESIZE];

    snprintf(folder, sizeof(folder), "/sys/class/net/%s/device", link->name);
    return numa_node_in(folder);
}
