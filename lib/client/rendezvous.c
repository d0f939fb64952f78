/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/client/rendezvous.h"

#include "poller/base/clock.h"

#include <inttypes.h>
#include <pthread.h>
#include <rte_jhash.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

enum { MAX_PATH_SIZE = RTE_SIZEOF_FIELD(struct sockaddr_un, sun_path) };

static struct run_id run_id;

struct unix_address rendezvous_in_folder(const char *folder)
{
    struct unix_address address = {0};
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/members", folder);
    unix_address_set(&address, path, false);
    return address;
}

unsigned rendezvous_addresses(const struct config *config, struct unix_address addresses[MAX_PORTS])
{
    char name[MAX_PATH_SIZE];
    unsigned count = 0;

    for (unsigned i = 0, port = 0; i < config->section_count; i++) {
        if (config->ports[i].port != port)
            continue;
        port++;
        snprintf(name, sizeof(name), "udpdk/%.32s", config->ports[i].device);
        if (device_can_share(config->ports[i].device))
            unix_address_set(&addresses[count++], name, true);
    }
    if (count > 0)
        return count;
    /* Anybody can list abstract names, so this shows only a part of the secret. */
    if (config->section_count == 0)
        snprintf(name, sizeof(name), "udpdk/run-%" PRIx64, rendezvous_run_id().words[0] >> 16);
    else
        snprintf(name, sizeof(name), "udpdk/ports-%08" PRIx32, ports_digest(config));
    unix_address_set(addresses, name, true);
    return 1;
}

static void choose_run_id(void)
{
    const char *given = secure_getenv(RUN_ID_VARIABLE);
    uint64_t *words = run_id.words;

    if (given && strlen(given) == 32 && strspn(given, "0123456789abcdefABCDEF") == 32) {
        for (unsigned i = 0; i < 2; i++) {
            char half[17] = "";

            words[i] = strtoull(memcpy(half, given + (size_t)16 * i, 16), NULL, 16);
        }
    } else if (getrandom(&run_id, sizeof(run_id), GRND_INSECURE) != sizeof(run_id)) {
        run_id = (struct run_id){{clock_monotonic_ns() << 16, clock_now() ^ (uintptr_t)&given}};
    }
}

struct run_id rendezvous_run_id(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, choose_run_id);
    return run_id;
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
        unsigned section = config_section_of(config, i);
        const struct port_settings *port = &config->ports[section];
        const char *device = config_device_as_written(config, section);

        digest += port->vlan;
        for (const char *letter = device; *letter; letter++) /* rte_jhash() reads past the end */
            digest = rte_jhash_1word((uint8_t)*letter, digest);
        for (enum ip_family family = 0; family < FAMILY_COUNT; family++)
            digest = add_addresses(digest, &port->addresses[family]);
    }
    return digest;
}

bool bypasses_host_policy(const struct config *config)
{
    const char *setting = secure_getenv("UDPDK_HOST_POLICY");
    bool bypasses = setting && strcasecmp(setting, "bypass") == 0;

    for (unsigned i = 0; i < config->section_count; i++)
        bypasses |= config->ports[i].host_policy == HOST_POLICY_BYPASS;
    return bypasses;
}
