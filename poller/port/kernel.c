/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/kernel.h"

#include <dirent.h>
#include <fcntl.h>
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
static int ask(const struct kernel_link *link, unsigned long question, struct ifreq *request)
{
    memcpy(request->ifr_name, link->name, sizeof(link->name));
    return ioctl(link->control, question, request);
}

static int inspect(struct kernel_link *link, struct problem *problem)
{
    struct ifreq request = {0};

    if (ask(link, SIOCGIFHWADDR, &request) < 0 || request.ifr_hwaddr.sa_family != ARPHRD_ETHER)
        return PROBLEM(problem, EINVAL, "device",
                       "%s is not an Ethernet interface; choose another from \"ip link\"",
                       link->name);
    if (ask(link, SIOCGIFFLAGS, &request) < 0 || !(request.ifr_flags & IFF_UP))
        return PROBLEM(problem, ENETDOWN, "device", "%s is down; run \"ip link set %s up\"",
                       link->name, link->name);
    link->was_promiscuous = request.ifr_flags & IFF_PROMISC;
    link->mtu = kernel_link_mtu(link);
    return 0;
}

static int settle_mtu(struct device *device, unsigned max_mtu, struct problem *problem)
{
    const struct kernel_link *link = &device->kernel;
    unsigned wanted = device->settings->mtu;

    if (wanted > max_mtu)
        return PROBLEM(problem, EINVAL, "mtu", "the device's limit is %u; set mtu to that or less",
                       max_mtu);
    if (link->mtu > max_mtu || link->mtu < MIN_MTU)
        return PROBLEM(problem, EINVAL, "device",
                       "%s has an MTU of %u, and this driver takes %d to %u; run \"ip link set %s "
                       "mtu %u\"",
                       link->name, link->mtu, MIN_MTU, max_mtu, link->name,
                       link->mtu > max_mtu ? max_mtu : MIN_MTU);
    if (wanted > link->mtu)
        return PROBLEM(problem, EINVAL, "mtu",
                       "%s has an MTU of %u; lower mtu, or run \"ip link set %s mtu %u\"",
                       link->name, link->mtu, link->name, wanted);
    device->mtu = (uint16_t)(wanted ? wanted : link->mtu);
    return 0;
}

static int find_interface(struct device *device, struct problem *problem)
{
    struct kernel_link *link = &device->kernel;
    bool named = device->target
                     ? (size_t)snprintf(link->name, sizeof(link->name), "%s", device->target) <
                           sizeof(link->name)
                     : devargs_get(device->devargs, "iface", link->name, sizeof(link->name));

    link->index = named ? if_nametoindex(link->name) : 0;
    if (link->index == 0)
        return PROBLEM(problem, ENODEV, "device",
                       "there is no such interface; \"ip link\" lists them");
    return 0;
}

static bool is_driver_socket(int fd)
{
    int domain = 0;
    socklen_t size = sizeof(domain);

    return getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &size) == 0 && domain == AF_XDP;
}

/* The first such socket whose inode is not among the `known`. -1 if there is none. */
static int find_socket(const struct kernel_link *link, ino_t *inode)
{
    DIR *fds = opendir("/proc/self/fd");
    int found = -1;

    for (const struct dirent *entry; fds && found < 0 && (entry = readdir(fds)) != NULL;) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        struct stat status;

        if (!is_driver_socket(fd) || fstat(fd, &status) < 0)
            continue;
        found = fd;
        *inode = status.st_ino;
        for (unsigned i = 0; i < link->known_count; i++)
            if (link->known[i] == status.st_ino)
                found = -1;
    }
    if (fds)
        closedir(fds);
    return found;
}

void kernel_link_opening(struct device *device)
{
    struct kernel_link *link = &device->kernel;
    ino_t inode;

    while (link->known_count < RTE_DIM(link->known) - MAX_ENGINES && find_socket(link, &inode) >= 0)
        link->known[link->known_count++] = inode;
}

int kernel_link_prepare(struct device *device, int family, unsigned max_mtu,
                        struct problem *problem)
{
    struct kernel_link *link = &device->kernel;
    int result = find_interface(device, problem);

    if (result < 0)
        return result;

    int trial = socket(family, SOCK_RAW | SOCK_CLOEXEC, 0);

    if (trial < 0)
        return PROBLEM(problem, errno, "device", "cannot open a raw socket (%s); %s",
                       strerror(errno), device->driver->failure_hint);
    close(trial);

    link->control = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    result = inspect(link, problem);
    return result < 0 ? result : settle_mtu(device, max_mtu, problem);
}

