/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of keys, and how each one's value is read. */
#pragma once

#include "lib/config/config.h"

enum section_kind {
    SECTION_PORT = 1 << 0,
    SECTION_VXLAN = 1 << 1,
    SECTION_PORT_DST = 1 << 2,
    SECTION_DPDK = 1 << 3,
    SECTION_POLLER = 1 << 4,
    SECTION_INTERFACE = SECTION_PORT | SECTION_VXLAN,
};

struct config_key {
    enum section_kind section; /* all that have it */
    /* May hold '#' or ';', so a comment after it needs a space before it. */
    bool free_text;
    const char *name;
    /* Stores the value. False if it is not as `expected` says. */
    bool (*parse)(struct config *config, struct port_settings *port, const char *value);
    const char *expected;
};

/* NULL if the section has no such key. */
const struct config_key *config_key_find(enum section_kind section, const char *name);

/* Writes a section's keys, separated by commas. */
void config_keys_list(enum section_kind section, char *text, size_t size);
