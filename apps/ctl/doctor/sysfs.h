/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading the kernel's files. Each takes its path as printf() would. */
#pragma once

#include <glob.h>
#include <limits.h>
#include <stdbool.h>

#define PATH_FORMAT(place) __attribute__((format(printf, place, (place) + 1)))

bool sysfs_has(const char *format, ...) PATH_FORMAT(1);

/* Decimal, or hexadecimal after 0x. -1 if there is none. */
long sysfs_number(const char *format, ...) PATH_FORMAT(1);

/* The last component of a link's target; empty if there is none. */
const char *sysfs_link(char name[NAME_MAX], const char *format, ...) PATH_FORMAT(2);

/* The caller calls globfree(). */
glob_t sysfs_find(const char *format, ...) PATH_FORMAT(1);
