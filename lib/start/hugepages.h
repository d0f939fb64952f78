/* SPDX-License-Identifier: BSD-3-Clause */
/* What this host has of hugepages. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

struct hugepages {
    bool enough;          /* pages of some size are free */
    char mount[PATH_MAX]; /* a writable hugetlbfs of that size, which a secondary process needs */
};

void hugepages_find(struct hugepages *found, size_t bytes);

/* Sets `mount`, unless it is set, whether or not pages are free. */
void hugepages_find_mount(struct hugepages *found, size_t page_size);
