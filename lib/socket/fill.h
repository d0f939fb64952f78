/* SPDX-License-Identifier: BSD-3-Clause */
/* Filling buffers with a checked message and its headers. Both return NULL if buffers are short. */
#pragma once

#include "lib/socket/dst.h"

/* In the best of the forms that engine_send() takes. */
struct rte_mbuf *fill_for_port(const struct call *call, struct dst *dst,
                               const struct tx_message *message);

/* An IP payload for this instance's sockets, with no UDP checksum. */
struct rte_mbuf *fill_for_local(const struct call *call, const struct dst *dst,
                                const struct tx_message *message);
