/* SPDX-License-Identifier: BSD-3-Clause */
/* Merging TCP segments. Whatever is merged must be cut into the same bytes again. */
#include "tests/check.h"
#include "wire/checksum.h"
#include "wire/ipv4.h"
#include "wire/ipv6.h"
#include "wire/tcp.h"
#include "wire/tcp_gro.h"

enum { COUNT = 9, LARGEST = 9000, OPTIONS = 12, TCP_SIZE = sizeof(struct tcp_header) + OPTIONS };

static uint8_t bytes[COUNT][LARGEST];
static struct iovec packets[COUNT];
static size_t ip_length;

static struct tcp_header *tcp_at(unsigned index)
{
    return (void *)(bytes[index] + ip_length);
}

static void seal(unsigned index)
{
    bool is_ipv4 = ip_length == sizeof(struct ipv4_header);
    size_t addresses = is_ipv4 ? 8 : 32;
    size_t length = packets[index].iov_len - ip_length;

    if (is_ipv4)
        ipv4_seal((void *)bytes[index]);
    tcp_at(index)->checksum = 0;
    tcp_at(index)->checksum =
        checksum_finish(checksum_add((uint64_t)htons(IPPROTO_TCP) + htons((uint16_t)length),
                                     bytes[index] + ip_length - addresses, addresses + length));
}

/* One connection's segments. Their ids and sequence numbers wrap around. */
static void make(bool is_ipv4, uint16_t size, unsigned short_one)
{
    uint32_t sequence = UINT32_MAX - size;

    ip_length = is_ipv4 ? sizeof(struct ipv4_header) : sizeof(struct ipv6_header);
    for (unsigned i = 0; i < COUNT; i++) {
        uint16_t payload = i == short_one ? 1 : size;
        uint16_t length = TCP_SIZE + payload;

        memset(bytes[i], (int)i, LARGEST);
        if (is_ipv4)
            ipv4_write((void *)bytes[i],
                       &(struct ipv4_fields){.source = 1,
                                             .destination = 2,
                                             .payload_length = length,
                                             .id = (uint16_t)(UINT16_MAX + i),
                                             .dont_fragment = true,
                                             .protocol = IPPROTO_TCP},
                       true);
        else
            ipv6_write((void *)bytes[i],
                       &(struct ipv6_fields){.payload_length = length, .next_header = IPPROTO_TCP});
        *tcp_at(i) =
            (struct tcp_header){1, 2, htonl(sequence), 3, TCP_SIZE / 4 << 4, TCP_ACK, 4, 0, 0};
        memset(tcp_at(i) + 1, 1, OPTIONS);
        packets[i] = (struct iovec){bytes[i], ip_length + length};
        sequence += payload;
        seal(i);
    }
}

static unsigned merge_and_cut_again(void)
{
    static uint8_t whole[IPV4_MAX_LENGTH];
    struct tcp_gro_packet merged;
    struct gso_frame gso;
    unsigned count = tcp_gro_merge(packets, COUNT, &merged);

    if (count == 1)
        return count;

    size_t at = merged.header_length;
    uint8_t *end = mempcpy(whole, merged.headers, at);

    for (unsigned i = 0; i < count; i++)
        end = mempcpy(end, bytes[i] + at, packets[i].iov_len - at);
    assert_true(gso_parse_packet(whole, (size_t)(end - whole), merged.segment_size, &gso));
    for (unsigned i = 0; i < count; i++) {
        uint8_t headers[GSO_MAX_HEADERS];

        at += gso_write_headers(&gso, at, headers);
        assert_memory_equal(headers, bytes[i], merged.header_length);
    }
    assert_int_equal(at, end - whole);
    return count;
}

TEST(a_short_segment_a_push_or_64_kib_end_a_packet)
{
    for (int is_ipv4 = 0; is_ipv4 < 2; is_ipv4++) {
        make(is_ipv4, 101, COUNT);
        assert_int_equal(merge_and_cut_again(), COUNT);
        tcp_at(4)->flags |= TCP_PSH;
        seal(4);
        assert_int_equal(merge_and_cut_again(), 5);
        make(is_ipv4, 101, 2);
        assert_int_equal(merge_and_cut_again(), 3);
        make(is_ipv4, 101, 0);
        assert_int_equal(merge_and_cut_again(), 1);
        make(is_ipv4, 8900, COUNT);
        assert_int_equal(merge_and_cut_again(), 7);
    }
}

TEST(a_damaged_segment_is_left_for_its_receiver_to_refuse)
{
    for (unsigned damaged = 0; damaged < COUNT; damaged++) {
        make(damaged % 2, 101, COUNT);
        bytes[damaged][packets[damaged].iov_len - 1] ^= 1;
        assert_int_equal(merge_and_cut_again(), damaged ? damaged : 1);
    }
}

TEST(no_difference_between_headers_is_lost)
{
    for (int is_ipv4 = 0; is_ipv4 < 2; is_ipv4++) {
        for (unsigned changed = 0; changed < 2; changed++) {
            unsigned merges = 0;

            make(is_ipv4, 101, COUNT);
            for (size_t bit = 0; bit < 8 * (ip_length + TCP_SIZE); bit++) {
                make(is_ipv4, 101, COUNT);
                bytes[changed][bit / 8] ^= (uint8_t)(1 << bit % 8);
                seal(changed);
                merges += merge_and_cut_again() > 1;
            }
            /* The checksums' bits, which seal() puts right, and the second's push. */
            assert_int_equal(merges, (is_ipv4 ? 32 : 16) + changed);
        }
    }
}

UNIT_SUITE(tcp_gro)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_short_segment_a_push_or_64_kib_end_a_packet),
        cmocka_unit_test(a_damaged_segment_is_left_for_its_receiver_to_refuse),
        cmocka_unit_test(no_difference_between_headers_is_lost),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
