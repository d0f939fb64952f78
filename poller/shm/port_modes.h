/* SPDX-License-Identifier: BSD-3-Clause */
/* The ways in which a port may work, and their names for the operator. */
#pragma once

// clang-format off
#define PORT_MODES(X) \
    X(NATIVE_XDP, "native-xdp") \
    X(GENERIC_XDP, "generic-xdp") \
    X(COPY, "copy") \
    X(ZERO_COPY, "zero-copy") \
    X(MULTI_BUFFER, "multi-buffer") \
    X(BUSY_POLL, "busy-poll") \
    X(TX_CHECKSUM, "tx-checksum") \
    X(TEID_RSS, "teid-rss") \
    X(TEID_IN_SOFTWARE, "teid-in-software")
// clang-format on

#define AS_MODE_NUMBER(mode, name) PORT_MODE_NUMBER_##mode,
#define AS_MODE_BIT(mode, name) PORT_##mode = 1 << PORT_MODE_NUMBER_##mode,

enum { PORT_MODES(AS_MODE_NUMBER) PORT_MODE_COUNT };
enum port_mode { PORT_MODES(AS_MODE_BIT) };

enum { PORT_MODES_TEXT_SIZE = 128 };

extern const char *const port_mode_names[PORT_MODE_COUNT];

/* The names of a set of bits, with commas between. Returns `text`. */
const char *port_modes_text(unsigned modes, char text[PORT_MODES_TEXT_SIZE]);
