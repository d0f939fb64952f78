/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Software GSO: segments a TCP or UDP frame, and finishes its checksum. Linux leaves both to the
 * device, and a veth pair, a bridge or a macvlan does neither.
 */
#pragma once

#include "wire/address.h"

enum { GSO_MAX_HEADERS = 512, GSO_MAX_LAYERS = 2 };

/* A GSO frame. Offsets count from `data`. */
struct gso_frame {
    const uint8_t *data;
    size_t length;
    size_t header_length; /* the headers that each segment repeats */
    size_t segment_size;
    unsigned layer_count; /* two in a tunnel, the outer one first */
    struct gso_layer {
        struct ip_address source;
        struct ip_address destination;
        size_t ip;
        size_t transport;
        uint8_t protocol;
        bool is_ipv4;
    } layers[GSO_MAX_LAYERS];
};

/*
 * `transport` is the offset of the innermost TCP or UDP header, or zero if that is the first.
 * False unless the frame is TCP or UDP with a payload, bare or in VXLAN.
 */
bool gso_parse(const void *data, size_t length, size_t transport, size_t segment_size,
               struct gso_frame *frame);

/* The same for an IP packet without a link's header, in which no tunnel is looked into. */
bool gso_parse_packet(const void *data, size_t length, size_t segment_size,
                      struct gso_frame *frame);

/* Makes an IP header that of a packet of `length` bytes, which comes `index` segments later. */
void gso_write_ip(void *header, bool is_ipv4, size_t length, size_t index);

/*
 * Writes the headers of the segment whose payload begins at `offset`, with all checksums. Returns
 * the length of that payload. The first begins at `header_length`.
 */
size_t gso_write_headers(const struct gso_frame *frame, size_t offset, void *headers);

/*
 * Whether a frame's TCP or UDP checksum covers only the pseudo-header. For devices that do not say.
 */
bool gso_checksum_is_unfinished(const void *data, size_t length);

/*
 * Finishes a checksum that covers the frame from `start` on, and lies `field` bytes after that.
 * False if it lies outside the frame.
 */
bool gso_finish_checksum(void *data, size_t length, size_t start, size_t field);
