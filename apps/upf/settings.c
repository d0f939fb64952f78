/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/settings.h"

#include "apps/common/cli.h"
#include "apps/common/user_plane.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <udpdk/udpdk.h>

enum { DEFAULT_SESSIONS = 1 << 17, MOST_SESSIONS = 1 << 24 };

static const char *read_address(const char *value, in_addr_t *address)
{
    return inet_pton(AF_INET, value, address) == 1 && *address != INADDR_ANY
               ? NULL
               : "write one of the interfaces' IPv4 addresses without a length, such as 192.0.2.1";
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
    const char *remedy =
        "write the UEs' prefix, such as 10.60.0.0/14, or up to 4 with commas between";

    for (const char *word; (word = strsep(&value, ", ")) != NULL;) {
        if (!word[0])
            continue;
        if (settings->pool_count == MAX_POOLS || !strchr(word, '/') ||
            !prefix_read(word, &settings->pools[settings->pool_count++]))
            return remedy;
    }
    return settings->pool_count > 0 ? NULL : remedy;
}

static const char *read_key(const char *key, char *value, struct settings *settings)
{
    if (strcmp(key, "n4_addr") == 0)
        return read_address(value, &settings->n4);
    if (strcmp(key, "n3_addr") == 0)
        return read_address(value, &settings->n3);
    if (strcmp(key, "ue_pool") == 0)
        return read_pools(value, settings);
    if (strcmp(key, "n6") == 0)
        return value[0] && memccpy(settings->n6, value, '\0', sizeof(settings->n6))
                   ? NULL
                   : "write an interface's section, such as port1";
    if (strcmp(key, "max_sessions") == 0)
        return read_number(value, MOST_SESSIONS, &settings->max_sessions,
                           "write a number from 1 to 16777216");
    if (strcmp(key, "workers") == 0)
        return read_number(value, MAX_WORKERS, &settings->workers, "write a number from 1 to 64");
    return "unknown key; [app] takes n4_addr, n3_addr, n6, ue_pool, max_sessions, workers";
}

/* No value here has a letter whose case counts, or a '#'. */
static const char *on_setting(const char *key, const char *value, void *settings)
{
    char plain[256] = "";
    size_t length = strcspn(value, "#");

    if (length >= sizeof(plain))
        return "this is too long";
    for (size_t i = 0; i < length; i++)
        plain[i] = (char)tolower((unsigned char)value[i]);
    return read_key(key, plain, settings);
}

static unsigned count_cores(void)
{
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : MAX_WORKERS;

    return count < MAX_WORKERS ? (unsigned)count : MAX_WORKERS;
}

/* False after complaining. */
static bool place_address(const char *path, const char *key, in_addr_t address, const char *n6,
                          unsigned *barred)
{
    *barred = n6[0] && source_for(address, n6) != address ? udpdk_if_nametoindex(n6) : UINT_MAX;
    if (source_for(address, NULL) == address)
        return true;
    complain("%s: %s = %s: no interface of the configuration has that address", path, key,
             inet_ntoa((struct in_addr){address}));
    return false;
}

bool settings_start(const char *path, struct settings *settings)
{
    path = path ? path : getenv("UDPDK_CONFIG");
    *settings = (struct settings){.max_sessions = DEFAULT_SESSIONS};
    if (udpdk_read_settings(path, on_setting, settings) < 0)
        return false;
    if (!settings->n4 || !settings->pool_count) {
        complain("%s: [app] needs %s", path,
                 settings->n4 ? "ue_pool: the UEs' prefix, such as 10.60.0.0/14"
                              : "n4_addr: the interface's address that PFCP comes to");
        return false;
    }
    if (udpdk_init_file(path) < 0)
        return false;
    if (settings->n6[0] && !udpdk_if_nametoindex(settings->n6)) {
        complain("%s: n6 = %s: there is no such interface; name a section, such as port1", path,
                 settings->n6);
        return false;
    }
    settings->n3 = settings->n3 ? settings->n3 : settings->n4;
    /* Counted after the start, since lcores_primary may have pinned this thread. */
    settings->workers = settings->workers ? settings->workers : count_cores();
    return place_address(path, "n4_addr", settings->n4, settings->n6, &settings->barred_from_n4) &&
           place_address(path, "n3_addr", settings->n3, settings->n6, &settings->barred_from_n3);
}
