/* SPDX-License-Identifier: BSD-3-Clause */
/* Memory that lasts for one survey. A shortage ends the program. */
#pragma once

#include <stddef.h>

/* Zeroed. */
void *arena_alloc(size_t size);
char *arena_format(const char *format, ...) __attribute__((format(printf, 1, 2)));
void arena_free_all(void);

/* For LIST_ADD(): the items, with room for one more. */
void *arena_grow(void *items, size_t count, size_t size);

#define LIST_OF(type)            \
    {                            \
        __typeof__(type) *items; \
        size_t count;            \
    }

#define LIST_ADD(list, ...)                                                            \
    ((list)->items = arena_grow((list)->items, (list)->count, sizeof(*(list)->items)), \
     (list)->items[(list)->count++] = (__VA_ARGS__))

#define LIST_EACH(item, list)                                \
    for (__typeof__(*(list)->items) *(item) = (list)->items; \
         (item) && (item) < (list)->items + (list)->count; (item)++)
