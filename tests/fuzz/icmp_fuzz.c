/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * ICMP of both families, neighbour discovery, IGMP and MLD, in packets that are right up to and
 * with their checksum. Each is a byte that picks the envelope, a length and the message.
 */
#include "tests/fuzz/harness.h"

static const uint8_t router_alert[] = {IPPROTO_ICMPV6, 0, 5, 2, 0, 0, 1, 0};

static const struct envelope envelopes[] = {
    {.from = PEERS4, .to = OURS4},
    {.from = PEERS6, .to = OURS6, .ttl = 255},
    {.from = PEERS4, .to = "224.0.0.1", .ttl = 1},
    {.from = "fe80::2",
     .to = "ff02::1",
     .ttl = 1,
     .extensions = router_alert,
     .extensions_length = sizeof(router_alert)},
    {.from = "::", .to = "ff02::1:ff00:1", .ttl = 255},
    {.from = "fe80::2", .to = "ff02::1", .ttl = 255},
    {.from = PEERS4, .to = "192.0.2.255"},
    {.from = "198.51.100.2", .to = "198.51.100.1", .vlan = 5},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};

    harness_start();
    for (unsigned count = 0; input.size > 0 && count < BURST; count++) {
        struct envelope envelope = envelopes[take_byte(&input) % COUNT_OF(envelopes)];
        uint8_t message[FRAME_ROOM - 100] = {0};
        size_t length = take_chunk(&input, message, sizeof(message));
        struct frame frame = icmp_frame(envelope, message, length);

        harness_stage(frame.bytes, frame.length, 0);
        engine->now += ticks_from_ms(TIMER_PERIOD_MS);
        harness_step();
    }
    harness_settle();
    return 0;
}
