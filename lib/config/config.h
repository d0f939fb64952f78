/* SPDX-License-Identifier: BSD-3-Clause */
/* The configuration file's meaning. docs/configuration.md is the reference. */
#pragma once

#include "poller/base/runtime.h"
#include "poller/engine/devices.h"

#include <sched.h>

enum hugepages_setting { HUGEPAGES_AUTO, HUGEPAGES_ON, HUGEPAGES_OFF };
enum poller_mode { MODE_AUTO, MODE_PROCESS, MODE_THREAD };

enum { EAL_ARGS_SIZE = 4096, MAX_ENTRIES = 640 };

enum { FIRST_OVERLAY = MAX_PORT_SECTIONS };

/* The application's own, which config_load() skips. */
#define APP_SECTION "app"

/* Messages quote at most this much of a value. */
#define ENTRY_FORMAT "%s = %.200s: "

/* Where a key was set, for messages. */
struct config_origin {
    const struct config_key *key;
    unsigned port;
    unsigned line;
    char *value;
};

/* In the order in which they are loaded. */
enum policy_file_kind { POLICY_SLICES, POLICY_INTENTS, POLICY_RULES, POLICY_FILE_KINDS };
enum { MAX_POLICY_FILES = 64, POLICY_PATH_SIZE = 1024, GROUP_NAME_SIZE = 256 };

struct policy_paths {
    unsigned count;
    struct policy_path {
        enum policy_file_kind kind;
        char path[POLICY_PATH_SIZE]; /* from the configuration's folder */
    } entries[MAX_POLICY_FILES];
};

struct http_address {
    struct ip_address address;
    uint32_t port; /* zero if none is given */
};

struct config {
    char *path;
    bool is_alone;                              /* it has peers, and no port */
    bool is_shorthand;                          /* the path is itself the configuration */
    struct port_settings ports[MAX_INTERFACES]; /* [vxlanN] is at FIRST_OVERLAY + N */
    unsigned section_count;                     /* of [portN] */
    unsigned overlay_count;
    unsigned port_count; /* how many devices they name */
    unsigned queues;     /* of each */

    cpu_set_t primary_cores; /* each empty if not given */
    cpu_set_t secondary_cores;
    unsigned memory_channels; /* zero if not given */
    char name[NAME_SIZE];
    char group[GROUP_NAME_SIZE];
    char same_host[POLICY_PATH_SIZE]; /* the peers' folder, or empty */
    struct http_address http;
    enum hugepages_setting hugepages;
    char eal_args[EAL_ARGS_SIZE];

    enum poller_mode mode;
    unsigned spin_us;

    struct policy_paths policy;

    struct config_origin origins[MAX_ENTRIES];
    unsigned origin_count;
};

/* `given`, or else $UDPDK_CONFIG, or "same-host:" for $UDPDK_SAME_HOST alone. Else NULL, logged. */
const char *config_path(const char *given);

/* "xdp:IFACE,...", "loopback:" and "same-host:" stand for a file, unless there is one of that name.
 */
bool config_is_shorthand(const char *path);

/* Returns 0, or a negative errno after logging one message. Call config_release() either way. */
int config_load(struct config *config, const char *path);
void config_release(struct config *config);

/*
 * config_load() leaves a $PCIDEVICE_ variable that gives no address as it is, since a client needs
 * none. An owner calls this, which fails for such a device.
 */
int config_require_devices(const struct config *config, struct problem *problem);

/* With a variable's name and not its value, and so the same for all who read the file. */
const char *config_device_as_written(const struct config *config, unsigned section);

/* Takes over the [policy] of `fresh`. Returns whether all other keys are the same in both. */
bool config_take_policy(struct config *config, struct config *fresh);

/* Whether it has ports, and all are interfaces that it shares with the kernel. */
bool config_only_shares(const struct config *config);

/* The last step of config_load(). It also works out which sections share a device. */
int config_check_ports(struct config *config, struct problem *problem);

/* The index in `ports` of each interface in turn, from 0 to config_interface_count(). */
static inline unsigned config_section_of(const struct config *config, unsigned interface)
{
    return interface < config->section_count ? interface : FIRST_OVERLAY + interface - config->section_count;
}

static inline unsigned config_interface_count(const struct config *config)
{
    return config->section_count + config->overlay_count;
}

/* "port0" or "vxlan0". */
const char *config_section_name(unsigned section, char name[IF_NAMESIZE]);

/* Logs a problem, with the file, and the line and value of the key that it blames. */
void config_report(const struct config *config, const struct problem *problem);
