/* SPDX-License-Identifier: BSD-3-Clause */
/* Filling the application's struct msghdr. Both return what recvmsg() does, or a negative errno. */
#pragma once

#include "lib/socket/socket.h"

ssize_t copy_out(const struct call *call, struct rte_mbuf *mbuf, struct msghdr *message, int flags);

/* From an entry of the error queue. */
ssize_t copy_out_error(const struct call *call, struct rte_mbuf *entry, struct msghdr *message,
                       int flags);
