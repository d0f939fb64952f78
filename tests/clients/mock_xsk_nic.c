/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Preloaded, it makes a veth look like a NIC with zero copy, a ring of 2,048 and checksum offload.
 * The kernel still copies, but judges every ring, buffer and descriptor. $MOCK_XSK may name a flaw:
 *
 *     refuses          the driver fails a bind for zero copy
 *     single-buffer    the kernel is older than 6.6
 *     batches          its private flag xdp_tx_mpwqe is on, as mlx5's is
 *     slow             a frame leaves only some time after the first kick
 */
#include "poller/port/xdp_uapi.h"

#include <dlfcn.h>
#include <errno.h>
#include <libmnl/libmnl.h>
#include <linux/ethtool.h>
#include <linux/genetlink.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

enum { NIC_RING_SIZE = 2048, KICKS_TO_IGNORE = 20 };

static bool has_flaw(const char *name)
{
    const char *flaw = getenv("MOCK_XSK");

    return flaw && strcmp(flaw, name) == 0;
}

static int option_of(int fd, int name)
{
    int value = 0;

    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof(value)});
    return value;
}

static int add_features(const struct nlattr *attribute, void *unused)
{
    static const uint64_t added[] = {[NETDEV_XDP_FEATURES] = NETDEV_HAS_ZERO_COPY,
                                     [NETDEV_XSK_FEATURES] = NETDEV_HAS_TX_CHECKSUM};
    unsigned type = mnl_attr_get_type(attribute);

    (void)unused;
    if (type < MNL_ARRAY_SIZE(added) && mnl_attr_get_payload_len(attribute) == sizeof(uint64_t))
        memcpy(mnl_attr_get_payload(attribute),
               &(uint64_t){mnl_attr_get_u64(attribute) | added[type]}, sizeof(uint64_t));
    return MNL_CB_OK;
}

static int hide_kind(const struct nlattr *attribute, void *unused)
{
    (void)unused;
    if (mnl_attr_get_type(attribute) == IFLA_LINKINFO)
        ((struct nlattr *)attribute)->nla_type = IFLA_UNSPEC;
    return MNL_CB_OK;
}

EXPORTED ssize_t recv(int fd, void *buf, size_t n, int flags)
{
    ssize_t size = recvfrom(fd, buf, n, flags, NULL, NULL);
    const struct nlmsghdr *reply = buf;

    if (size <= 0 || !buf || option_of(fd, SO_DOMAIN) != AF_NETLINK)
        return size;
    if (option_of(fd, SO_PROTOCOL) == NETLINK_GENERIC && reply->nlmsg_type > GENL_ID_CTRL)
        mnl_attr_parse(reply, GENL_HDRLEN, add_features, NULL);
    if (option_of(fd, SO_PROTOCOL) == NETLINK_ROUTE && reply->nlmsg_type == RTM_NEWLINK &&
        !(reply->nlmsg_flags & NLM_F_MULTI))
        mnl_attr_parse(reply, sizeof(struct ifinfomsg), hide_kind, NULL);
    return size;
}

/* The ring grows once there is a file of the name in $MOCK_XSK_GROWN. */
static bool answer_ethtool(void *request)
{
    const char *grown = getenv("MOCK_XSK_GROWN");
    uint32_t command = *(uint32_t *)request;

    if (command == ETHTOOL_GRINGPARAM)
        ((struct ethtool_ringparam *)request)->rx_pending = NIC_RING_SIZE
                                                            << (grown && access(grown, F_OK) == 0);
    else if (command == ETHTOOL_GDRVINFO)
        ((struct ethtool_drvinfo *)request)->n_priv_flags = 2;
    else if (command == ETHTOOL_GPFLAGS)
        ((struct ethtool_value *)request)->data = has_flaw("batches") ? 2 : 1;
    else if (command == ETHTOOL_GSTRINGS)
        memcpy(((struct ethtool_gstrings *)request)->data,
               (char[2][ETH_GSTRING_LEN]){"other", "xdp_tx_mpwqe"}, (size_t)2 * ETH_GSTRING_LEN);
    else
        return false;
    return true;
}

EXPORTED int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;

    va_start(arguments, request);

    struct ifreq *argument = va_arg(arguments, struct ifreq *);

    va_end(arguments);
    return request == SIOCETHTOOL && answer_ethtool(argument->ifr_data)
               ? 0
               : (int)syscall(SYS_ioctl, fd, request, argument);
}

static bool has_buffers(int fd)
{
    uint32_t *producer =
        mmap(NULL, sizeof(*producer), PROT_READ, MAP_SHARED, fd, XDP_UMEM_PGOFF_FILL_RING);
    bool has_some = *producer > 0;

    munmap(producer, sizeof(*producer));
    return has_some;
}

EXPORTED int bind(int fd, __CONST_SOCKADDR_ARG addr, socklen_t len)
{
    struct sockaddr_xdp xsk;

    if (addr.__sockaddr__->sa_family != AF_XDP)
        return (int)syscall(SYS_bind, fd, addr.__sockaddr__, len);
    memcpy(&xsk, addr.__sockaddr__, sizeof(xsk));
    if ((xsk.sxdp_flags & XSK_BIND_MULTI_BUFFER) && has_flaw("single-buffer")) {
        errno = EINVAL;
        return -1;
    }
    if ((xsk.sxdp_flags & XDP_ZEROCOPY) && !has_flaw("refuses")) {
        fprintf(stderr, "mock: zero copy, %s\n", has_buffers(fd) ? "filled" : "empty");
        xsk.sxdp_flags ^= XDP_ZEROCOPY | XDP_COPY;
    }
    return (int)syscall(SYS_bind, fd, &xsk, len);
}

/* The engine kicks by syscall(), which is no cancellation point. */
EXPORTED long syscall(long sysno, ...)
{
    static long (*real)(long, ...);
    static _Atomic unsigned kicks;
    long words[6];
    va_list arguments;

    va_start(arguments, sysno);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);
    if (sysno == SYS_sendto && !words[1] && (int)words[3] == MSG_DONTWAIT && has_flaw("slow") &&
        ++kicks <= KICKS_TO_IGNORE)
        return 0;
    if (!real)
        real = (typeof(real))dlsym(RTLD_NEXT, "syscall");
    return real(sysno, words[0], words[1], words[2], words[3], words[4], words[5]);
}
