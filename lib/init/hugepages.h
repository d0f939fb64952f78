/* SPDX-License-Identifier: BSD-3-Clause */
/* What this host has of hugepages. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

struct hugepages {
    bool enough;          /* pages of some size are free */
    char mount[PATH_MAX]; /* a writable hugetlbfs with room for them, for a secondary process */
};

void hugepages_find(struct hugepages *found, size_t bytes);

/* What is short, and what to do about it. `fault` is empty if nothing is. */
struct shortage {
    char fault[128];
    char remedy[128];
};

/* The EAL reserves addresses for all that it could ever map: of one page size, or of each. */
struct shortage hugepages_check_addresses(bool of_each_size);

/* Whether a NIC's driver, which takes its memory from the NIC's own node, would find none. */
bool hugepages_lack_on_node(int node);

#define NODE_HUGEPAGES "/sys/devices/system/node/node%d/hugepages/hugepages-2048kB/nr_hugepages"

/* The hugepages are one file, even without a mount. */
struct shortage hugepages_check_file_size(size_t megabytes);

/* Processes that share hugepages map files with DPDK's tables. A full disk would be a SIGBUS. */
struct shortage hugepages_check_files(void);

/* Sets `mount`, unless it is set, whether or not pages are free. */
void hugepages_find_mount(struct hugepages *found, size_t page_size, size_t bytes);
