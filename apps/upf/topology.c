/* SPDX-License-Identifier: BSD-3-Clause */
/* Which interface is N6, and what keeps it apart from N3 and N4. */
#include "apps/common/cli.h"
#include "apps/upf/settings.h"

#include <udpdk/udpdk.h>

enum { MAX_ADDRESSES = 256, NAMED_ADDRESSES = 1 + FAMILIES };

struct addresses {
    struct udpdk_if_address all[MAX_ADDRESSES];
    unsigned count;
};

#define EACH_ADDRESS(one, addresses)                              \
    for (const struct udpdk_if_address *(one) = (addresses)->all; \
         (one) < (addresses)->all + (addresses)->count; (one)++)

static struct ip_addr address_in(const struct udpdk_if_address *entry)
{
    return ip_addr_make(AF_INET6, &entry->address);
}

static void add_inner(struct settings *settings, unsigned ifindex)
{
    if (settings->inner_count < MAX_OWN && !is_inner_interface(settings, ifindex))
        settings->inner[settings->inner_count++] = ifindex;
}

static void add_own(struct settings *settings, struct ip_addr address)
{
    for (unsigned i = 0; i < settings->own_count; i++)
        if (ip_addr_equal(settings->own[i], address))
            return;
    if (settings->own_count < MAX_OWN && ip_addr_is_one_other_host(address))
        settings->own[settings->own_count++] = address;
}

static void add_subnet(struct settings *settings, struct ip_addr address, unsigned length)
{
    if (settings->checks_senders || settings->peer_count == MAX_PEERS)
        return; /* `peers` is given */

    struct prefix subnet = prefix_make(ip_addr_family(address), ip_addr_bytes(&address), length);

    for (unsigned i = 0; i < settings->peer_count; i++)
        if (memcmp(&settings->peers[i], &subnet, sizeof(subnet)) == 0)
            return;
    if (ip_addr_is_one_other_host(address))
        settings->peers[settings->peer_count++] = subnet;
}

/* The interface that has the address is an inner one, and its subnets are the default `peers`. */
static bool place(struct settings *settings, const struct addresses *known, struct ip_addr address)
{
    char name[IF_NAMESIZE];
    bool has_kernel = false;
    unsigned ifindex = 0;

    EACH_ADDRESS (one, known) {
        has_kernel |= one->is_shared;
        ifindex = ip_addr_equal(address_in(one), address) ? one->ifindex : ifindex;
    }
    add_own(settings, address);
    add_own(settings, advertised(settings, address));
    if (!ifindex)
        return has_kernel && ip_addr_is_loopback(address);
    add_inner(settings, ifindex);
    settings->has_overlay |=
        udpdk_if_indextoname(ifindex, name) && strncmp(name, "vxlan", strlen("vxlan")) == 0;
    EACH_ADDRESS (one, known)
        if (one->ifindex == ifindex)
            add_subnet(settings, address_in(one), one->prefix_length);
    return true;
}

/* The one interface that is left, or zero. */
static unsigned guess_n6(const struct settings *settings, const struct addresses *known)
{
    unsigned left = 0;

    EACH_ADDRESS (one, known) {
        if (is_inner_interface(settings, one->ifindex))
            continue;
        if (left && left != one->ifindex)
            return 0;
        left = one->ifindex;
    }
    return left;
}

/* `ifindex` is zero for any. Raw sockets need an interface of udpdk's own; else it is a tun. */
static void settle_n6(struct settings *settings, const struct addresses *known, unsigned ifindex)
{
    EACH_ADDRESS (one, known) {
        struct ip_addr address = address_in(one);

        add_own(settings, address);
        if (settings->tun[0] || one->is_shared || (ifindex && one->ifindex != ifindex))
            continue;
        if (!settings->n6_mtu || one->mtu < settings->n6_mtu)
            settings->n6_mtu = one->mtu;
        if (ip_addr_is_one_other_host(address))
            settings->router[ip_addr_is_v6(address)] = address;
    }
    if (!settings->n6_mtu && !settings->tun[0])
        strcpy(settings->tun, DEFAULT_TUN);
    if (settings->tun[0] || !ifindex || !udpdk_if_indextoname(ifindex, settings->n6))
        settings->n6[0] = '\0';
    settings->shares_n6 = !settings->n6[0] || is_inner_interface(settings, ifindex);
    settings->checks_senders |= settings->shares_n6;
}

bool topology_learn(const char *path, struct settings *settings)
{
    static struct addresses known;
    const struct ip_addr named[NAMED_ADDRESSES] = {settings->n4, settings->n3[0], settings->n3[1]};
    int count = udpdk_if_addresses(known.all, MAX_ADDRESSES);
    unsigned given_n6 = settings->n6[0] ? udpdk_if_nametoindex(settings->n6) : 0;
    char text[INET6_ADDRSTRLEN];

    known.count = count < 0 ? 0 : count < MAX_ADDRESSES ? (unsigned)count : MAX_ADDRESSES;
    if (settings->n6[0] && !given_n6) {
        complain("%s: n6 = %s: there is no such interface; name a section, such as port1, or tun",
                 path, settings->n6);
        return false;
    }
    settings->checks_senders = settings->peer_count > 0;
    for (unsigned i = 0; i < NAMED_ADDRESSES; i++) {
        if (ip_addr_is_set(named[i]) && !place(settings, &known, named[i])) {
            complain("%s: %s = %s: no interface of the configuration has that address", path,
                     i == 0 ? "n4_addr" : "n3_addr", ip_addr_text(named[i], text));
            return false;
        }
    }
    settle_n6(settings, &known, given_n6 ? given_n6 : guess_n6(settings, &known));
    EACH_ADDRESS (one, &known)
        if (given_n6 && one->ifindex != given_n6)
            add_inner(settings, one->ifindex);
    add_inner(settings, udpdk_if_nametoindex("lo"));
    return true;
}
