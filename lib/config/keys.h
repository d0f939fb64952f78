/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of keys, and how each one's value is read. */
#pragma once

#include "lib/config/config.h"

enum section_kind { SECTION_PORT, SECTION_PORT_DST, SECTION_DPDK, SECTION_POLLER };

struct config_key {
    enum section_kind section;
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
