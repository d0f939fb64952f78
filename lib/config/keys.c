/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/config/keys.h"

#include <rte_ether.h>
#include <stdlib.h>

enum { MAX_MEMORY_CHANNELS = 32, MAX_SPIN_US = 1000000 };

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

/* Reads a host's address, and moves `*text` past it and any spaces. */
static bool take_host(const char **text, struct ip_address *address)
{
    char dotted[INET_ADDRSTRLEN];
    size_t length = strspn(*text, "0123456789.");
    struct in_addr v4;

    if (length >= sizeof(dotted))
        return false;
    *(char *)mempcpy(dotted, *text, length) = '\0';
    *text = skip_spaces(*text + length);
    if (inet_pton(AF_INET, dotted, &v4) != 1)
        return false;
    *address = ip_from_v4(v4.s_addr);
    return ip_is_host(address);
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

KEY_PARSER(set_address)
{
    unsigned length = 0;

    if (!take_host(&value, &port->address.address) ||
        (*value && (*value != '/' || !parse_number(value + 1, 0, 32, &length))))
        return false;
    port->address.length = (uint8_t)length;
    return !prefix_is_broadcast(&port->address, &port->address.address);
}

KEY_PARSER(set_gateway)
{
    return take_host(&value, &port->gateway) && *value == '\0';
}

KEY_PARSER(set_mtu)
{
    return parse_number(value, MIN_MTU, MAX_MTU, &port->mtu);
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
#define EXPECT_CORES "core numbers, such as 2 or 0,3 or 4-7"

static const struct config_key keys[] = {
    {SECTION_PORT, true, "device", set_device,
     "a PCI address, xdp:IFACE, packet:IFACE, memif:PATH or a DPDK device string, of at most 1023 "
     "bytes"},
    {SECTION_PORT, false, "ip_addr", set_address,
     "a host's IPv4 address with an optional prefix length, such as 192.0.2.1/24"},
    {SECTION_PORT, false, "gateway", set_gateway, "a host's IPv4 address, such as 192.0.2.254"},
    {SECTION_PORT, false, "mtu", set_mtu, "a number from 576 to 9216"},
    {SECTION_PORT, false, "mac_addr", set_mac, EXPECT_MAC},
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

_Static_assert(RTE_DIM(keys) * MAX_PORTS <= MAX_ENTRIES, "every key's origin can be recorded");

const struct config_key *config_key_find(enum section_kind section, const char *name)
{
    for (size_t i = 0; i < RTE_DIM(keys); i++)
        if (keys[i].section == section && strcmp(keys[i].name, name) == 0)
            return &keys[i];
    return NULL;
}

void config_keys_list(enum section_kind section, char *text, size_t size)
{
    size_t used = 0;

    for (size_t i = 0; i < RTE_DIM(keys) && used < size; i++)
        if (keys[i].section == section)
            used +=
                (size_t)snprintf(text + used, size - used, "%s%s", used ? ", " : "", keys[i].name);
}
