/* SPDX-License-Identifier: BSD-3-Clause */
/* JSON as people write it: with comments, hexadecimal numbers, and a comma after the last member.
 */
#pragma once

#include <stddef.h>

/* The same as strict JSON, with every part on its line. To be freed; NULL if memory is short. */
char *loose_json_mend(const char *text);

/*
 * In strict JSON that jansson has read, which keeps no lines: the line of the top object's member
 * `top`; within that, of element `index` unless it is negative; and within that, of member `key`
 * unless it is NULL.
 */
unsigned json_line_of(const char *text, const char *top, long index, const char *key);
