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
    SECTION_POLICY = 1 << 5,
    SECTION_INTERFACE = SECTION_PORT | SECTION_VXLAN,
};

struct config_key {
    enum section_kind section; /* all that have it */
    const char *name;
    /* Of its field: in struct config from SECTION_DPDK on, else in struct port_settings. */
    uint32_t offset;
    uint32_t size;
    int (*parse)(const struct config_key *key, const char *text, void *field);
    const char *expected; /* completes "write ..." in a message */
    uint32_t min;         /* of a number, or of a text's length */
    uint32_t max;
    enum ip_family family; /* of an address */
    const char *words[3];  /* for an enum: the name of each value */
    enum policy_file_kind kind;
    /* May hold '#' or ';', so a comment after it needs a space before it. */
    bool free_text;
};

/* Stores the value. `port` is the section's index in `config->ports`. 0 or -EINVAL. */
int config_key_parse(const struct config_key *key, const char *text, struct config *config,
                     unsigned port);

/* NULL if the section has no such key. */
const struct config_key *config_key_find(enum section_kind section, const char *name);

/* In any section. NULL if there is none, or `name` is NULL. */
const struct config_key *config_key_named(const char *name);

/* Writes a section's keys, separated by commas. */
void config_keys_list(enum section_kind section, char *text, size_t size);
