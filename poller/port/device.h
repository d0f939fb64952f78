/* SPDX-License-Identifier: BSD-3-Clause */
/* Setting a port up and taking it down. This runs in the application's process only. */
#pragma once

#include "poller/base/log.h"
#include "poller/port/flow.h"
#include "poller/port/nic_filters.h"
#include "poller/port/port.h"
#include "poller/port/rtnl.h"
#include "poller/shm/tunnel.h"
#include "wire/vxlan.h"

#include <net/if.h>
#include <poll.h>

struct rte_eth_stats;

enum { DEVICE_TEXT_SIZE = 1024, DEVICE_MAX_FDS = 3 };

/* What only a [vxlanN] section has. */
struct overlay_settings {
    bool has_vni;
    unsigned vni;
    unsigned udp_port; /* zero: the standard's */
    unsigned remote_count;
    struct ip_address remotes[MAX_REMOTES];
};

static inline unsigned overlay_udp_port(const struct overlay_settings *overlay)
{
    return overlay->udp_port ? overlay->udp_port : VXLAN_PORT;
}

/* A [portN] section with its [portN_dst], or a [vxlanN]. */
struct port_settings {
    char device[DEVICE_TEXT_SIZE]; /* empty: the first port that DPDK finds */
    struct address_list {
        unsigned count;
        struct ip_prefix entries[MAX_FAMILY_ADDRESSES];
    } addresses[FAMILY_COUNT];
    struct ip_address gateways[FAMILY_COUNT];
    unsigned route_count;
    struct route_entry routes[MAX_STATIC_ROUTES];
    bool is_shared; /* it has no address of its own, and uses the kernel's */
    enum { HOST_POLICY_UNSET, HOST_POLICY_OBEY, HOST_POLICY_BYPASS } host_policy;
    bool guards_host_traffic; /* processes without privilege may be able to read the buffers */
    enum { ZERO_COPY_AUTO, ZERO_COPY_ON, ZERO_COPY_OFF } zero_copy;
    unsigned vlan;  /* zero: untagged */
    unsigned port;  /* sections that name the same device share one. The first sets it up. */
    bool has_vlans; /* in that first one: some frames are tagged */
    struct mac_address mac;          /* all zero: the device's own */
    struct mac_address next_hop_mac; /* all zero: ARP and neighbour discovery */
    unsigned queues;                 /* the same in all sections, once they are checked */
    unsigned mtu;                    /* zero: the device's default */
    uint64_t max_rate;               /* bits a second; zero: none */
    struct overlay_settings overlay;
    bool is_trial; /* set up only as far as no peer, and no other user of the device, can tell */
};

/* A kernel interface behind a port. */
struct kernel_link {
    char given_name[IF_NAMESIZE];
    unsigned max_mtu; /* that the port's buffers were made for */
    bool was_promiscuous;

    /* As of the last kernel_link_refresh(). */
    char name[IF_NAMESIZE];
    unsigned index; /* zero while it is gone */
    unsigned mtu;
    struct mac_address mac;
    struct rtnl_link details;

    struct netlink *netlink;
    int control;     /* a socket for ioctls */
    int promiscuity; /* a socket that keeps its address filter open */
    int claim;       /* a socket whose name keeps other udpdks off the interface `claimed` */
    unsigned claimed;
};

/* For nic.c. */
struct nic {
    struct rte_mempool *pool;
    _Atomic bool needs_reset; /* DPDK's interrupt thread sets it */
    struct nic_filters filters;
    struct rte_flow *teid_flows[TEID_FLOWS];
};

struct device {
    const struct port_settings *settings;
    const struct driver *driver;
    unsigned index;          /* N of its [portN] */
    const char *target;      /* what follows "xdp:" and the like; NULL for a DPDK device string */
    const char *private_dir; /* the instance's, for files that a driver needs */

    /* The driver's prepare() may change these. */
    char devargs[2 * DEVICE_TEXT_SIZE];
    uint16_t mtu;
    uint16_t frame_room; /* what a buffer must hold */
    unsigned buffers;    /* the most that it holds */
    bool uses_pci;       /* it is on that bus, or has members that are */
    int pci_node;
    bool finds_members; /* among all of the bus's devices, and not by its string */
    bool needs_chunks;  /* see struct pool_layout */
    size_t memory;      /* that it takes from the heap, beside the pool */
    unsigned modes;     /* the best that open() will try */
    struct kernel_link kernel;
    struct nic nic;
    struct memif_link *memif;
    struct xdp_port *xdp;
    struct af_xdp_pmd *af_xdp;

