/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/check.h"
#include "wire/arp.h"
#include "wire/icmp.h"
#include "wire/ipv4.h"
#include "wire/udp.h"

static struct ip_address ip(const char *text)
{
    return ip_from_v4(inet_addr(text));
}

/* The definition, a byte at a time. In the host's byte order. */
static uint16_t plain_sum(const uint8_t *data, size_t length)
{
    uint32_t sum = 0;

    for (size_t i = 0; i < length; i++) {
        sum += (uint32_t)data[i] << (i % 2 ? 0 : 8);
        sum = (sum & 0xffff) + (sum >> 16);
    }
    return (uint16_t)sum;
}

TEST(checksum_matches_the_example_of_rfc_1071)
{
    const uint8_t data[] = {0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7};

    assert_int_equal(ntohs(checksum_fold(checksum_add(0, data, sizeof(data)))), 0xddf2);
}

TEST(checksum_holds_at_every_length_and_alignment)
{
    static uint8_t data[UINT16_MAX + 8];

    for (size_t i = 0; i < sizeof(data); i++)
        data[i] = (uint8_t)(i * 167 + 200);
    for (size_t start = 0; start < 8; start++)
        for (size_t length = 0; length < 400; length++)
            assert_int_equal(ntohs(checksum_fold(checksum_add(0, data + start, length))),
                             plain_sum(data + start, length));

    assert_int_equal(ntohs(checksum_fold(checksum_of_blocks_anywhere(data + 1, 65472))),
                     plain_sum(data + 1, 65472));
    memset(data, 0xff, sizeof(data)); /* the most carries */
    assert_int_equal(ntohs(checksum_fold(checksum_add(0, data, UINT16_MAX))),
                     plain_sum(data, UINT16_MAX));
}

TEST(a_copy_with_its_checksum_holds_at_every_length_and_alignment)
{
    uint8_t from[408];
    uint8_t to[sizeof(from) + 2];

    for (size_t i = 0; i < sizeof(from); i++)
        from[i] = (uint8_t)(i * 167 + 200);
    for (size_t start = 0; start < 8; start++) {
        for (size_t length = 0; length < 400; length++) {
            memset(to, 0, sizeof(to));
            assert_int_equal(ntohs(checksum_fold(checksum_copy(to + 1, from + start, length))),
                             plain_sum(from + start, length));
            assert_memory_equal(to + 1, from + start, length);
            assert_int_equal(to[0] | to[1 + length], 0);
        }
    }
}

TEST(the_processors_vectors_give_the_portable_sum)
{
    enum { MOST = UINT16_MAX + 1 };
    static uint8_t from[1 + MOST];
    static uint8_t to[sizeof(from)];

    for (unsigned step = 0; step <= 167; step += 167) { /* the first has the most carries */
        for (size_t i = 0; i < sizeof(from); i++)
            from[i] = (uint8_t)(0xff + i * step + (i >> 8) * step);
        for (size_t length = CHECKSUM_BLOCK; length <= MOST; length *= 2) {
            uint64_t sum = checksum_of_blocks_anywhere(from + 1, length);

            memset(to, 0, sizeof(to));
            assert_int_equal(checksum_of_blocks(from + 1, length), sum);
            assert_int_equal(checksum_copy_blocks(to, from + 1, length), sum);
            assert_memory_equal(to, from + 1, length);
            assert_int_equal(to[length], 0);
        }
    }
}

TEST(prefixes)
{
    struct ip_prefix subnet = {ip("192.0.2.1"), 25};
    struct ip_address last = ip("192.0.2.127");
    struct ip_address outside = ip("192.0.2.128");

    assert_true(prefix_contains(&subnet, &last));
    assert_false(prefix_contains(&subnet, &outside));
    assert_true(prefix_is_broadcast(&subnet, &last));
    assert_true(prefix_contains(&(struct ip_prefix){ip("10.0.0.1"), 0}, &outside));
    assert_false(prefix_contains(&(struct ip_prefix){last, 32}, &outside));
    assert_false(prefix_is_broadcast(&(struct ip_prefix){ip("192.0.2.126"), 31}, &last));
}

