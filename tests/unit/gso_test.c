/* SPDX-License-Identifier: BSD-3-Clause */
/* Cutting TCP into segments. tests/scenarios/test_offloads.py has Linux's own frames. */
#include "tests/check.h"
#include "wire/checksum.h"
#include "wire/ether.h"
#include "wire/gso.h"
#include "wire/ipv4.h"
#include "wire/tcp.h"

enum { SEGMENT = 101, PAYLOAD = 2 * SEGMENT + 7 };

struct tcp_frame {
    struct ethernet_header ethernet;
    struct ipv4_header ip;
    struct tcp_header tcp;
    uint8_t payload[PAYLOAD];
} WIRE_LAYOUT;

enum { HEADERS = offsetof(struct tcp_frame, payload) };

static struct tcp_frame long_frame(void)
{
    struct tcp_frame frame = {.ethernet.type = htons(ETHER_TYPE_IPV4),
                              .tcp = {.sequence = htonl(UINT32_MAX - 1),
                                      .data_offset = sizeof(frame.tcp) / 4 << 4,
                                      .flags = TCP_ACK | TCP_CWR | TCP_PSH | TCP_FIN}};

    ipv4_write(&frame.ip,
               &(struct ipv4_fields){.source = 1,
                                     .destination = 2,
                                     .payload_length = sizeof(frame.tcp) + PAYLOAD,
                                     .id = UINT16_MAX,
                                     .protocol = IPPROTO_TCP},
               true);
    for (unsigned i = 0; i < PAYLOAD; i++)
        frame.payload[i] = (uint8_t)i;
    return frame;
}

TEST(each_segment_has_its_own_numbers_flags_and_checksums)
{
    static const uint8_t flags[] = {TCP_ACK | TCP_CWR, TCP_ACK, TCP_ACK | TCP_PSH | TCP_FIN};
    struct tcp_frame whole = long_frame();
    struct gso_frame gso;

    assert_true(gso_parse(&whole, HEADERS + PAYLOAD, 0, SEGMENT, &gso));
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        struct tcp_frame part;
        struct ipv4_fields ip;
        size_t size = gso_write_headers(&gso, HEADERS + i * SEGMENT, &part);
        size_t length = sizeof(part.ip) + sizeof(part.tcp) + size;

        assert_int_equal(size, i < 2 ? SEGMENT : 7);
        memcpy(part.payload, whole.payload + i * SEGMENT, size);
        assert_int_equal(ipv4_parse(&part.ip, length, length, false, &ip), IPV4_VALID);
        assert_int_equal(ip.payload_length, sizeof(part.tcp) + size);
        assert_int_equal(ip.id, (uint16_t)(UINT16_MAX + i));
        assert_int_equal(ntohl(part.tcp.sequence), (uint32_t)(UINT32_MAX - 1 + i * SEGMENT));
        assert_int_equal(part.tcp.flags, flags[i]);

        uint64_t pseudo_sum =
            (uint64_t)ip.source + ip.destination + htons(IPPROTO_TCP) + htons(ip.payload_length);

        assert_true(checksum_valid(checksum_add(pseudo_sum, &part.tcp, ip.payload_length)));
    }
}

TEST(a_frame_that_is_not_what_its_sender_says_is_refused)
{
    struct tcp_frame whole = long_frame();
    struct gso_frame gso;

    for (size_t length = 0; length < HEADERS + PAYLOAD; length++)
        assert_false(gso_parse(&whole, length, 0, SEGMENT, &gso));
    assert_false(gso_parse(&whole, HEADERS + PAYLOAD, 0, 0, &gso));
    assert_false(gso_parse(&whole, HEADERS + PAYLOAD, HEADERS, SEGMENT, &gso));
    assert_false(gso_finish_checksum(&whole, HEADERS, HEADERS - 1, 0));
}

UNIT_SUITE(gso)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_segment_has_its_own_numbers_flags_and_checksums),
        cmocka_unit_test(a_frame_that_is_not_what_its_sender_says_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
