/* SPDX-License-Identifier: BSD-3-Clause */
/* Applying the host's policy to sockets and routes whose address the kernel has too. */
#include "lib/host/state.h"

static bool accepts_address(const struct binding *binding, const struct ip_address *address)
{
    if (!ip_is_any(&binding->local.address))
        return ip_equal(&binding->local.address, address);
    return ip_is_v4(address) ? !binding->v6_only : !ip_is_v4(&binding->local.address);
}

static const char *reason_on_link(unsigned port, struct endpoint local, struct endpoint peer)
{
    if (host.links.entries[port].kind != LINK_XDP)
        return HOST_REASON_PACKET;
    return peer.port ? verdict_on_flow(port, local, peer) : verdict_on_socket(port, local);
}

const char *host_reason_for(const struct binding *binding, bool *is_for_all)
{
    const char *reason = NULL;

    *is_for_all = true;
    host_lock();
    for (unsigned port = 0; port < MAX_PORTS; port++) {
        const struct kernel_interface *link = &host.links.entries[port];

        for (unsigned i = 0; i < link->address_count; i++) {
            struct endpoint local = {link->addresses[i].address, binding->local.port};

            if (!accepts_address(binding, &local.address) ||
                (!link->is_shared &&
                 !interface_shares_address(&host.shared->interfaces.entries[link->slot],
                                           &local.address)))
                continue;

            const char *found = reason_on_link(port, local, binding->remote);

            reason = reason ? reason : found;
            *is_for_all &= found != NULL;
        }
    }
    host_unlock();
    return reason;
}

bool host_needs_ksocks(void)
{
    bool needs = host_shares();

    host_lock();
    for (unsigned port = 0; port < MAX_PORTS && !needs; port++)
        needs = links_overlap(&host.links, &host.shared->interfaces, port) &&
                !host.policy->bypasses[port];
    host_unlock();
    return needs;
}

bool host_shares_address_on(unsigned slot)
{
    host_lock();

    bool shares = host.links.overlaps[slot].shared &&
                  !host.policy->bypasses[host.shared->interfaces.entries[slot].port];

    host_unlock();
    return shares;
}

bool host_shares_source(const struct route *route)
{
    if (!host.view->has_links)
        return false;
    host_lock();

    bool shares = route->kind != DESTINATION_LOCAL && route->interface != INTERFACE_LOOPBACK &&
                  interface_shares_address(&host.shared->interfaces.entries[route->interface],
                                           &route->source) &&
                  !host.policy->bypasses[port_of(route)];

    host_unlock();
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
    host_lock();

    const struct policy_view *policy = host.policy;
    const struct host_table *tables = port ? policy->tables : policy->raw_tables;
    const char *reason = has_ksock
                             ? reason_on_link(port_of(route), local, peer)
                             : policy_block_reason(policy, &tables[port_of(route)], local, peer);

    if (!reason && port)
        verdict_record_flow(port_of(route), local, peer, true);
    host_unlock();
    return reason;
}
