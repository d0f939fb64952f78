/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/config/keys.h"

#include "lib/base/scan.h"
#include "lib/config/pci_variable.h"
#include "wire/ether.h"

#include <stdlib.h>

enum { MAX_MEMORY_CHANNELS = 32, MAX_SPIN_US = 1000000, USUAL_IPV6_PREFIX = 64 };

/* The type of config_key.parse. */
#define KEY_PARSER(name) \
    static int name(const struct config_key *key __rte_unused, const char *text, void *field)

KEY_PARSER(parse_range)
{
    return scan_decimal(&text, key->min, key->max, field) < 0 || *text ? -EINVAL : 0;
}

KEY_PARSER(parse_word)
{
    for (unsigned i = 0; i < RTE_DIM(key->words); i++) {
        if (key->words[i] && strcasecmp(text, key->words[i]) == 0) {
            *(unsigned *)field = i;
            return 0;
        }
    }
    return -EINVAL;
}

KEY_PARSER(parse_text)
{
    return strlen(text) >= key->min && memccpy(field, text, '\0', key->size) ? 0 : -EINVAL;
}

KEY_PARSER(parse_device)
{
    return is_pci_variable(text) && !pci_variable_is_well_formed(text)
               ? -EINVAL
               : parse_text(key, text, field);
}

KEY_PARSER(parse_name)
{
    for (const char *c = text; *c; c++)
        if (!runtime_name_allows(*c))
            return -EINVAL;
    return text[0] == '.' ? -EINVAL : parse_text(key, text, field);
}

KEY_PARSER(parse_max_rate)
{
    return parse_rate(text, field);
}

/* Six groups of two digits, or three of four, between colons or dashes. */
KEY_PARSER(parse_mac)
{
    static const char hex_digits[] = "0123456789abcdefABCDEF";
    struct mac_address *mac = field;
    size_t group = strspn(text, hex_digits) > 2 ? 4 : 2;
    uint64_t value = 0;

    for (size_t left = 2 * sizeof(*mac) / group; left > 0; left--, text++) {
        size_t digits = strspn(text, hex_digits);

        if (digits == 0 || digits > group)
            return -EINVAL;
        value = value << 4 * group | strtoul(text, NULL, 16);
        text += digits;
        if (left == 1 ? *text != '\0' : *text != ':' && *text != '-')
            return -EINVAL;
    }
    for (size_t i = sizeof(*mac); i-- > 0; value >>= 8)
        mac->bytes[i] = (uint8_t)value;
    return mac_is_station(mac) ? 0 : -EINVAL;
}

/* The EAL's -l syntax: "2", "0,3" or "4-7". */
KEY_PARSER(parse_cores)
{
    do {
        uint32_t first;

        if (scan_decimal(&text, 0, CPU_SETSIZE - 1, &first) < 0)
            return -EINVAL;

        uint32_t last = first;

        if (scan_skip(&text, "-") && scan_decimal(&text, first, CPU_SETSIZE - 1, &last) < 0)
            return -EINVAL;
        for (unsigned core = first; core <= last; core++)
            CPU_SET(core, (cpu_set_t *)field);
    } while (scan_skip(&text, ","));
    return *text ? -EINVAL : 0;
}

static bool is_host_of(enum ip_family family, const struct ip_address *address)
{
    return ip_family_of(address) == family && ip_is_host(address);
}

KEY_PARSER(parse_addresses)
{
    struct address_list *list = field;

    do {
        struct ip_prefix prefix;

        if (list->count == MAX_FAMILY_ADDRESSES ||
            scan_prefix(&text, 0, USUAL_IPV6_PREFIX, &prefix) < 0 ||
            !is_host_of(key->family, &prefix.address) ||
            prefix_is_broadcast(&prefix, &prefix.address))
            return -EINVAL;
        list->entries[list->count++] = prefix;
    } while (scan_skip(&text, ","));
    return *text ? -EINVAL : 0;
}

KEY_PARSER(parse_gateway)
{
    return scan_address(&text, field) < 0 || *text || !is_host_of(key->family, field) ? -EINVAL : 0;
}

/* "ADDRESS:PORT", with an IPv6 address in brackets. */
KEY_PARSER(parse_http)
{
    struct http_address *http = field;
    bool is_ipv6 = scan_skip(&text, "[");
    char host[INET6_ADDRSTRLEN];
    const char *rest = host;
    size_t length = strcspn(text, is_ipv6 ? "]" : ":");

    snprintf(host, sizeof(host), "%.*s", (int)length, text);
    text += length;
    if (length >= sizeof(host) || scan_address(&rest, &http->address) < 0 || *rest ||
        ip_is_v4(&http->address) == is_ipv6 || ip_is_multicast(&http->address) ||
        !scan_skip(&text, is_ipv6 ? "]:" : ":"))
        return -EINVAL;
    return parse_range(key, text, &http->port);
}

