/* SPDX-License-Identifier: BSD-3-Clause */
/* The state that memif.c sets up and memif_relay.c runs. */
#pragma once

#include "poller/base/unix_socket.h"
#include "poller/port/memif.h"

/* Descriptors are negative while not open. */
struct memif_link {
    bool is_server;
    bool connected;      /* the rings are mapped and may be in use */
    bool has_complained; /* of a failed handshake, since the last good one */
    unsigned rings;      /* that this client has offered */
    struct unix_address public_address;
    struct unix_address driver_address;
    int listener; /* a server's for the peer; a client's for the driver */
    int peer;
    int driver;
    ino_t socket_file;     /* the inode of the file that we made as server, else zero */
    uint64_t called_at_ns; /* when a client last tried its server */
    bool has_begun;
    void *reserve; /* of DPDK's heap, kept from the sockets until the driver's next handshake */
};
