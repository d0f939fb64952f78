/* SPDX-License-Identifier: BSD-3-Clause */
/* Applying the host's policy to sockets and routes whose address the kernel has too. */
#include "lib/host/host_policy.h"
#include "lib/host/state.h"

static bool accepts_address(const struct binding *binding, const struct ip_address *address)
{
    if (!ip_is_any(&binding->local.address))
        return ip_equal(&binding->local.address, address);
    return ip_is_v4(address) ? !binding->v6_only : !ip_is_v4(&binding->local.address);
}

static const char *reason_on_link(unsigned port, struct endpoint local, struct endpoint peer)
{
    if (!host.links.entries[port].device->xdp)
        return HOST_REASON_PACKET;
    return peer.port ? host_policy_reason(port, local, peer)
                     : host_policy_reason_for_all(port, local);
}

const char *host_reason_for(const struct binding *binding, bool *is_for_all)
{
    const char *reason = NULL;

    *is_for_all = true;
    mutex_lock(&host_lock);
    for (unsigned port = 0; port < MAX_PORTS; port++) {
        const struct kernel_interface *link = &host.links.entries[port];

        for (unsigned i = 0; i < link->address_count; i++) {
            struct endpoint local = {link->addresses[i].address, binding->local.port};

            if (!accepts_address(binding, &local.address) ||
                (!link->device->settings->is_shared &&
                 !interface_shares_address(&host.shared->interfaces.entries[link->device->index],
                                           &local.address)))
                continue;

            const char *found = reason_on_link(port, local, binding->remote);

            reason = reason ? reason : found;
            *is_for_all &= found != NULL;
        }
    }
    mutex_unlock(&host_lock);
    return reason;
}

bool host_needs_ksocks(void)
{
    bool needs = host_shares();

    mutex_lock(&host_lock);
    for (unsigned port = 0; port < MAX_PORTS && !needs; port++)
        needs = links_overlap(&host.links, port) && host_policy_is_obeyed(port);
    mutex_unlock(&host_lock);
    return needs;
}

bool host_shares_address_on(unsigned slot)
{
    mutex_lock(&host_lock);

    bool shares = host.links.overlaps[slot].shared &&
                  host_policy_is_obeyed(host.shared->interfaces.entries[slot].port);

    mutex_unlock(&host_lock);
    return shares;
}

bool host_shares_source(const struct route *route)
{
    if (!host.events)
        return false;
    mutex_lock(&host_lock);

    bool shares = route->kind != DESTINATION_LOCAL && route->interface != INTERFACE_LOOPBACK &&
                  interface_shares_address(&host.shared->interfaces.entries[route->interface],
                                           &route->source) &&
                  host_policy_is_obeyed(port_of(route));

    mutex_unlock(&host_lock);
    return shares;
}

const char *host_check_own_route(const struct route *route, uint16_t port, struct endpoint peer,
                                 bool has_ksock)
{
    struct endpoint local = {route->source, port};

    if (!host_shares_source(route))
        return NULL;
    if (has_ksock && route->kind != DESTINATION_REMOTE)
        return HOST_REASON_MANY;

    const char *reason = has_ksock ? reason_on_link(port_of(route), local, peer)
                                   : host_policy_block_reason(port_of(route), local, peer);

    if (!reason && port)
        host_policy_add_flow(port_of(route), local, peer, true);
    return reason;
}