    struct rte_device *probed; /* set if it is ours to remove */
    bool opened;
    bool must_stay_open;   /* see ethdev_close() */
    unsigned buffers_held; /* in its receive rings, where that changes with the interface */
    struct port *port;
};

/* All that is special to a kind of device. */
struct driver {
    const char *name;
    const char *scheme;      /* "xdp:" */
    const char *dpdk_prefix; /* "net_af_xdp" */
    const char *failure_hint;
    enum port_io io;
    bool multi_process; /* its frames can be moved in another process than the owner's */
    bool on_pci;
    bool is_nic;          /* see nic.h */
    bool uses_iova;       /* may need the buffers' bus addresses */
    bool kernel_backed;   /* peers may leave their UDP checksums unfinished */
    bool gapless_pool;    /* see struct pool_layout */
    bool try_interrupt;   /* may have a receive interrupt */
    uint16_t descriptors; /* in each direction */
    uint16_t buffers;     /* the most that a queue holds */

    /* Starts the port, and fills in what the device decides of `interface`. */
    int (*open)(struct device *device, struct rte_mempool *pool, struct interface *interface,
                struct problem *problem);
    /* Never waits for long. Only one thread may call it. */
    bool (*link_is_up)(struct device *device);
    /* `counters` is zero at the start. */
    void (*read_counters)(const struct device *device, struct rte_eth_stats *counters);
    /* Undoes as much of prepare() and open() as was done. */
    void (*close)(struct device *device);

    /* All below may be NULL. */

    /* Before the EAL starts: finds the faults that can be found without it. */
    int (*prepare)(struct device *device, struct problem *problem);
    /* In the child of a fork: closes its copies of what keeps the device taken. */
    void (*disown)(struct device *device);

    /* For a kernel interface; see attachment.h. detach() also follows an attach() that fails. */
    int (*attach)(struct device *device, struct problem *problem);
    void (*detach)(struct device *device);
    /* Whether what attach() has made still serves the interface as it is now. */
    bool (*is_attached)(struct device *device);

    /* For a driver whose queues vanish with the link: called once the engines keep off them. */
    int (*connection)(const struct device *device); /* the socket to its peer */
    void (*disconnect)(struct device *device);
    /* Descriptors that become readable when the link may have changed. Returns how many. */
    unsigned (*link_fds)(const struct device *device, struct pollfd fds[DEVICE_MAX_FDS]);
};

extern const struct driver af_packet_driver, af_xdp_driver, memif_driver, pci_driver, vdev_driver,
    xdp_driver;

const struct driver *driver_for(const char *device);

#define XDP_SCHEME "xdp:"

/* Whether it can share an interface and its addresses with the kernel. For any process. */
static inline bool device_can_share(const char *device)
{
    return strncasecmp(device, XDP_SCHEME, strlen(XDP_SCHEME)) == 0;
}

/* Needs no EAL. Call device_close() afterwards, whatever the result. */
int device_prepare(struct device *device, unsigned index, const struct port_settings *settings,
                   const char *private_dir, struct problem *problem);

/* Once the EAL runs: its NUMA node, or SOCKET_ID_ANY. */
int device_node(const struct device *device);

/* Starts the port, and fills in what all of its interfaces have in common. */
int device_open(struct device *device, struct rte_mempool *pool, struct port *port,
                struct interface *interface, struct problem *problem);

/* The device's own. Zero for what it does not count. */
void device_read_counters(const struct device *device, struct rte_eth_stats *counters);

/* attachment_take() and attachment_drop(), while other threads may read those counters. */
int device_attach(struct device *device, struct problem *problem);
void device_detach(struct device *device);

/* nic_reset(), in the same way. */
int device_reset(struct device *device, struct mac_address *mac, struct problem *problem);

/* Whether an xdp: port could attach its program to the interface. It needs privileges to tell. */
bool xdp_is_vacant(unsigned index);

void device_close(struct device *device);
