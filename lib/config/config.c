/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/config/config.h"

#include "lib/base/scan.h"
#include "lib/config/ini_file.h"
#include "lib/config/keys.h"
#include "lib/config/pci_variable.h"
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
    *kind = strcmp(name, "dpdk") == 0     ? SECTION_DPDK
            : strcmp(name, "policy") == 0 ? SECTION_POLICY
                                          : SECTION_POLLER;
    return *kind != SECTION_POLLER || strcmp(name, "poller") == 0;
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
                                    "[vxlan0] to [vxlan%d], [dpdk], [poller], [policy] or [app]",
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

static const char *same_host_setting(void)
{
    const char *folder = secure_getenv("UDPDK_SAME_HOST");

    return folder && folder[0] ? folder : NULL;
}

const char *config_path(const char *given)
{
    const char *path = given ? given : secure_getenv("UDPDK_CONFIG");

    if (path && path[0])
        return path;
    if (!given && same_host_setting())
        return "same-host:";
    log_error("no configuration file; pass -c FILE, or set UDPDK_CONFIG");
    return NULL;
}

bool config_is_shorthand(const char *path)
{
    return (device_can_share(path) || strcmp(path, "loopback:") == 0 ||
            strcmp(path, "same-host:") == 0) &&
           access(path, F_OK) != 0;
}

/* An interface's name may have a comma, but no colon. */
static int read_shorthand(struct config *config)
{
    config->section_count = 0;
    for (const char *next = config->path; next && device_can_share(config->path);) {
        const char *comma = strstr(next, ",xdp:");

        if (config->section_count == MAX_PORTS) {
            log_error("%s: an instance has at most %d devices", config->path, MAX_PORTS);
            return -EINVAL;
        }
        snprintf(config->ports[config->section_count++].device, DEVICE_TEXT_SIZE, "%.*s",
                 (int)(comma ? (size_t)(comma - next) : strlen(next)), next);
        next = comma ? comma + 1 : NULL;
    }
    return 0;
}

/* The variable comes before the file, in which a relative path starts at the file's folder. */
static int settle_same_host(struct config *config, struct problem *problem)
{
    const char *setting = same_host_setting();
    const char *slash = strrchr(config->path, '/');
    bool is_relative = !setting && slash && config->same_host[0] && config->same_host[0] != '/';
    bool has_port = config->is_shorthand && strcmp(config->path, "same-host:") != 0;
    char path[sizeof(config->same_host)];

    if (snprintf(path, sizeof(path), "%.*s%s", is_relative ? (int)(slash + 1 - config->path) : 0,
                 config->path, setting ? setting : config->same_host) >= (int)sizeof(path))
        return PROBLEM(problem, ENAMETOOLONG, NULL,
                       "the path of the peers' folder has over %zu bytes", sizeof(path) - 1);
    memcpy(config->same_host, path, sizeof(path));
    if (config->is_shorthand && !has_port && !path[0])
        return PROBLEM(problem, EINVAL, NULL, "set UDPDK_SAME_HOST to the peers' folder");
    for (unsigned i = 0; i < config->origin_count; i++)
        has_port |= config->origins[i].key->section < SECTION_DPDK;
    config->is_alone = path[0] && !has_port;
    if (config->is_alone)
        config->section_count = 0;
    return 0;
}

static void expand_variables(struct config *config)
{
    for (unsigned i = 0; i < config->section_count; i++) {
        char *device = config->ports[i].device;
        char expanded[DEVICE_TEXT_SIZE] = "";

        if (is_pci_variable(device) &&
            pci_variable_expand(device, expanded, &(struct problem){0}) == 0)
            memcpy(device, expanded, sizeof(expanded));
    }
}

int config_require_devices(const struct config *config, struct problem *problem)
{
    for (unsigned i = 0; i < config->section_count; i++) {
        const char *device = config->ports[i].device;

        if (is_pci_variable(device)) {
            problem->port = i;
            return pci_variable_expand(device, (char[DEVICE_TEXT_SIZE]){""}, problem);
        }
    }
    return 0;
}

const char *config_device_as_written(const struct config *config, unsigned section)
{
    const struct config_origin *origin = find_origin(config, config_key_named("device"), section);

    return origin ? origin->value : config->ports[section].device;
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
    result =
        config->is_shorthand ? read_shorthand(config) : ini_file_read(path, visit_entry, config);
    if (result < 0)
        return result;
    expand_variables(config);
    result = settle_same_host(config, &problem) ?: config_check_ports(config, &problem);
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

/* Moves the origins of [policy]'s keys to `taken`, and returns how many there were. */
static unsigned take_policy_origins(struct config *config,
                                    struct config_origin taken[POLICY_FILE_KINDS])
{
    unsigned count = 0;
    unsigned kept = 0;

    for (unsigned i = 0; i < config->origin_count; i++) {
        if (config->origins[i].key->section == SECTION_POLICY)
            taken[count++] = config->origins[i];
        else
            config->origins[kept++] = config->origins[i];
    }
    config->origin_count = kept;
    return count;
}

bool config_take_policy(struct config *config, struct config *fresh)
{
    struct config_origin moved[POLICY_FILE_KINDS];

    for (unsigned count = take_policy_origins(config, moved); count > 0;)
        free(moved[--count].value);

    unsigned count = take_policy_origins(fresh, moved);
    bool is_same = config->origin_count == fresh->origin_count;

    for (unsigned i = 0; i < fresh->origin_count; i++) {
        const struct config_origin *old =
            find_origin(config, fresh->origins[i].key, fresh->origins[i].port);

        is_same &= old && strcmp(old->value, fresh->origins[i].value) == 0;
    }
    while (count > 0)
        config->origins[config->origin_count++] = moved[--count];
    config->policy = fresh->policy;
    return is_same;
}

bool config_only_shares(const struct config *config)
{
    bool shares = config->section_count > 0 && config->overlay_count == 0;

    for (unsigned i = 0; i < config->section_count; i++)
        shares &= config->ports[i].is_shared;
    return shares;
}

void config_report(const struct config *config, const struct problem *problem)
{
    const struct config_key *key = config_key_named(problem->key);
    bool of_port = key && (key->section & SECTION_INTERFACE);
    char section[IF_NAMESIZE];
    const struct config_origin *origin = find_origin(config, key, of_port ? problem->port : 0);

    if (origin)
        log_error("%s:%u: " ENTRY_FORMAT "%s", config->path, origin->line, origin->key->name,
                  origin->value, problem->text);
    else if (of_port && !config->is_shorthand)
        log_error("%s: [%s] has no %s: %s", config->path,
                  config_section_name(problem->port, section), key->name, problem->text);
    else if (config->is_shorthand && config->is_alone)
        log_error("%s", problem->text);
    else
        log_error("%s: %s", config->path, problem->text);
}
