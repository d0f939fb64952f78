/* SPDX-License-Identifier: BSD-3-Clause */
/* Making the tunnel of a [vxlanN] section. */
#include "lib/init/interfaces.h"
#include "poller/engine/instance.h"
#include "wire/vxlan.h"

/* The same at every start, so that the peers' neighbour tables stay right. */
static struct mac_address make_mac(const struct interface *underlay, uint32_t vni)
{
    struct ip_address key = underlay->addresses[0].address;
    uint64_t seed = vni;
    struct mac_address mac;

    for (size_t i = 0; i < sizeof(mac.bytes); i++)
        key.high = key.high * 257 + underlay->mac.bytes[i];

    uint64_t hash = ip_hash(&key, seed);

    memcpy(&mac, &hash, sizeof(mac));
    mac.bytes[0] = (mac.bytes[0] & ~1) | 2; /* a station's, and locally administered */
    return mac;
}

static int add_remote(const struct interface_table *interfaces, struct tunnel *tunnel,
                      const struct ip_address *address, struct interface *link,
                      struct problem *problem)
{
    struct remote *remote = &tunnel->remotes[tunnel->remote_count++];
    struct route_query query = {*address, ip_any(ip_family_of(address)), 0};

    remote->address = *address;
    if (route_find(interfaces, &query, &remote->route) < 0)
        return PROBLEM(
            problem, ENETUNREACH, "remote",
            "no [portN] has a route to remote %u; give one an ip_addr, and a gateway or a route",
            tunnel->remote_count);
    if (remote->route.kind != DESTINATION_REMOTE)
        return PROBLEM(problem, EINVAL, "remote", "remote %u must be another host",
                       tunnel->remote_count);

    const struct interface *underlay = &interfaces->entries[remote->route.interface];
    unsigned room = underlay->mtu - vxlan_overhead(ip_family_of(address));

    tunnel->ports |= 1U << underlay->port;
    link->mtu = (uint16_t)RTE_MAX(RTE_MIN((unsigned)link->mtu, room), (unsigned)MIN_MTU);
    link->trusts_unfinished_sums |= underlay->trusts_unfinished_sums;
    return 0;
}

int tunnel_build(struct shared *shared, const struct port_settings *settings, uint8_t place,
                 struct interface *link, struct problem *problem)
{
    const struct overlay_settings *overlay = &settings->overlay;
    struct tunnel *tunnel = &shared->tunnels.entries[shared->tunnels.count];
    int result = 0;

    *link = (struct interface){
        .is_overlay = true, .tunnel = (uint8_t)shared->tunnels.count++, .mtu = MAX_MTU};
    *tunnel = (struct tunnel){.vni = overlay->vni,
                              .udp_port = htons((uint16_t)overlay_udp_port(overlay)),
                              .interface = place,
                              .binding = {.is_ipv6 = true, .is_tunnel = true}};
    for (unsigned i = 0; i < overlay->remote_count && result == 0; i++)
        result = add_remote(&shared->interfaces, tunnel, &overlay->remotes[i], link, problem);
    if (result < 0)
        return result;

    const struct interface *underlay =
        &shared->interfaces.entries[tunnel->remotes[0].route.interface];

    link->port = underlay->port;
    link->mac = mac_is_station(&settings->mac) ? settings->mac : make_mac(underlay, tunnel->vni);
    if (settings->mtu)
        link->mtu = (uint16_t)settings->mtu;
    /* Fails if an earlier tunnel has the port, whose binding then serves both. */
    switch_bind(&shared->l4_switch, &tunnel->binding,
                &(struct endpoint){ip_any(FAMILY_IPV6), tunnel->udp_port}, 0);
    return 0;
}
