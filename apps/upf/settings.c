/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/settings.h"

#include "apps/common/cli.h"

#include <ctype.h>
#include <sched.h>
#include <stdlib.h>
#include <udpdk/udpdk.h>

enum { DEFAULT_SESSIONS = 1 << 17, MOST_SESSIONS = 1 << 24 };

enum { DEFAULT_HEARTBEAT_S = 10, DEFAULT_ECHO_S = 60, MOST_SECONDS = 3600 };

/* The next of a list with commas or spaces between, or NULL. */
static char *next_item(char **list)
{
    char *word;

    while ((word = strsep(list, ", \t")) != NULL && !word[0])
        continue;
    return word;
}

/* Up to `most`, and one of each family. */
static const char *read_addresses(char *value, unsigned most, struct ip_addr addresses[FAMILIES])
{
    unsigned count = 0;
    bool is_right = true;

    for (const char *word; is_right && (word = next_item(&value)) != NULL; count++) {
        struct prefix read = {0};

        is_right = !strchr(word, '/') && prefix_read(word, &read);

        struct ip_addr address = ip_addr_make(read.family, read.bytes);

        is_right &= ip_addr_is_one_other_host(address) || ip_addr_is_loopback(address);
        is_right &= !ip_addr_is_set(addresses[ip_addr_is_v6(address)]);
        addresses[ip_addr_is_v6(address)] = address;
    }
    if (is_right && count > 0 && count <= most)
        return NULL;
    return most == 1
               ? "write one of the interfaces' addresses without a length, such as 192.0.2.1"
               : "write an address without a length, such as 192.0.2.1, or one of each family";
}

static const char *read_n4(char *value, struct settings *settings)
{
    struct ip_addr either[FAMILIES] = {0};
    const char *remedy = read_addresses(value, 1, either);

    settings->n4 = either[!ip_addr_is_set(either[0])];
    return remedy;
}

static const char *read_number(const char *value, unsigned max, unsigned *number,
                               const char *remedy)
{
    uint64_t read;
    int result = number_read(value, 1, max, &read);

    *number = (unsigned)read;
    return result < 0 ? remedy : NULL;
}

static const char *read_pools(char *value, struct settings *settings)
{
    const char *remedy = "write the UEs' prefix, such as 10.60.0.0/14 or 10.60.0.0/14@internet, or "
                         "up to 8 with commas between";

    for (char *instance; (instance = next_item(&value)) != NULL;) {
        struct pool *pool = &settings->pools[settings->pool_count];
        const char *word = strsep(&instance, "@");

        if (settings->pool_count++ == MAX_POOLS || !strchr(word, '/') ||
            !prefix_read(word, &pool->prefix) ||
            (instance && (!instance[0] || !memccpy(pool->instance, instance, '\0', INSTANCE_SIZE))))
            return remedy;
    }
    return settings->pool_count > 0 ? NULL : remedy;
}

static const char *read_peers(char *value, struct settings *settings)
{
    const char *remedy =
        "write the addresses or prefixes of SMFs and gNBs, up to 32 with commas between";

    for (const char *word; (word = next_item(&value)) != NULL;)
        if (settings->peer_count == MAX_PEERS ||
            !prefix_read(word, &settings->peers[settings->peer_count++]))
            return remedy;
    return settings->peer_count > 0 ? NULL : remedy;
}

/* A kernel interface's name keeps its case. */
static const char *read_n6(const char *value, const char *as_typed, struct settings *settings)
{
    const size_t skipped = strlen("tun:");
    size_t length = strlen(value);

    if (strcmp(value, "tun") == 0)
        strcpy(settings->tun, DEFAULT_TUN);
    else if (strncmp(value, "tun:", skipped) == 0 && length > skipped &&
             length < skipped + IF_NAMESIZE)
        memcpy(settings->tun, as_typed + skipped, length - skipped);
    else if (length == 0 || strchr(value, ':') || !memccpy(settings->n6, value, '\0', IF_NAMESIZE))
        return "write an interface's section, such as port1, or tun, or tun:NAME";
    return NULL;
}

static const char *read_key(const char *key, char *value, const char *as_typed,
                            struct settings *settings)
{
    const char *seconds = "write seconds, from 1 to 3600";

    if (strcmp(key, "n4_addr") == 0)
        return read_n4(value, settings);
    if (strcmp(key, "n3_addr") == 0)
        return read_addresses(value, FAMILIES, settings->n3);
    if (strcmp(key, "advertise") == 0)
        return read_addresses(value, FAMILIES, settings->advertise);
    if (strcmp(key, "ue_pool") == 0)
        return read_pools(value, settings);
    if (strcmp(key, "peers") == 0)
        return read_peers(value, settings);
    if (strcmp(key, "n6") == 0)
        return read_n6(value, as_typed, settings);
    if (strcmp(key, "max_sessions") == 0)
        return read_number(value, MOST_SESSIONS, &settings->max_sessions,
                           "write a number from 1 to 16777216");
    if (strcmp(key, "workers") == 0)
        return read_number(value, MAX_WORKERS, &settings->workers, "write a number from 1 to 64");
    if (strcmp(key, "heartbeat") == 0)
        return read_number(value, MOST_SECONDS, &settings->heartbeat_s, seconds);
    if (strcmp(key, "echo") == 0)
        return read_number(value, MOST_SECONDS, &settings->echo_s, seconds);
    return "unknown key; [app] takes n4_addr, n3_addr, advertise, n6, ue_pool, peers, "
           "max_sessions, workers, heartbeat, echo";
}

/* No value here has a '#'. */
static const char *on_setting(const char *key, const char *value, void *settings)
{
    char plain[2048] = "";
    size_t length = strcspn(value, "#");

    while (length > 0 && isspace((unsigned char)value[length - 1]))
        length--;
    if (length >= sizeof(plain))
        return "this is too long";
    for (size_t i = 0; i < length; i++)
        plain[i] = (char)tolower((unsigned char)value[i]);
    return read_key(key, plain, value, settings);
}

static unsigned count_cores(void)
{
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : MAX_WORKERS;

    return count < MAX_WORKERS ? (unsigned)count : MAX_WORKERS;
}

bool settings_start(const char *path, struct settings *settings)
{
    path = path ? path : getenv("UDPDK_CONFIG");
    *settings = (struct settings){.max_sessions = DEFAULT_SESSIONS,
                                  .heartbeat_s = DEFAULT_HEARTBEAT_S,
                                  .echo_s = DEFAULT_ECHO_S};
    if (udpdk_read_settings(path, on_setting, settings) < 0)
        return false;
    if (!ip_addr_is_set(settings->n4) || !settings->pool_count) {
        complain("%s: [app] needs %s", path,
                 ip_addr_is_set(settings->n4)
                     ? "ue_pool: the UEs' prefix, such as 10.60.0.0/14"
                     : "n4_addr: the interface's address that PFCP comes to");
        return false;
    }
    if (udpdk_init_file(path) < 0)
        return false;
    if (!ip_addr_is_set(settings->n3[0]) && !ip_addr_is_set(settings->n3[1]))
        settings->n3[ip_addr_is_v6(settings->n4)] = settings->n4;
    /* Counted after the start, since lcores_primary may have pinned this thread. */
    settings->workers = settings->workers ? settings->workers : count_cores();
    return topology_learn(path, settings);
}
