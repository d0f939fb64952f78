/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/config/keys.h"

#include "lib/base/words.h"
#include "wire/ether.h"

#include <rte_ether.h>
#include <stdlib.h>

enum { MAX_MEMORY_CHANNELS = 32, MAX_SPIN_US = 1000000, USUAL_IPV6_PREFIX = 64 };

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " ");
}

/* Reads a decimal number, and moves `*text` past it and any spaces. */
static bool take_number(const char **text, unsigned min, unsigned max, unsigned *number)
{
    const char *start = skip_spaces(*text);
    char *end;

    if (*start < '0' || *start > '9')
        return false;

    unsigned long value = strtoul(start, &end, 10);

    *text = skip_spaces(end);
    *number = (unsigned)value;
    return value >= min && value <= max;
}

static bool parse_number(const char *text, unsigned min, unsigned max, unsigned *number)
{
    return take_number(&text, min, max, number) && *text == '\0';
}

/* The index of `text` among three words, or -1. */
static int parse_word(const char *text, const char *const words[3])
{
    for (int i = 0; i < 3; i++)
        if (strcasecmp(text, words[i]) == 0)
            return i;
    return -1;
}

static bool copy_text(char *to, size_t size, const char *text)
{
    return (size_t)snprintf(to, size, "%s", text) < size;
}

/* Reads an address of either family, and moves `*text` past it and any spaces. */
static bool take_address(const char **text, struct ip_address *address)
{
    const char *start = skip_spaces(*text);
    size_t length = strspn(start, "0123456789abcdefABCDEF.:");
    char word[INET6_ADDRSTRLEN];
    struct in6_addr bytes;

    if (length >= sizeof(word))
        return false;
    *(char *)mempcpy(word, start, length) = '\0';
    *text = skip_spaces(start + length);

    enum ip_family family = strchr(word, ':') ? FAMILY_IPV6 : FAMILY_IPV4;

    if (inet_pton(family == FAMILY_IPV4 ? AF_INET : AF_INET6, word, &bytes) != 1)
        return false;
    *address = ip_read(family, &bytes);
    return ip_family_of(address) == family;
}

static bool take_host(const char **text, enum ip_family family, struct ip_address *address)
{
    return take_address(text, address) && ip_family_of(address) == family && ip_is_host(address);
}

/* Reads "/LENGTH", if that comes next. */
static bool take_length(const char **text, unsigned fallback, struct ip_prefix *prefix)
{
    unsigned length = fallback;

    if (**text == '/') {
        ++*text;
        if (!take_number(text, 0, prefix_max_length(prefix), &length))
            return false;
    }
    prefix->length = (uint8_t)length;
    return true;
}

static bool parse_addresses(const char *text, enum ip_family family, struct address_list *list)
{
    do {
        if (list->count == MAX_FAMILY_ADDRESSES)
            return false;

        struct ip_prefix *prefix = &list->entries[list->count++];

        if (!take_host(&text, family, &prefix->address) ||
            !take_length(&text, family == FAMILY_IPV4 ? 0 : USUAL_IPV6_PREFIX, prefix) ||
            prefix_is_broadcast(prefix, &prefix->address))
            return false;
    } while (*text++ == ',');
    return text[-1] == '\0';
}

/* "PREFIX" or "PREFIX via GATEWAY". */
static bool take_route(const char **text, struct route_entry *route)
{
    if (!take_address(text, &route->prefix.address) ||
        !take_length(text, prefix_max_length(&route->prefix), &route->prefix))
        return false;
    if (strncasecmp(*text, "via ", strlen("via ")) != 0)
        return true;
    *text += strlen("via ");
    return take_host(text, ip_family_of(&route->prefix.address), &route->gateway);
}

static bool parse_mac(const char *text, struct mac_address *mac)
{
    char colons[RTE_ETHER_ADDR_FMT_SIZE];
    struct rte_ether_addr address;

    if (!copy_text(colons, sizeof(colons), text))
        return false;
    for (char *dash; (dash = strchr(colons, '-')) != NULL;)
        *dash = ':';
    if (rte_ether_unformat_addr(colons, &address) < 0)
        return false;
    memcpy(mac, &address, sizeof(*mac));
    return mac_is_station(mac);
}

