/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/monitor/arena.h"

#include <obstack.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define obstack_chunk_alloc malloc
#define obstack_chunk_free free

static struct obstack stack;
static bool is_begun;

static struct obstack *arena(void)
{
    if (!is_begun)
        obstack_init(&stack);
    is_begun = true;
    return &stack;
}

void *arena_alloc(size_t size)
{
    return memset(obstack_alloc(arena(), size), 0, size);
}

char *arena_format(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    obstack_vprintf(arena(), format, arguments);
    va_end(arguments);
    obstack_1grow(&stack, '\0');
    return obstack_finish(&stack);
}

void arena_free_all(void)
{
    obstack_free(arena(), NULL);
    is_begun = false;
}

/* A list is full when its count is a power of two. */
void *arena_grow(void *items, size_t count, size_t size)
{
    if (count == 0)
        return arena_alloc(size);
    return count & (count - 1) ? items : memcpy(arena_alloc(2 * count * size), items, count * size);
}
