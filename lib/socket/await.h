/* SPDX-License-Identifier: BSD-3-Clause */
/* Waiting until a socket has something to receive. */
#pragma once

#include "lib/socket/socket.h"

/* What await_datagram() has found, beside an error. */
enum { HAS_DATAGRAM, IS_SHUT_DOWN, KSOCK_IS_NEXT };

/* With MSG_PEEK among the flags, nothing is handed over. */
struct wait wait_to_receive(struct call *call, int flags, struct handover *handover);

/* A datagram that it has found is handed over, or in the ring, where others may be quicker. */
int await_datagram(struct wait *wait);
