/* SPDX-License-Identifier: BSD-3-Clause */
/* N6 through the host's own routes and firewall. */
#pragma once

#include "apps/common/user_plane.h"
#include "apps/upf/settings.h"

/* Makes or takes the device, and routes the pools into it. Returns it, or -1 after complaining. */
int tun_open(const struct settings *settings);
void tun_close(int tun);

/* Call it now and then: Linux deletes the routes of a device that goes down, or loses its last
 * address. */
void tun_restore_routes(const struct settings *settings);

/* Reads up to BURST packets without waiting. Returns how many, or -1 with errno. */
int tun_receive(int tun, struct udpdk_buffer buffers[BURST]);

/* Whether tun_receive() has more of a packet that it has read, which poll() does not show. */
bool tun_has_segments(void);

/* As udpdk_buffers_send(), for up to BURST. It sends the first, and those that merge with it. */
int tun_send(int tun, const struct udpdk_buffer *buffers, unsigned count);
