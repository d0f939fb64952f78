/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Between the daemon's parent and udpdk-http, over a sequenced-packet socket.
 *
 * udpdk-http first sends a struct http_greeting. Each further message, whatever it holds, asks for
 * the statistics. The answer is one byte and, if an instance runs, a connection to its control
 * socket on which the request has been sent and nothing more can be. So a subverted udpdk-http can
 * neither change rules nor capture.
 */
#pragma once

enum { HTTP_FD_PARENT = 3, HTTP_FD_LISTENER };

struct http_greeting {
    char fault[200]; /* empty if it serves */
};