/* The kernel undoes this when the socket closes, however the process ends. */
static int listen_to_all(const struct kernel_link *link, unsigned short kind)
{
    struct packet_mreq request = {.mr_ifindex = (int)link->index, .mr_type = kind};

    return setsockopt(link->promiscuity, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &request,
                      sizeof(request));
}

void kernel_link_keep_from_children(int socket)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    struct stat status = {0};
    char name[64];
    char line[512];

    fcntl(socket, F_SETFD, FD_CLOEXEC);
    fstat(socket, &status);
    snprintf(name, sizeof(name), " socket:[%ju]\n", (uintmax_t)status.st_ino);
    while (maps && fgets(line, sizeof(line), maps)) {
        void *start;
        void *end;

        if (strstr(line, name) && sscanf(line, "%p-%p", &start, &end) == 2)
            madvise(start, (size_t)((char *)end - (char *)start), MADV_DONTFORK);
    }
    if (maps)
        fclose(maps);
}

int kernel_link_started(struct device *device, struct problem *problem)
{
    struct kernel_link *link = &device->kernel;

    /* The driver has opened them in the order of the queues. */
    for (unsigned i = 0; i < device->settings->queues; i++) {
        int fd = link->sockets[i] = find_socket(link, &link->socket_inodes[i]);

        if (fd < 0)
            return PROBLEM(problem, ENOENT, "device",
                           "cannot find the driver's socket; mount /proc");
        link->known[link->known_count++] = link->socket_inodes[link->socket_count++];
        kernel_link_keep_from_children(fd);
        device->port->signal_fds[i] = fd;
    }
    device->port->signal = SIGNAL_SOCKET;
    return kernel_link_open_filter(device, problem);
}

int kernel_link_open_filter(struct device *device, struct problem *problem)
{
    struct kernel_link *link = &device->kernel;

    /* Only a promiscuous interface is sure to pass VLANs that the kernel has no device for. */
    link->promiscuity = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
    listen_to_all(link, device->settings->has_vlans ? PACKET_MR_PROMISC : PACKET_MR_ALLMULTI);
    if (mac_is_station(&device->settings->mac) && listen_to_all(link, PACKET_MR_PROMISC) < 0)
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
    if (ask(&device->kernel, SIOCETHTOOL, &request) == 0)
        return carrier.data != 0;
    return ask(&device->kernel, SIOCGIFFLAGS, &request) == 0 && (request.ifr_flags & IFF_RUNNING);
}

struct mac_address kernel_link_mac(const struct kernel_link *link)
{
    struct ifreq request = {0};
    struct mac_address mac;

    ask(link, SIOCGIFHWADDR, &request);
    memcpy(&mac, request.ifr_hwaddr.sa_data, sizeof(mac));
    return mac;
}

unsigned kernel_link_mtu(const struct kernel_link *link)
{
    struct ifreq request = {0};

    return ask(link, SIOCGIFMTU, &request) == 0 ? (unsigned)request.ifr_mtu : DEFAULT_MTU;
}

struct queue_counts kernel_link_queues(const struct kernel_link *link)
{
    struct ethtool_channels channels = {.cmd = ETHTOOL_GCHANNELS};

    if (ask(link, SIOCETHTOOL, &(struct ifreq){.ifr_data = (void *)&channels}) < 0)
        return (struct queue_counts){1, 1};
    return (struct queue_counts){RTE_MAX(channels.combined_count + channels.rx_count, 1U),
                                 RTE_MAX(channels.combined_count + channels.tx_count, 1U)};
}

void kernel_link_release(struct device *device)
{
    const struct kernel_link *link = &device->kernel;
    struct stat status;

    /* DPDK 22.11's af_xdp leaves its socket open, and with it the interface's queue taken. */
    for (unsigned i = 0; i < link->socket_count; i++)
        if (fstat(link->sockets[i], &status) == 0 && S_ISSOCK(status.st_mode) &&
            status.st_ino == link->socket_inodes[i])
            close(link->sockets[i]);
    if (link->promiscuity >= 0)
        close(link->promiscuity);
    if (link->control >= 0)
        close(link->control);
}

int kernel_link_node(const struct kernel_link *link)
{
    char path[sizeof("/sys/class/net//device/numa_node") + IF_NAMESIZE];
    char text[16] = "";

    snprintf(path, sizeof(path), "/sys/class/net/%s/device/numa_node", link->name);

    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool is_known = fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 && text[0] != '-';

    if (fd >= 0)
        close(fd);
    return is_known ? (int)strtol(text, NULL, 10) : SOCKET_ID_ANY;
}
