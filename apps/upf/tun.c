/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/tun.h"

#include "apps/common/cli.h"
#include "apps/upf/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/route.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <unistd.h>

enum { USUAL_SIZE = 1500, QUEUE_PACKETS = 2048 };

static int control(int family, unsigned long request, void *argument)
{
    int fd = socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    int error = fd < 0 || ioctl(fd, request, argument) < 0 ? errno : 0;

    close(fd);
    return error;
}

static int add_route(const struct prefix *pool, char *device)
{
    struct in6_rtmsg v6 = {.rtmsg_dst_len = pool->length,
                           .rtmsg_metric = 1,
                           .rtmsg_flags = RTF_UP,
                           .rtmsg_ifindex = (int)if_nametoindex(device)};
    struct rtentry v4 = {.rt_flags = RTF_UP, .rt_dev = device};
    struct sockaddr_in network = address_of(0, 0);
    struct sockaddr_in mask =
        address_of(htonl((uint32_t) ~(UINT64_C(0xffffffff) >> pool->length % 64)), 0);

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
        error = add_route(&pool->prefix, request.ifr_name);
        error = error == EEXIST || error == EPERM ? 0 : error;
        if (error == EACCES) { /* the default in many containers; IPv4 works all the same */
            complain("%s is not served: the host has IPv6 off; run: sysctl "
                     "net/ipv6/conf/default/disable_ipv6=0",
                     prefix_text(&pool->prefix, text));
            error = 0;
            continue;
        }
        if (error)
            complain("cannot route %s to %s: %s", prefix_text(&pool->prefix, text), settings->tun,
                     strerror(error));
        else if (!is_checked[pool->prefix.family == AF_INET6])
            check_forwarding(pool->prefix.family);
        is_checked[pool->prefix.family == AF_INET6] = true;
    }
    return !error;
}

int tun_open(const struct settings *settings)
{
    struct ifreq request = {.ifr_flags = IFF_TUN | IFF_NO_PI};
    int tun = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);

    memcpy(request.ifr_name, settings->tun, sizeof(request.ifr_name));
    if (tun < 0 || ioctl(tun, TUNSETIFF, &request) < 0)
        complain("cannot open the tun device %s for N6 (%s); %s", settings->tun, strerror(errno),
                 errno == EBUSY || errno == EINVAL ? "name another with n6 = tun:NAME"
                                                   : "it needs /dev/net/tun and CAP_NET_ADMIN");
    else if (configure(settings, request))
        return tun;
    close(tun);
    return -1;
}

/* The device's MTU may be raised at any time. Such a packet's tail is copied. */
static bool receive_one(int tun, struct udpdk_buffer *buffer)
{
    static uint8_t tail[UDPDK_BUFFER_MAX - USUAL_SIZE];
    struct udpdk_buffer larger;

    if (udpdk_buffers_get(buffer, 1, USUAL_SIZE) != 1)
        return false;

    ssize_t length =
        readv(tun, (struct iovec[]){{buffer->data, USUAL_SIZE}, {tail, sizeof(tail)}}, 2);
    int error = errno;

    if (length < 0) {
        udpdk_buffers_return(buffer, 1);
        errno = error;
        return false;
    }
    buffer->length = length < USUAL_SIZE ? (size_t)length : USUAL_SIZE;
    if (length > USUAL_SIZE && udpdk_buffers_get(&larger, 1, (size_t)length) == 1) {
        memcpy(mempcpy(larger.data, buffer->data, USUAL_SIZE), tail, (size_t)length - USUAL_SIZE);
        udpdk_buffers_return(buffer, 1);
        *buffer = larger;
    }
    return true;
}

/* The kernel's own router solicitations and group reports are for no UE. */
static bool is_for_the_link(const struct udpdk_buffer *buffer)
{
    struct user_packet packet;

    return user_packet_read(buffer->data, buffer->length, &packet) &&
           !ip_addr_is_one_other_host(ip_addr_make(packet.family, packet.destination));
}

int tun_receive(int tun, struct udpdk_buffer buffers[BURST])
{
    int count = 0;

    for (int i = 0; i < BURST; i++) {
        if (!receive_one(tun, &buffers[count]))
            return count > 0 ? count : -1;
        if (is_for_the_link(&buffers[count]))
            udpdk_buffers_return(&buffers[count], 1);
        else
            count++;
    }
    return count;
}
