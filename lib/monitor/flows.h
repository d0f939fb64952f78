/* SPDX-License-Identifier: BSD-3-Clause */
/* Sets of flows, as boxes on four axes. */
#pragma once

#include "lib/monitor/arena.h"

#include <stdbool.h>
#include <stdint.h>

/* Up to 16 bytes of a field, as a number whose highest byte is the first. */
typedef unsigned __int128 bits;

#define ALL_BITS (~(bits)0)

bits bits_from(const void *bytes, size_t size);
bits bits_of_port(uint16_t port); /* in the host's byte order */
bits bits_of_u32(uint32_t value); /* as it lies in memory */

static inline bits prefix_bits(unsigned length)
{
    return length >= 128 ? ALL_BITS : ~(ALL_BITS >> length);
}

struct range {
    bits first;
    bits last;
};

static inline struct range range_of_prefix(bits value, unsigned length)
{
    return (struct range){value & prefix_bits(length), value | ~prefix_bits(length)};
}

struct ranges LIST_OF(struct range);

struct ranges ranges_one(bits first, bits last);

/* Puts them in order, and joins those that overlap. The functions below need that. */
void ranges_sort(struct ranges *ranges);
struct ranges ranges_complement(const struct ranges *ranges);
bool ranges_overlap(const struct ranges *ranges, struct range range);

/* A box is cut in this order, so that most of the pieces hold all peers. */
enum axis { AXIS_LOCAL, AXIS_PORT, AXIS_PEER, AXIS_PEER_PORT, AXES };

struct box {
    struct range on[AXES];
};

#define ALL_FLOWS ((struct box){{{0, ALL_BITS}, {0, ALL_BITS}, {0, ALL_BITS}, {0, ALL_BITS}}})

/* Makes `box` hold `other` too, if it does already or the two make a box. */
bool box_absorb(struct box *box, const struct box *other);

/* The boxes may overlap. They lie outside the arena, since sets are made at every rule. */
struct flows LIST_OF(struct box);

void flows_add(struct flows *flows, struct box box);
void flows_free(struct flows *flows);

/* Adds those of `from`, and frees that. */
void flows_move(struct flows *to, struct flows *from);

/* Takes the flows that are not within `ranges` out of `flows`, and adds them to `rest`. */
void flows_keep(struct flows *flows, enum axis axis, const struct ranges *ranges,
                struct flows *rest);