TEST(a_group_address_keeps_its_low_23_bits)
{
    struct ip_address group = ip("239.129.2.3");
    struct mac_address mac = mac_from_multicast(&group);

    assert_memory_equal(mac.bytes, "\x01\x00\x5e\x01\x02\x03", sizeof(mac));
}

static const uint8_t arp_request[ARP_LENGTH] = {0,   1, 8, 0, 6, 4, 0, 1, 2, 0, 0,   0, 0, 9,
                                                192, 0, 2, 9, 0, 0, 0, 0, 0, 0, 192, 0, 2, 1};

TEST(arp_is_read_and_written)
{
    struct arp_message message;
    uint8_t written[ARP_LENGTH];

    assert_true(arp_parse(arp_request, ARP_LENGTH, &message));
    assert_int_equal(message.operation, ARP_REQUEST);
    assert_int_equal(message.sender_mac.bytes[5], 9);
    assert_int_equal(ip_to_v4(&message.sender), inet_addr("192.0.2.9"));
    assert_int_equal(ip_to_v4(&message.target), inet_addr("192.0.2.1"));
    arp_write(written, &message);
    assert_memory_equal(written, arp_request, ARP_LENGTH);
}

TEST(arp_of_another_kind_is_refused)
{
    struct arp_message message;

    assert_false(arp_parse(arp_request, ARP_LENGTH - 1, &message));
    /* Each fixed field, and the group bit of the sender's address. */
    for (size_t i = 0; i <= 8; i++) {
        uint8_t changed[ARP_LENGTH];

        memcpy(changed, arp_request, ARP_LENGTH);
        changed[i] ^= 0x11;
        assert_false(arp_parse(changed, ARP_LENGTH, &message));
    }
}

/* A fragment at offset 1480, with more to come, and 8 bytes of payload. */
static const uint8_t fragment[20] = {0x45, 0,    0,   28, 0x12, 0x34, 0x20, 185, 64, 17,
                                     0xc3, 0xd9, 192, 0,  2,    9,    192,  0,   2,  1};

TEST(ipv4_is_read_and_written)
{
    struct ipv4_fields fields;
    struct ipv4_header written;

    assert_int_equal(plain_sum(fragment, sizeof(fragment)), 0xffff);
    assert_int_equal(ipv4_parse(fragment, 20, 46, false, &fields), IPV4_VALID);
    assert_int_equal(fields.payload_length, 8); /* not the padding */
    assert_int_equal(fields.id, 0x1234);
    assert_int_equal(fields.fragment_offset, 1480);
    assert_true(fields.more_fragments);
    assert_int_equal(fields.source, inet_addr("192.0.2.9"));

    ipv4_write(&written, &fields, true);
    assert_memory_equal(&written, fragment, sizeof(written));
    ipv4_write(&written, &fields, false);
    assert_int_equal(written.checksum, 0);
    ipv4_seal(&written);
    assert_memory_equal(&written, fragment, sizeof(written));
}

static enum ipv4_verdict parse_changed(size_t offset, uint8_t value, bool checksum_checked)
{
    uint8_t changed[sizeof(fragment)];
    struct ipv4_fields fields;

    memcpy(changed, fragment, sizeof(changed));
    changed[offset] = value;
    return ipv4_parse(changed, sizeof(changed), 28, checksum_checked, &fields);
}

TEST(ipv4_faults_are_found)
{
    struct ipv4_fields fields;

    assert_int_equal(ipv4_parse(fragment, 19, 28, false, &fields), IPV4_MALFORMED);
    assert_int_equal(parse_changed(0, 0x65, true), IPV4_MALFORMED);
    assert_int_equal(parse_changed(0, 0x44, true), IPV4_MALFORMED);
    assert_int_equal(parse_changed(0, 0x46, true), IPV4_MALFORMED); /* beyond the first segment */
    assert_int_equal(parse_changed(3, 19, true), IPV4_MALFORMED);
    assert_int_equal(parse_changed(3, 29, true), IPV4_MALFORMED);
    assert_int_equal(parse_changed(8, 63, false), IPV4_BAD_CHECKSUM);
    assert_int_equal(parse_changed(8, 63, true), IPV4_VALID);
}

