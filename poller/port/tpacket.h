/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening a packet socket for each engine, with a TPACKET receive ring. */
#pragma once

#include "poller/port/device.h"

#include <linux/filter.h>

struct tpacket_options {
    struct sock_fprog filter; /* with none, the sockets only send */
    bool sees_outgoing;       /* the filter also sees what the kernel sends */
    bool defragments; /* the kernel reassembles IPv4, so that fragments go to their flow's queue */
};

/* Adds them to the port's files. */
int tpacket_open(const struct port *port, const struct kernel_link *link,
                 const struct tpacket_options *options);

/* After "ip link set down" the sockets have an error, which would end every sleep. */
void tpacket_clear_errors(const struct port *port);

/* The frames for which the kernel has found no room. Call it before the files are dropped, too. */
uint64_t tpacket_missed(const struct port *port);