/* The EAL's -l syntax: "2", "0,3" or "4-7". */
static bool parse_cores(const char *text, cpu_set_t *cores)
{
    do {
        unsigned first;

        if (!take_number(&text, 0, CPU_SETSIZE - 1, &first))
            return false;

        unsigned last = first;

        if (*text == '-') {
            text++;
            if (!take_number(&text, first, CPU_SETSIZE - 1, &last))
                return false;
        }
        for (unsigned core = first; core <= last; core++)
            CPU_SET(core, cores);
    } while (*text++ == ',');
    return text[-1] == '\0';
}

#define KEY_PARSER(name)                                                                          \
    static bool name(struct config *config __rte_unused, struct port_settings *port __rte_unused, \
                     const char *value)

KEY_PARSER(set_device)
{
    return value[0] && copy_text(port->device, sizeof(port->device), value);
}

KEY_PARSER(set_addresses)
{
    return parse_addresses(value, FAMILY_IPV4, &port->addresses[FAMILY_IPV4]);
}

KEY_PARSER(set_addresses6)
{
    return parse_addresses(value, FAMILY_IPV6, &port->addresses[FAMILY_IPV6]);
}

KEY_PARSER(set_gateway)
{
    return take_host(&value, FAMILY_IPV4, &port->gateways[FAMILY_IPV4]) && *value == '\0';
}

KEY_PARSER(set_gateway6)
{
    return take_host(&value, FAMILY_IPV6, &port->gateways[FAMILY_IPV6]) && *value == '\0';
}

KEY_PARSER(set_routes)
{
    do {
        if (port->route_count == MAX_STATIC_ROUTES ||
            !take_route(&value, &port->routes[port->route_count++]))
            return false;
    } while (*value++ == ',');
    return value[-1] == '\0';
}

KEY_PARSER(set_vlan)
{
    return parse_number(value, 1, VLAN_MAX_ID, &port->vlan);
}

KEY_PARSER(set_vni)
{
    port->overlay.has_vni = true;
    return parse_number(value, 0, VXLAN_MAX_VNI, &port->overlay.vni);
}

KEY_PARSER(set_remotes)
{
    struct overlay_settings *overlay = &port->overlay;

    do {
        struct ip_address address;

        if (overlay->remote_count == MAX_REMOTES || !take_address(&value, &address) ||
            !ip_is_host(&address))
            return false;
        overlay->remotes[overlay->remote_count++] = address;
    } while (*value++ == ',');
    return value[-1] == '\0';
}

KEY_PARSER(set_udp_port)
{
    return parse_number(value, 1, UINT16_MAX, &port->overlay.udp_port);
}

KEY_PARSER(set_mtu)
{
    return parse_number(value, MIN_MTU, MAX_MTU, &port->mtu);
}

KEY_PARSER(set_max_rate)
{
    return rate_read(value, &port->max_rate);
}

KEY_PARSER(set_host_policy)
{
    port->host_policy = strcasecmp(value, "bypass") == 0 ? HOST_POLICY_BYPASS : HOST_POLICY_OBEY;
    return port->host_policy == HOST_POLICY_BYPASS || strcasecmp(value, "obey") == 0;
}

KEY_PARSER(set_queues)
{
    return parse_number(value, 1, MAX_ENGINES, &port->queues);
}

KEY_PARSER(set_mac)
{
    return parse_mac(value, &port->mac);
}

KEY_PARSER(set_next_hop_mac)
{
    return parse_mac(value, &port->next_hop_mac);
}

KEY_PARSER(set_primary_cores)
{
    return parse_cores(value, &config->primary_cores);
}

KEY_PARSER(set_secondary_cores)
{
    return parse_cores(value, &config->secondary_cores);
}

KEY_PARSER(set_memory_channels)
{
    return parse_number(value, 1, MAX_MEMORY_CHANNELS, &config->memory_channels);
}

KEY_PARSER(set_name)
{
    for (const char *c = value; *c; c++)
        if (!runtime_name_allows(*c))
            return false;
    return value[0] && value[0] != '.' && copy_text(config->name, sizeof(config->name), value);
}

KEY_PARSER(set_hugepages)
{
    int word = parse_word(value, (const char *const[]){"auto", "on", "off"});

    config->hugepages = (enum hugepages_setting)word;
    return word >= 0;
}

KEY_PARSER(set_eal_args)
{
    return copy_text(config->eal_args, sizeof(config->eal_args), value);
}

