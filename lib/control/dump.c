/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_dump_payload(). */
#include <stdio.h>
#include <udpdk/udpdk.h>

enum { BYTES_PER_LINE = 16 };

static void dump_line(const unsigned char *bytes, size_t offset, size_t count)
{
    char hex[3 * BYTES_PER_LINE + 1] = "";
    char text[BYTES_PER_LINE + 1] = "";

    for (size_t i = 0; i < count; i++) {
        snprintf(hex + 3 * i, sizeof(hex) - 3 * i, "%02x ", bytes[i]);
        text[i] = (char)(bytes[i] >= ' ' && bytes[i] <= '~' ? bytes[i] : '.');
    }
    fprintf(stderr, "%04zx  %-*s |%s|\n", offset, 3 * BYTES_PER_LINE, hex, text);
}

void udpdk_dump_payload(const char *payload, int len)
{
    size_t length = payload && len > 0 ? (size_t)len : 0;

    flockfile(stderr);
    for (size_t offset = 0; offset < length; offset += BYTES_PER_LINE)
        dump_line((const unsigned char *)payload + offset, offset,
                  length - offset < BYTES_PER_LINE ? length - offset : BYTES_PER_LINE);
    funlockfile(stderr);
}