TEST(ipv4_options_are_skipped_or_refused)
{
    static const struct {
        uint8_t options[8];
        enum ipv4_verdict verdict;
    } cases[] = {
        {{1, 1, 1, 1, 1, 1, 1, 0}, IPV4_VALID},
        {{148, 4, 0, 0, 0, 131, 9, 9}, IPV4_VALID},
        {{7, 8, 4}, IPV4_VALID},
        {{7, 9, 4}, IPV4_BAD_OPTIONS},
        {{7, 0}, IPV4_BAD_OPTIONS},
        {{1, 1, 1, 1, 1, 1, 1, 7}, IPV4_BAD_OPTIONS},
        {{131, 7, 4}, IPV4_BAD_OPTIONS},
        {{1, 137, 7, 4}, IPV4_BAD_OPTIONS},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint8_t header[28] = {0};
        struct ipv4_fields fields = {0};

        memcpy(mempcpy(header, fragment, 20), cases[i].options, 8);
        header[0] = 0x47;
        header[10] = header[11] = 0;
        ((struct ipv4_header *)header)->checksum = htons((uint16_t)~plain_sum(header, 28));
        assert_int_equal(ipv4_parse(header, 28, 28, false, &fields), cases[i].verdict);
        assert_int_equal(fields.header_length, cases[i].verdict == IPV4_VALID ? 28 : 0);
    }
}

TEST(udp_checksum_is_right_and_never_zero)
{
    struct endpoint from = {ip("192.0.2.9"), htons(7)};
    struct endpoint to = {ip("192.0.2.1"), htons(9)};
    /* The pseudo-header, the header and two bytes of payload. */
    uint8_t bytes[22] = {192, 0, 2, 9, 192, 0, 2, 1, 0, 17, 0, 10};
    struct udp_header *header = (struct udp_header *)(bytes + 12);
    uint64_t pseudo = checksum_pseudo_header(&from.address, &to.address, IPPROTO_UDP, 10);

    for (uint32_t payload = 0; payload <= UINT16_MAX; payload++) {
        bytes[20] = (uint8_t)(payload >> 8);
        bytes[21] = (uint8_t)payload;
        udp_write(header, &from, &to, 2);
        assert_true(udp_checksum_unfinished(header, pseudo));
        udp_finish(header, checksum_add(0, bytes + 20, 2));
        assert_int_equal(plain_sum(bytes, sizeof(bytes)), 0xffff);
        assert_int_not_equal(header->checksum, 0);
    }
    assert_true(udp_length_valid(header, 11));
    assert_false(udp_length_valid(header, 9));
    assert_false(udp_length_valid(&(struct udp_header){.length = htons(7)}, 9));
}

TEST(an_echo_reply_has_the_right_checksum)
{
    for (uint32_t sequence = 0; sequence <= UINT16_MAX; sequence++) {
        struct icmp_header echo = {.type = ICMP_TYPE_ECHO_REPLY, .rest = sequence};

        icmp_seal(&echo, checksum_add(0, &echo, sizeof(echo)));
        assert_true(checksum_valid(checksum_add(0, &echo, sizeof(echo))));
    }
}

UNIT_SUITE(wire)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(checksum_matches_the_example_of_rfc_1071),
        cmocka_unit_test(checksum_holds_at_every_length_and_alignment),
        cmocka_unit_test(a_copy_with_its_checksum_holds_at_every_length_and_alignment),
        cmocka_unit_test(the_processors_vectors_give_the_portable_sum),
        cmocka_unit_test(prefixes),
        cmocka_unit_test(a_group_address_keeps_its_low_23_bits),
        cmocka_unit_test(arp_is_read_and_written),
        cmocka_unit_test(arp_of_another_kind_is_refused),
        cmocka_unit_test(ipv4_is_read_and_written),
        cmocka_unit_test(ipv4_faults_are_found),
        cmocka_unit_test(ipv4_options_are_skipped_or_refused),
        cmocka_unit_test(udp_checksum_is_right_and_never_zero),
        cmocka_unit_test(an_echo_reply_has_the_right_checksum),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