/* Each is "PREFIX" or "PREFIX via GATEWAY". */
KEY_PARSER(parse_routes)
{
    struct port_settings *port = container_of(field, struct port_settings, routes);

    do {
        struct route_entry route = {0};

        if (port->route_count == MAX_STATIC_ROUTES ||
            scan_prefix(&text, 32, 128, &route.prefix) < 0)
            return -EINVAL;
        if (scan_skip(&text, "via ") &&
            (scan_address(&text, &route.gateway) < 0 ||
             !is_host_of(ip_family_of(&route.prefix.address), &route.gateway)))
            return -EINVAL;
        port->routes[port->route_count++] = route;
    } while (scan_skip(&text, ","));
    return *text ? -EINVAL : 0;
}

KEY_PARSER(parse_vni)
{
    struct overlay_settings *overlay = field;

    overlay->has_vni = true;
    return parse_range(key, text, &overlay->vni);
}

KEY_PARSER(parse_remotes)
{
    struct overlay_settings *overlay = field;

    do {
        struct ip_address address;

        if (overlay->remote_count == MAX_REMOTES || scan_address(&text, &address) < 0 ||
            !ip_is_host(&address))
            return -EINVAL;
        overlay->remotes[overlay->remote_count++] = address;
    } while (scan_skip(&text, ","));
    return *text ? -EINVAL : 0;
}

/* Paths with commas between. The list stays sorted by kind. */
KEY_PARSER(parse_policy_paths)
{
    struct policy_paths *paths = field;
    unsigned place = 0;

    while (place < paths->count && paths->entries[place].kind <= key->kind)
        place++;
    do {
        const char *start = text + strspn(text, " ");
        size_t length = strcspn(start, ",");

        text = start + length;
        while (length > 0 && start[length - 1] == ' ')
            length--;
        if (length == 0 || length >= POLICY_PATH_SIZE || paths->count == MAX_POLICY_FILES)
            return -EINVAL;

        struct policy_path *entry = &paths->entries[place];

        memmove(entry + 1, entry, (paths->count++ - place++) * sizeof(*entry));
        *entry = (struct policy_path){.kind = key->kind};
        memcpy(entry->path, start, length);
    } while (*text++ == ',');
    return 0;
}

#define PORT(member) \
    offsetof(struct port_settings, member), RTE_SIZEOF_FIELD(struct port_settings, member)
#define GLOBAL(member) offsetof(struct config, member), RTE_SIZEOF_FIELD(struct config, member)
#define EXPECT_MAC "a unicast MAC address, such as 02:00:00:00:00:01"
#define EXPECT_UP_TO(count) ", or up to " #count " with commas between"
#define EXPECT_FILES "a file's path, or several with commas between; [policy] takes 64 in all"
#define EXPECT_CORES "core numbers, such as 2 or 0,3 or 4-7"

