/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Reading and writing GTP-U headers (3GPP TS 29.281). These work on bytes alone: on any thread, and
 * without udpdk_init().
 */
#ifndef UDPDK_GTPU_H
#define UDPDK_GTPU_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define UDPDK_GTPU_PORT 2152

/** Message types. Except in a G-PDU, the payload is the message's information elements. */
#define UDPDK_GTPU_ECHO_REQUEST 1
#define UDPDK_GTPU_ECHO_RESPONSE 2
#define UDPDK_GTPU_ERROR_INDICATION 26
#define UDPDK_GTPU_END_MARKER 254
#define UDPDK_GTPU_G_PDU 255

/** In `flags`. */
#define UDPDK_GTPU_HAS_SEQUENCE 0x01
#define UDPDK_GTPU_HAS_N_PDU 0x02
#define UDPDK_GTPU_HAS_QFI 0x04   /**< a PDU session container (TS 38.415) */
#define UDPDK_GTPU_UPLINK 0x08    /**< that container's direction */
#define UDPDK_GTPU_RQI 0x10       /**< its reflective QoS indicator; downlink only */
#define UDPDK_GTPU_HAS_OTHER 0x20 /**< set by a read that has skipped an extension header */

/** A header's fields, in the host's byte order. Zero it before use. Its size will not change. */
struct udpdk_gtpu {
    uint32_t teid;
    uint16_t payload_length; /**< what follows the header and its extensions */
    uint16_t sequence;
    uint8_t type;
    uint8_t flags;
    uint8_t n_pdu;
    uint8_t qfi;

    /**
     * F1-U's NR RAN container (TS 38.425), if the length is not zero. A read points into the
     * datagram, and includes the padding. A write adds the padding.
     */
    uint32_t ran_container_length;
    const void *ran_container;

    uint64_t reserved[3];
};

#pragma GCC visibility push(default)

/**
 * Reads the header of a UDP payload of `length` bytes, and returns its size with all extension
 * headers. -1 with EBADMSG: it is not GTP-U, or is cut short.
 */
int udpdk_gtpu_read(const void *data, size_t length, struct udpdk_gtpu *header);

/** The size that a write needs: 8 to 1,036. -1 with EINVAL if a field is too large. */
int udpdk_gtpu_size(const struct udpdk_gtpu *header);

/** Writes the header, and returns its size. -1 with EINVAL, or ENOSPC if that is over `room`. */
int udpdk_gtpu_write(void *data, size_t room, const struct udpdk_gtpu *header);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
