/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The folder in which peers meet. A socket that sends has a Unix socket there, its listener, named
 * ADDRESS@PORT.N. N tells apart the sockets that have one address in several networks.
 *
 * Any peer may change the folder, so a name is only a hint; see proof.h.
 */
#pragma once

#include "poller/base/log.h"
#include "wire/udp.h"

#include <stdbool.h>
#include <stdint.h>

enum { FOLDER_SLOTS = 16 };

struct folder_entry {
    struct endpoint source;
    unsigned slot;
    uint64_t inode;
};

/* Makes the folder if it is missing. `keeps`: and holds it open, until folder_close(). */
int folder_open(const char *path, bool keeps, struct problem *problem);
void folder_close(void);

/* Each of these two returns a hidden descriptor or a negative errno, and fills in the entry. */
int folder_listen(struct folder_entry *entry);
/* For the entry's source and slot. -ENOENT if nothing has that name. */
int folder_connect(struct folder_entry *entry);

/* Whether the name is still the listener's. */
bool folder_has(const struct folder_entry *entry);
void folder_remove(const struct folder_entry *entry);
