/* SPDX-License-Identifier: BSD-3-Clause */
/* Whole frames, through the engine. Each is a byte of the flags below, a length and its bytes. */
#include "tests/fuzz/harness.h"

enum {
    DEVICE_HAS_CHECKED = 1 << 0, /* which spares the fuzzer the checksums */
    SEAL_IPV4 = 1 << 1,
    IN_A_BURST = 1 << 2,
    TAG_IS_STRIPPED = 1 << 3,
    A_SECOND_LATER = 1 << 4,
    OVER_VXLAN = 1 << 5,
};

static void seal_ipv4(struct frame *frame)
{
    struct ipv4_header *header = (struct ipv4_header *)(frame->bytes + IP_AT);
    size_t length = (size_t)(frame->bytes[IP_AT] & 0xf) * 4;

    header->checksum = 0;
    header->checksum = (uint16_t)~checksum_fold(checksum_add(0, header, length));
}

static struct frame wrap(const struct frame *inner)
{
    uint8_t bytes[FRAME_ROOM] = {0, 7, 0x12, 0xb5, 0, 0, 0, 0, 8, 0, 0, 0, 0, 0, 42, 0};
    size_t length = 16 + RTE_MIN(inner->length, (size_t)1400);

    ((struct udp_header *)bytes)->length = htons((uint16_t)length);
    memcpy(bytes + 16, inner->bytes, length - 16);
    if (inner->bytes[0] == 2)
        memcpy(bytes + 16, &shared->interfaces.entries[2].mac, sizeof(struct mac_address));
    return ip_frame(BETWEEN(PEERS4, OURS4), IPPROTO_UDP, bytes, length);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};

    harness_start();
    for (unsigned count = 0; input.size > 0 && count < 2 * BURST; count++) {
        uint8_t flags = take_byte(&input);
        struct frame frame = {0};

        frame.length = take_chunk(&input, frame.bytes, sizeof(frame.bytes));
        if (flags & SEAL_IPV4)
            seal_ipv4(&frame);
        if (flags & OVER_VXLAN)
            frame = wrap(&frame);
        harness_stage(
            frame.bytes, frame.length,
            (flags & DEVICE_HAS_CHECKED ? RTE_MBUF_F_RX_IP_CKSUM_GOOD | RTE_MBUF_F_RX_L4_CKSUM_GOOD
                                        : 0) |
                (flags & TAG_IS_STRIPPED ? RTE_MBUF_F_RX_VLAN | RTE_MBUF_F_RX_VLAN_STRIPPED : 0));
        engine->now += flags & A_SECOND_LATER ? ticks_from_ms(1000) : 0;
        if (!(flags & IN_A_BURST))
            harness_step();
    }
    harness_settle();
    return 0;
}
