/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/tun.h"

#include "apps/common/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <linux/rtnetlink.h>
#include <linux/virtio_net.h>
#include <net/route.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { QUEUE_PACKETS = 2048 };

static int link_news = -1;
static int tun_index;

static int control(int family, unsigned long request, void *argument)
{
    int fd = socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    int error = fd < 0 || ioctl(fd, request, argument) < 0 ? errno : 0;

    close(fd);
    return error;
}

static int add_route(const struct prefix *pool)
{
    char device[IF_NAMESIZE] = "";
    struct in6_rtmsg v6 = {.rtmsg_dst_len = pool->length,
                           .rtmsg_metric = 1,
                           .rtmsg_flags = RTF_UP,
                           .rtmsg_ifindex = tun_index};
    struct rtentry v4 = {.rt_flags = RTF_UP, .rt_dev = device};
    struct sockaddr_in network = address_of(0, 0);
    struct sockaddr_in mask =
        address_of(htonl((uint32_t) ~(UINT64_C(0xffffffff) >> pool->length % 64)), 0);

    if_indextoname((unsigned)tun_index, device); /* it may have been renamed */
    memcpy(&v6.rtmsg_dst, pool->bytes, sizeof(v6.rtmsg_dst));
    memcpy(&network.sin_addr, pool->bytes, sizeof(network.sin_addr));
    memcpy(&v4.rt_dst, &network, sizeof(network));
    memcpy(&v4.rt_genmask, &mask, sizeof(mask));
    return control(pool->family, SIOCADDRT, pool->family == AF_INET ? (void *)&v4 : &v6);
}

/* It is the host's setting, and so not ours to change. */
static void check_forwarding(int family)
{
    const char *key = family == AF_INET ? "net/ipv4/ip_forward" : "net/ipv6/conf/all/forwarding";
    char path[64];

    snprintf(path, sizeof(path), "/proc/sys/%s", key);

    FILE *file = fopen(path, "re");

    if (file && fgetc(file) == '0')
        complain("UEs reach only this host until you run: sysctl %s=1", key);
    if (file)
        fclose(file);
}

/* A device that was made for an unprivileged user has its routes from whoever made it. */
static bool configure(const struct settings *settings, struct ifreq request)
{
    char text[PREFIX_TEXT_SIZE];
    bool is_checked[FAMILIES] = {false};
    int error = control(AF_INET, SIOCGIFFLAGS, &request);

    if (!error && !(request.ifr_flags & IFF_UP)) {
        request.ifr_flags |= IFF_UP;
        error = control(AF_INET, SIOCSIFFLAGS, &request);
        request.ifr_qlen = QUEUE_PACKETS;
        control(AF_INET, SIOCSIFTXQLEN, &request);
    }
    if (error)
        complain("cannot bring %s up: %s", settings->tun, strerror(error));
    for (const struct pool *pool = settings->pools;
         !error && pool < settings->pools + settings->pool_count; pool++) {
        error = add_route(&pool->prefix);
        error = error == EEXIST || error == EPERM ? 0 : error;
        if (error == EACCES)
            complain("cannot route %s to %s, which has IPv6 off; run: sysctl "
                     "net/ipv6/conf/all/disable_ipv6=0, or take that pool out",
                     prefix_text(&pool->prefix, text), settings->tun);
        else if (error == ENODEV && pool->prefix.family == AF_INET6)
            complain("cannot route %s to %s: IPv6 needs an MTU of 1280 there",
                     prefix_text(&pool->prefix, text), settings->tun);
        else if (error)
            complain("cannot route %s to %s: %s", prefix_text(&pool->prefix, text), settings->tun,
                     strerror(error));
        else if (!is_checked[pool->prefix.family == AF_INET6])
            check_forwarding(pool->prefix.family);
        is_checked[pool->prefix.family == AF_INET6] = true;
    }
    return !error;
}

/* A persistent device would keep them, and its next reader may not understand them. */
static void enable_offloads(int tun)
{
    struct ifreq request = {0};

    if (ioctl(tun, TUNGETIFF, &request) == 0 && !(request.ifr_flags & IFF_PERSIST))
        ioctl(tun, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6);
}

static bool follow_link(const char *device)
{
    struct sockaddr_nl links = {.nl_family = AF_NETLINK,
                                .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};

    tun_index = (int)if_nametoindex(device);
    link_news = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (link_news >= 0 && bind(link_news, (struct sockaddr *)&links, sizeof(links)) == 0)
        return true;
    complain("cannot follow %s: %s", device, strerror(errno));
    return false;
}

void tun_restore_routes(const struct settings *settings)
{
    struct {
        struct nlmsghdr header;
        struct ifinfomsg link; /* an address has its index in the same place */
    } news;
    bool has_changed = false;

    while (link_news >= 0) {
        if (recv(link_news, &news, sizeof(news), 0) == sizeof(news))
            has_changed |= news.link.ifi_index == tun_index;
        else if (errno == ENOBUFS)
            has_changed = true;
        else
            break;
    }
    for (unsigned i = 0; has_changed && i < settings->pool_count; i++) {
        int error = add_route(&settings->pools[i].prefix);
        char text[PREFIX_TEXT_SIZE];

        if (error && error != EEXIST && error != EPERM && error != ENETDOWN)
            complain("cannot route %s to %s again: %s",
                     prefix_text(&settings->pools[i].prefix, text), settings->tun, strerror(error));
    }
}

void tun_close(int tun)
{
    close(tun);
    close(link_news);
    link_news = -1;
}

int tun_open(const struct settings *settings)
{
    struct ifreq request = {.ifr_flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR};
    int tun = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);

    memcpy(request.ifr_name, settings->tun, sizeof(request.ifr_name));
    if (tun < 0 || ioctl(tun, TUNSETIFF, &request) < 0 ||
        ioctl(tun, TUNSETVNETHDRSZ, &(int){sizeof(struct virtio_net_hdr)}) < 0) {
        complain(
            "cannot open the tun device %s for N6 (%s); %s", settings->tun, strerror(errno),
            errno == EBUSY || errno == EINVAL
                ? "it is in use, or no tun device with one queue; name another with n6 = tun:NAME"
                : "it needs /dev/net/tun and CAP_NET_ADMIN");
    } else if (follow_link(request.ifr_name) && configure(settings, request)) {
        enable_offloads(tun);
        return tun;
    }
    tun_close(tun);
    return -1;
}