static const struct config_key keys[] = {
    {SECTION_PORT, "device", PORT(device), parse_device,
     "a PCI address, $PCIDEVICE_NAME, xdp:IFACE, packet:IFACE, memif:PATH or a DPDK device string, "
     "of at most 1023 bytes",
     .min = 1, .free_text = true},
    {SECTION_INTERFACE, "ip_addr", PORT(addresses[FAMILY_IPV4]), parse_addresses,
     "a host's IPv4 address with an optional prefix length, such as 192.0.2.1/24" EXPECT_UP_TO(4),
     .family = FAMILY_IPV4},
    {SECTION_INTERFACE, "ip6_addr", PORT(addresses[FAMILY_IPV6]), parse_addresses,
     "a host's IPv6 address with an optional prefix length, such as 2001:db8::1/64" EXPECT_UP_TO(4),
     .family = FAMILY_IPV6},
    {SECTION_INTERFACE, "gateway", PORT(gateways[FAMILY_IPV4]), parse_gateway,
     "a host's IPv4 address, such as 192.0.2.254", .family = FAMILY_IPV4},
    {SECTION_INTERFACE, "gateway6", PORT(gateways[FAMILY_IPV6]), parse_gateway,
     "a host's IPv6 address, such as fe80::1", .family = FAMILY_IPV6},
    {SECTION_INTERFACE, "route", PORT(routes), parse_routes,
     .expected = "a prefix and perhaps its gateway, such as 10.0.0.0/8 via 192.0.2.254 (the "
                 "default route has "
                 "the key gateway)" EXPECT_UP_TO(16)},
    {SECTION_PORT, "vlan", PORT(vlan), parse_range, "a number from 1 to 4094", .min = 1,
     .max = VLAN_MAX_ID},
    {SECTION_PORT, "queues", PORT(queues), parse_range, "a number from 1 to 16", .min = 1,
     .max = MAX_ENGINES},
    {SECTION_PORT, "max_rate", PORT(max_rate), parse_max_rate, .expected = RATE_EXPECTED},
    {SECTION_PORT, "host_policy", PORT(host_policy), parse_word, "obey or bypass",
     .words = {[HOST_POLICY_OBEY] = "obey", [HOST_POLICY_BYPASS] = "bypass"}},
    {SECTION_PORT, "zero_copy", PORT(zero_copy), parse_word, "auto, on or off",
     .words = {[ZERO_COPY_AUTO] = "auto", [ZERO_COPY_ON] = "on", [ZERO_COPY_OFF] = "off"}},
    {SECTION_INTERFACE, "mtu", PORT(mtu), parse_range, "a number from 576 to 9216", .min = MIN_MTU,
     .max = MAX_MTU},
    {SECTION_INTERFACE, "mac_addr", PORT(mac), parse_mac, .expected = EXPECT_MAC},
    {SECTION_VXLAN, "vni", PORT(overlay), parse_vni, "a number from 0 to 16777215",
     .max = VXLAN_MAX_VNI},
    {SECTION_VXLAN, "remote", PORT(overlay), parse_remotes,
     .expected = "the address of the tunnel's other end, such as 192.0.2.2" EXPECT_UP_TO(8)},
    {SECTION_VXLAN, "udp_port", PORT(overlay.udp_port), parse_range, "a number from 1 to 65535",
     .min = 1, .max = UINT16_MAX},
    {SECTION_PORT_DST, "mac_addr", PORT(next_hop_mac), parse_mac, .expected = EXPECT_MAC},
    {SECTION_DPDK, "lcores_primary", GLOBAL(primary_cores), parse_cores, .expected = EXPECT_CORES},
    {SECTION_DPDK, "lcores_secondary", GLOBAL(secondary_cores), parse_cores,
     .expected = EXPECT_CORES},
    {SECTION_DPDK, "n_mem_channels", GLOBAL(memory_channels), parse_range, "a number from 1 to 32",
     .min = 1, .max = MAX_MEMORY_CHANNELS},
    {SECTION_DPDK, "name", GLOBAL(name), parse_name,
     "1 to 32 letters, digits, '-', '_' or '.', not starting with '.'", .min = 1},
    {SECTION_DPDK, "group", GLOBAL(group), parse_text, "a group's name or number", .min = 1},
    {SECTION_DPDK, "same_host", GLOBAL(same_host), parse_text,
     "a folder's path, of at most 1023 bytes", .min = 1, .free_text = true},
    {SECTION_DPDK, "http", GLOBAL(http), parse_http,
     "an address and a port, such as 127.0.0.1:9473, 0.0.0.0:9473 or [::]:9473", .min = 1,
     .max = UINT16_MAX},
    {SECTION_DPDK, "hugepages", GLOBAL(hugepages), parse_word, "auto, on or off",
     .words = {[HUGEPAGES_AUTO] = "auto", [HUGEPAGES_ON] = "on", [HUGEPAGES_OFF] = "off"}},
    {SECTION_DPDK, "eal_args", GLOBAL(eal_args), parse_text, "at most 4095 bytes",
     .free_text = true},
    {SECTION_POLLER, "mode", GLOBAL(mode), parse_word, "auto, process or thread",
     .words = {[MODE_AUTO] = "auto", [MODE_PROCESS] = "process", [MODE_THREAD] = "thread"}},
    {SECTION_POLLER, "spin_us", GLOBAL(spin_us), parse_range,
     "a number of microseconds from 0 to 1000000", .max = MAX_SPIN_US},
    {SECTION_POLICY, "slices", GLOBAL(policy), parse_policy_paths, EXPECT_FILES,
     .kind = POLICY_SLICES, .free_text = true},
    {SECTION_POLICY, "intents", GLOBAL(policy), parse_policy_paths, EXPECT_FILES,
     .kind = POLICY_INTENTS, .free_text = true},
    {SECTION_POLICY, "rules", GLOBAL(policy), parse_policy_paths, EXPECT_FILES,
     .kind = POLICY_RULES, .free_text = true},
};

_Static_assert(RTE_DIM(keys) * MAX_INTERFACES <= MAX_ENTRIES, "every key's origin can be recorded");

const struct config_key *config_key_find(enum section_kind section, const char *name)
{
    for (size_t i = 0; i < RTE_DIM(keys); i++)
        if ((keys[i].section & section) && strcmp(keys[i].name, name) == 0)
            return &keys[i];
    return NULL;
}

const struct config_key *config_key_named(const char *name)
{
    return name ? config_key_find(~0U, name) : NULL;
}

int config_key_parse(const struct config_key *key, const char *text, struct config *config,
                     unsigned port)
{
    void *settings = key->section >= SECTION_DPDK ? (void *)config : &config->ports[port];

    return key->parse(key, text, (char *)settings + key->offset);
}

void config_keys_list(enum section_kind section, char *text, size_t size)
{
    size_t used = 0;

    for (size_t i = 0; i < RTE_DIM(keys) && used < size; i++)
        if (keys[i].section & section)
            used +=
                (size_t)snprintf(text + used, size - used, "%s%s", used ? ", " : "", keys[i].name);
}
