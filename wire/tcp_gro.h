/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Software GRO: merges consecutive TCP segments into one packet, which Linux then routes and
 * filters once. GSO turns that packet into the same segments again.
 */
#pragma once

#include "wire/gso.h"

#include <sys/uio.h>

struct tcp_gro_packet {
    uint8_t headers[GSO_MAX_HEADERS]; /* TCP's checksum covers only the pseudo-header */
    size_t header_length;
    size_t transport;
    size_t segment_size;
    bool is_ipv4;
};

/*
 * Returns how many of the IP packets, from the first on, make one. If that is more than one,
 * `merged` has its headers, and its payload is what follows `header_length` in each.
 */
unsigned tcp_gro_merge(const struct iovec *packets, unsigned count, struct tcp_gro_packet *merged);
