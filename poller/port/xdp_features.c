/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/xdp_features.h"

#include "poller/base/unix_socket.h"
#include "poller/port/kernel.h"
#include "poller/port/xdp_uapi.h"

#include <linux/genetlink.h>

/* bind() checks its flags before it looks for the interface. */
bool xdp_has_multi_buffer(void)
{
    struct sockaddr_xdp nowhere = {.sxdp_family = AF_XDP, .sxdp_flags = XSK_BIND_MULTI_BUFFER};
    int fd = socket(AF_XDP, SOCK_RAW | SOCK_CLOEXEC, 0);
    bool has_it = bind(fd, (struct sockaddr *)&nowhere, sizeof(nowhere)) < 0 && errno == ENODEV;

    close_fd(&fd);
    return has_it;
}

static void begin(union netlink_request *request, uint16_t family, uint8_t command)
{
    struct genlmsghdr *header = netlink_begin(request, family, 0, sizeof(*header));

    *header = (struct genlmsghdr){.cmd = command, .version = 1};
}

static void read_family(const struct nlmsghdr *reply, void *family)
{
    const struct nlattr *id = attributes_of(reply, GENL_HDRLEN).at[CTRL_ATTR_FAMILY_ID];

    *(uint16_t *)family = id ? mnl_attr_get_u16(id) : 0;
}

static bool has_flag(const struct nlattr *flags, uint64_t flag)
{
    return flags && (mnl_attr_get_u64(flags) & flag);
}

static void read_device(const struct nlmsghdr *reply, void *context)
{
    struct attributes all = attributes_of(reply, GENL_HDRLEN);
    struct xdp_features *features = context;

    features->is_told = true;
    features->native = has_flag(all.at[NETDEV_XDP_FEATURES], NETDEV_HAS_XDP);
    features->zero_copy = has_flag(all.at[NETDEV_XDP_FEATURES], NETDEV_HAS_ZERO_COPY);
    features->tx_checksum = has_flag(all.at[NETDEV_XSK_FEATURES], NETDEV_HAS_TX_CHECKSUM);
}

struct xdp_features xdp_read_features(const struct kernel_link *link)
{
    struct xdp_features features = {xdp_has_multi_buffer(),
                                    .nic_ring_size = kernel_link_ring_size(link)};
    struct netlink *generic = netlink_open(NETLINK_GENERIC, NULL);
    union netlink_request request;
    uint16_t family = 0;

    begin(&request, GENL_ID_CTRL, CTRL_CMD_GETFAMILY);
    mnl_attr_put_strz(&request.header, CTRL_ATTR_FAMILY_NAME, "netdev");
    if (netlink_query(generic, &request, read_family, &family) == 0) {
        begin(&request, family, NETDEV_GET_DEVICE);
        mnl_attr_put_u32(&request.header, NETDEV_INDEX, link->index);
        netlink_query(generic, &request, read_device, &features);
    }
    netlink_close(generic);
    /* mlx5 then does for several frames what the first one's metadata asks. */
    if (features.tx_checksum && kernel_link_has_private_flag(link, "xdp_tx_mpwqe"))
        features.tx_checksum = false;
    return features;
}
