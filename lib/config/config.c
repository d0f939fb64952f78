/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/config/config.h"

#include "lib/base/scan.h"
#include "lib/config/ini_file.h"
#include "lib/config/keys.h"
#include "poller/base/spin.h"

#include <stdlib.h>
#include <unistd.h>

_Static_assert(MAX_PORT_SECTIONS <= 10 && MAX_OVERLAYS <= 10, "a section's number is one digit");

const char *config_section_name(unsigned section, char name[IF_NAMESIZE])
{
    snprintf(name, IF_NAMESIZE, "%s%u", section < FIRST_OVERLAY ? "port" : "vxlan",
             section % FIRST_OVERLAY);
    return name;
}

static bool parse_section(const char *name, enum section_kind *kind, unsigned *port)
{
    for (*port = 0; *port < MAX_INTERFACES; ++*port) {
        char known[IF_NAMESIZE];
        size_t length = strlen(config_section_name(*port, known));

        if (strncmp(name, known, length) != 0)
            continue;
        *kind = *port >= FIRST_OVERLAY ? SECTION_VXLAN
                : name[length]         ? SECTION_PORT_DST
                                       : SECTION_PORT;
        return strcmp(name + length, *kind == SECTION_PORT_DST ? "_dst" : "") == 0;
    }
    *port = 0;
    *kind = strcmp(name, "dpdk") == 0 ? SECTION_DPDK : SECTION_POLLER;
    return *kind == SECTION_DPDK || strcmp(name, "poller") == 0;
}

static const struct config_origin *find_origin(const struct config *config,
                                               const struct config_key *key, unsigned port)
{
    for (unsigned i = 0; i < config->origin_count; i++)
        if (config->origins[i].key == key && config->origins[i].port == port)
            return &config->origins[i];
    return NULL;
}

static int set_key(struct config *config, const struct config_key *key, unsigned port,
                   const struct ini_entry *entry, struct problem *problem)
{
    const struct config_origin *earlier = find_origin(config, key, port);
    size_t length = strcspn(entry->value, key->free_text ? "" : "#;");
    const char *comment = entry->value + length;

    /* "A; B" is more likely a list than A with a comment. */
    if (scan_skip(&comment, ";") && scan_address(&comment, &(struct ip_address){0}) == 0)
        return PROBLEM(problem, EINVAL, NULL,
                       ENTRY_FORMAT "put commas between addresses, and '#' before a comment",
                       entry->key, entry->value);
    if (earlier) {
        if (strlen(earlier->value) == length && strncmp(earlier->value, entry->value, length) == 0)
            return 0;
        return PROBLEM(problem, EINVAL, NULL, ENTRY_FORMAT "line %u sets it too; keep one of them",
                       entry->key, entry->value, earlier->line);
    }

    char *value = strndup(entry->value, length);

    if (!value)
        return PROBLEM(problem, ENOMEM, NULL, "out of memory");
    config->origins[config->origin_count++] = (struct config_origin){key, port, entry->line, value};
    if (config_key_parse(key, value, config, port) == 0)
        return 0;
    return PROBLEM(problem, EINVAL, NULL, ENTRY_FORMAT "write %s", entry->key, entry->value,
                   key->expected);
}

static int visit_entry(void *context, const struct ini_entry *entry, struct problem *problem)
{
    struct config *config = context;
    enum section_kind section;
    unsigned port;
    char known[128] = "";

    if (!entry->section[0])
        return PROBLEM(problem, EINVAL, NULL, ENTRY_FORMAT "put a section such as [port0] above it",
                       entry->key, entry->value);
    if (strcmp(entry->section, APP_SECTION) == 0)
        return 0;
    if (!parse_section(entry->section, &section, &port))
        return PROBLEM(problem, EINVAL, NULL,
                       ENTRY_FORMAT "unknown section [%s]; use [port0] to [port%d], [portN_dst], "
                                    "[vxlan0] to [vxlan%d], [dpdk], [poller] or [app]",
                       entry->key, entry->value, entry->section, MAX_PORT_SECTIONS - 1,
                       MAX_OVERLAYS - 1);

    const struct config_key *key = config_key_find(section, entry->key);

    if (!key) {
        config_keys_list(section, known, sizeof(known));
        return PROBLEM(problem, EINVAL, NULL, ENTRY_FORMAT "unknown key; [%s] takes %s", entry->key,
                       entry->value, entry->section, known);
    }
    if (section == SECTION_VXLAN)
        config->overlay_count = RTE_MAX(config->overlay_count, port - FIRST_OVERLAY + 1);
    else
        config->section_count = RTE_MAX(config->section_count, port + 1);
    return set_key(config, key, port, entry, problem);
}

const char *config_path(const char *given)
{
    const char *path = given ? given : secure_getenv("UDPDK_CONFIG");

    if (path && path[0])
        return path;
    log_error("no configuration file; pass -c FILE, or set UDPDK_CONFIG");
    return NULL;
}

bool config_is_shorthand(const char *path)
{
    return (driver_for(path)->can_share || strcmp(path, "loopback:") == 0) &&
           access(path, F_OK) != 0;
}

int config_load(struct config *config, const char *path)
{
    struct problem problem = {0};
    int result;

    *config = (struct config){.path = strdup(path), .section_count = 1, .spin_us = DEFAULT_SPIN_US};
    if (!config->path) {
        log_error("%s: out of memory", path);
        return -ENOMEM;
    }
    config->is_shorthand = config_is_shorthand(path);
    if (config->is_shorthand) {
        config->section_count = driver_for(path)->can_share;
        snprintf(config->ports[0].device, sizeof(config->ports[0].device), "%s", path);
    } else if ((result = ini_file_read(path, visit_entry, config)) < 0) {
        return result;
    }
    result = config_check_ports(config, &problem);
    if (result < 0)
        config_report(config, &problem);
    return result;
}

void config_release(struct config *config)
{
    for (unsigned i = 0; i < config->origin_count; i++)
        free(config->origins[i].value);
    free(config->path);
    *config = (struct config){0};
}

static const struct config_key *blamed_key(const struct problem *problem)
{
    const struct config_key *key = NULL;

    for (unsigned kind = 1; problem->key && !key && kind <= SECTION_POLLER; kind <<= 1)
        key = config_key_find(kind, problem->key);
    return key;
}

void config_report(const struct config *config, const struct problem *problem)
{
    const struct config_key *key = blamed_key(problem);
    bool of_port = key && (key->section & SECTION_INTERFACE);
    char section[IF_NAMESIZE];
    const struct config_origin *origin = find_origin(config, key, of_port ? problem->port : 0);

    if (origin)
        log_error("%s:%u: " ENTRY_FORMAT "%s", config->path, origin->line, origin->key->name,
                  origin->value, problem->text);
    else if (of_port && !config->is_shorthand)
        log_error("%s: [%s] has no %s: %s", config->path,
                  config_section_name(problem->port, section), key->name, problem->text);
    else
        log_error("%s: %s", config->path, problem->text);
}
