/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/client/protocol.h"

#include <rte_jhash.h>

struct unix_address owner_address(const struct runtime *runtime)
{
    struct unix_address address;
    char path[sizeof(address.name.sun_path)];

    snprintf(path, sizeof(path), "%s/members", runtime->folder);
    unix_address_set(&address, path, false);
    return address;
}

static uint32_t add_addresses(uint32_t digest, const struct address_list *list)
{
    for (unsigned i = 0; i < list->count; i++)
        digest = (uint32_t)ip_hash(&list->entries[i].address, digest + list->entries[i].length);
    return digest;
}

uint32_t ports_digest(const struct config *config)
{
    uint32_t digest = 0;

    for (unsigned i = 0; i < config_interface_count(config); i++) {
        const struct port_settings *port = &config->ports[config_section_of(config, i)];

        digest = rte_jhash(port->device, (uint32_t)strlen(port->device), digest + port->vlan);
        for (enum ip_family family = 0; family < FAMILY_COUNT; family++)
            digest = add_addresses(digest, &port->addresses[family]);
    }
    return digest;
}
