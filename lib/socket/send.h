/* SPDX-License-Identifier: BSD-3-Clause */
/* Sending, for other calls that end in it. */
#pragma once

#include "lib/socket/socket.h"

/* Sends what MSG_MORE or UDP_CORK has gathered, if anything. The call may be lost afterwards. */
void send_corked(struct call *call);
