/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * memif:PATH, through DPDK's memif driver. memif.c sets the port up, and memif_relay.c runs its
 * link.
 *
 * When its peer goes, the driver unmaps the rings at once, on DPDK's interrupt thread, under
 * whoever is polling them. So it never talks to the peer itself: it talks to a private socket, and
 * we relay the control messages. We see the peer's end first, and tell the driver only once the
 * engines keep off the port. Packets do not pass through the relay.
 *
 * For a peer in interrupt mode the driver calls write(), a cancellation point. A peer that is
 * DPDK's driver too turns that mode off before it sends its first frame, and never on again.
 */
#pragma once

#include "poller/base/unix_socket.h"
#include "poller/port/device.h"

/* Descriptors are negative while not open. */
struct memif_link {
    bool is_server;
    bool connected;  /* the rings are mapped and may be in use */
    bool has_warned; /* of a failed handshake, since the last good one */
    unsigned rings;  /* that this client has offered */
    struct unix_address public_address;
    struct unix_address driver_address;
    int listener; /* a server's for the peer; a client's for the driver */
    int peer;
    int driver;
    ino_t socket_file;    /* the inode of the file that we made as server, else zero */
    uint64_t tried_at_ns; /* when a client last tried its server */
    bool has_begun;
    void *reserve; /* of DPDK's heap, kept from the sockets until the driver's next handshake */
};

/* These three are as in struct driver. The first relays what has come, and looks for a peer. */
bool memif_link_is_up(struct device *device);
unsigned memif_link_fds(const struct device *device, struct pollfd fds[DEVICE_MAX_FDS]);
void memif_disconnect(struct device *device);