KEY_PARSER(set_mode)
{
    int word = parse_word(value, (const char *const[]){"auto", "process", "thread"});

    config->mode = (enum poller_mode)word;
    return word >= 0;
}

KEY_PARSER(set_spin)
{
    return parse_number(value, 0, MAX_SPIN_US, &config->spin_us);
}

#define EXPECT_MAC "a unicast MAC address, such as 02:00:00:00:00:01"
#define EXPECT_UP_TO(count) ", or up to " #count " with commas between"
#define EXPECT_CORES "core numbers, such as 2 or 0,3 or 4-7"

static const struct config_key keys[] = {
    {SECTION_PORT, true, "device", set_device,
     "a PCI address, xdp:IFACE, packet:IFACE, memif:PATH or a DPDK device string, of at most 1023 "
     "bytes"},
    {SECTION_INTERFACE, false, "ip_addr", set_addresses,
     "a host's IPv4 address with an optional prefix length, such as 192.0.2.1/24" EXPECT_UP_TO(4)},
    {SECTION_INTERFACE, false, "ip6_addr", set_addresses6,
     "a host's IPv6 address with an optional prefix length, such as 2001:db8::1/64" EXPECT_UP_TO(
         4)},
    {SECTION_INTERFACE, false, "gateway", set_gateway,
     "a host's IPv4 address, such as 192.0.2.254"},
    {SECTION_INTERFACE, false, "gateway6", set_gateway6, "a host's IPv6 address, such as fe80::1"},
    {SECTION_INTERFACE, false, "route", set_routes,
     "a prefix and perhaps its gateway, such as 10.0.0.0/8 via 192.0.2.254 (the default route has "
     "the key gateway)" EXPECT_UP_TO(16)},
    {SECTION_PORT, false, "vlan", set_vlan, "a number from 1 to 4094"},
    {SECTION_PORT, false, "queues", set_queues, "a number from 1 to 16"},
    {SECTION_PORT, false, "max_rate", set_max_rate, RATE_EXPECTED},
    {SECTION_PORT, false, "host_policy", set_host_policy, "obey or bypass"},
    {SECTION_INTERFACE, false, "mtu", set_mtu, "a number from 576 to 9216"},
    {SECTION_INTERFACE, false, "mac_addr", set_mac, EXPECT_MAC},
    {SECTION_VXLAN, false, "vni", set_vni, "a number from 0 to 16777215"},
    {SECTION_VXLAN, false, "remote", set_remotes,
     "the address of the tunnel's other end, such as 192.0.2.2" EXPECT_UP_TO(8)},
    {SECTION_VXLAN, false, "udp_port", set_udp_port, "a number from 1 to 65535"},
    {SECTION_PORT_DST, false, "mac_addr", set_next_hop_mac, EXPECT_MAC},
    {SECTION_DPDK, false, "lcores_primary", set_primary_cores, EXPECT_CORES},
    {SECTION_DPDK, false, "lcores_secondary", set_secondary_cores, EXPECT_CORES},
    {SECTION_DPDK, false, "n_mem_channels", set_memory_channels, "a number from 1 to 32"},
    {SECTION_DPDK, false, "name", set_name,
     "1 to 32 letters, digits, '-', '_' or '.', not starting with '.'"},
    {SECTION_DPDK, false, "hugepages", set_hugepages, "auto, on or off"},
    {SECTION_DPDK, true, "eal_args", set_eal_args, "at most 4095 bytes"},
    {SECTION_POLLER, false, "mode", set_mode, "auto, process or thread"},
    {SECTION_POLLER, false, "spin_us", set_spin, "a number of microseconds from 0 to 1000000"},
};

_Static_assert(RTE_DIM(keys) * MAX_INTERFACES <= MAX_ENTRIES, "every key's origin can be recorded");

const struct config_key *config_key_find(enum section_kind section, const char *name)
{
    for (size_t i = 0; i < RTE_DIM(keys); i++)
        if ((keys[i].section & section) && strcmp(keys[i].name, name) == 0)
            return &keys[i];
    return NULL;
}

void config_keys_list(enum section_kind section, char *text, size_t size)
{
    size_t used = 0;

    for (size_t i = 0; i < RTE_DIM(keys) && used < size; i++)
        if (keys[i].section & section)
            used +=
                (size_t)snprintf(text + used, size - used, "%s%s", used ? ", " : "", keys[i].name);
}
