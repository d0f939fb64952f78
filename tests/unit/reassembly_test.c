/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/reassembly.h"
#include "tests/unit/fixture.h"
#include "wire/ipv4.h"

#include <rte_ip_frag.h>
#include <rte_random.h>

enum { LARGEST = 65515, AT_MTU_576 = 552, MORE = false, LAST = true };

static struct reassembly table;
static struct drop_counters drops;
static uint64_t now;

static int set_up(void **state)
{
    (void)state;
    drops = (struct drop_counters){0};
    now = ticks_from_ms(1000000);
    reassembly_init(&table, &drops);
    return 0;
}

static int tear_down(void **state)
{
    reassembly_expire(&table, now + ticks_from_ms(REASSEMBLY_TIMEOUT_MS));
    assert_int_equal(table.buffers, 0);
    return check_pool_is_full(state);
}

static struct rte_mbuf *fragment_at(size_t offset, size_t length)
{
    uint8_t data[RTE_MBUF_DEFAULT_DATAROOM];

    fill_pattern(data, offset, length);

    struct rte_mbuf *mbuf = mbuf_with(data, length);

    *packet_of(mbuf) = (struct packet){.source = ip_from_v4(1),
                                       .destination = ip_from_v4(2),
                                       .protocol = IPPROTO_UDP,
                                       .arrival.fragment_offset = (uint16_t)offset};
    return mbuf;
}

static struct rte_mbuf *add(uint32_t id, size_t offset, size_t length, bool is_last)
{
    return reassembly_add(&table, fragment_at(offset, length), id, is_last, now);
}

/* Eight bytes of the datagram of a host that sends nothing else. */
static struct rte_mbuf *add_from(uint32_t sender, size_t offset, bool is_last)
{
    struct rte_mbuf *fragment = fragment_at(offset, 8);

    packet_of(fragment)->source = ip_from_v4(1000 + sender);
    return reassembly_add(&table, fragment, 1, is_last, now);
}

static void assert_whole(struct rte_mbuf *datagram, size_t length)
{
    assert_pattern(datagram, length);
    rte_pktmbuf_free(datagram);
}

static struct rte_mbuf *add_piece_of_largest(size_t index)
{
    size_t offset = index * AT_MTU_576;

    return add(1, offset, RTE_MIN((size_t)AT_MTU_576, LARGEST - offset),
               offset + AT_MTU_576 >= LARGEST);
}

TEST(the_largest_datagram_in_any_order_and_with_repeats)
{
    enum { PIECES = LARGEST / AT_MTU_576 + 1, ROUNDS = 50 };
    size_t order[PIECES];

    rte_srand(1);
    for (size_t i = 0; i < PIECES; i++)
        order[i] = i;
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < PIECES - 1; i++) {
            assert_null(add_piece_of_largest(order[i]));
            assert_null(add_piece_of_largest(order[rte_rand_max(i + 1)]));
        }
        assert_whole(add_piece_of_largest(order[PIECES - 1]), LARGEST);
        for (size_t i = 0; i < PIECES; i++) {
            size_t other = rte_rand_max(i + 1);

            RTE_SWAP(order[i], order[other]);
        }
    }
    assert_int_equal(drops.count[DROP_FRAGMENT_REPEATED], ROUNDS * (PIECES - 1));
}

TEST(a_conflict_drops_the_whole_datagram)
{
    static const struct {
        size_t offset, length;
        bool is_last;
    } conflicts[] = {
        {8, 16, MORE}, {24, 16, MORE}, {16, 8, MORE}, {8, 32, MORE}, /* overlaps */
        {0, 8, LAST},  {16, 16, LAST}, {32, 8, LAST}, {64, 8, LAST}, /* another end */
        {56, 8, MORE}, {48, 8, MORE},                                /* no end there */
    };

    for (uint32_t i = 0; i < COUNT_OF(conflicts); i++) {
        assert_null(add(i, 16, 16, MORE));
        assert_null(add(i, 48, 8, LAST));
        assert_null(add(i, conflicts[i].offset, conflicts[i].length, conflicts[i].is_last));
        assert_int_equal(drops.count[DROP_FRAGMENT_OVERLAP], 3 * (i + 1));
        assert_int_equal(table.buffers, 0);
    }
}

TEST(an_end_before_known_data_is_a_conflict)
{
    assert_null(add(1, 32, 8, MORE));
    assert_null(add(1, 8, 8, LAST));
    assert_int_equal(drops.count[DROP_FRAGMENT_OVERLAP], 2);
}

TEST(impossible_fragments_are_dropped)
{
    assert_null(add(1, 0, 12, MORE));
    assert_null(add(1, 8, 0, LAST));
    assert_null(add(1, 65512, 4, LAST));
    assert_int_equal(drops.count[DROP_FRAGMENT_MALFORMED], 3);
}

TEST(each_part_of_the_key_keeps_datagrams_apart)
{
    struct rte_mbuf *others[] = {fragment_at(8, 3), fragment_at(8, 3), fragment_at(8, 3)};

    packet_of(others[0])->source = ip_from_v4(3);
    packet_of(others[1])->destination = ip_from_v4(3);
    packet_of(others[2])->protocol = IPPROTO_ICMP;
    assert_null(add(1, 0, 8, MORE));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_null(reassembly_add(&table, others[i], 1, LAST, now));
    assert_null(add(2, 8, 3, LAST));
    assert_whole(add(1, 8, 5, LAST), 13);
}

TEST(an_incomplete_datagram_expires)
{
    assert_null(add(1, 0, 8, MORE));
    now += ticks_from_ms(REASSEMBLY_TIMEOUT_MS - 1);
    assert_null(add(1, 8, 8, MORE));
    assert_null(add(2, 0, 8, MORE));
    reassembly_expire(&table, now);
    assert_int_equal(drops.count[DROP_FRAGMENT_EXPIRED], 0);
    reassembly_expire(&table, now + ticks_from_ms(1));
    assert_int_equal(drops.count[DROP_FRAGMENT_EXPIRED], 2);
    assert_whole(add(2, 8, 8, LAST), 16);
}

TEST(a_datagram_is_given_up_when_its_source_has_moved_on)
{
    for (unsigned others = REASSEMBLY_MAX_DISTANCE - 1; others <= REASSEMBLY_MAX_DISTANCE;
         others++) {
        assert_null(add(7, 8, 8, LAST));
        for (unsigned i = 0; i < others; i++) {
            assert_whole(add(8, 0, 8, LAST), 8);
            assert_whole(add_from(i, 0, LAST), 8);
        }
        if (others < REASSEMBLY_MAX_DISTANCE)
            assert_whole(add(7, 0, 8, MORE), 16);
    }
    assert_null(add(7, 0, 8, MORE));
    assert_whole(add(7, 8, 3, LAST), 11);
    assert_int_equal(drops.count[DROP_FRAGMENT_EXPIRED], 1);
}

/* Returns how many datagrams come whole. */
static unsigned interleave_senders(uint32_t senders)
{
    unsigned whole = 0;

    for (uint32_t i = 0; i < senders; i++)
        assert_null(add_from(i, 0, MORE));
    for (uint32_t i = 0; i < senders; i++) {
        struct rte_mbuf *datagram = add_from(i, 8, LAST);

        whole += datagram != NULL;
        rte_pktmbuf_free(datagram);
    }
    return whole;
}

TEST(of_too_many_senders_as_many_get_through_as_fit)
{
    assert_int_equal(interleave_senders(REASSEMBLY_MAX_BUFFERS - 1), REASSEMBLY_MAX_BUFFERS - 1);
    assert_in_range(interleave_senders(2 * REASSEMBLY_MAX_BUFFERS), REASSEMBLY_MAX_BUFFERS - 64,
                    REASSEMBLY_MAX_BUFFERS);
}

TEST(a_pool_that_is_short_keeps_its_last_buffers)
{
    static struct rte_mbuf *taken[POOL_SHARED_BUFFERS - POOL_FLOOR_BACKLOG];

    assert_int_equal(rte_pktmbuf_alloc_bulk(pool, taken, COUNT_OF(taken)), 0);
    for (uint32_t i = 0; i < POOL_FLOOR_BACKLOG; i++)
        assert_null(add_from(i, 0, MORE));
    assert_int_equal(table.buffers, REASSEMBLY_ASSURED_BUFFERS);
    rte_pktmbuf_free_bulk(taken, COUNT_OF(taken));
}

TEST(a_flood_takes_bounded_memory_and_blocks_nobody)
{
    for (uint32_t sender = 0; sender < 14000; sender++)
        assert_null(add_from(sender, 0, MORE));
    assert_int_equal(rte_mempool_in_use_count(pool), REASSEMBLY_MAX_BUFFERS);
    for (size_t offset = 0; offset < 65000; offset += 16) {
        assert_null(add(99, offset, 8, MORE));
        assert_true(rte_mempool_in_use_count(pool) <= REASSEMBLY_MAX_BUFFERS);
    }
    assert_true(drops.count[DROP_FRAGMENT_EVICTED] > 9000);
    assert_null(add(1, 0, 8, MORE));
    for (uint32_t sender = 20000; sender < 20010; sender++)
        assert_null(add_from(sender, 0, MORE));
    assert_whole(add(1, 8, 8, LAST), 16);
}

/* Whether rte_ip_frag's table reassembles `count` fragments, the second of which may come twice. */
static bool dpdk_reassembles(size_t count, bool repeat)
{
    struct rte_ip_frag_tbl *dpdk = rte_ip_frag_table_create(4, 4, 4, UINT32_MAX, SOCKET_ID_ANY);
    struct rte_ip_frag_death_row dead = {0};
    struct rte_mbuf *whole = NULL;

    for (size_t i = 0; i < count + repeat; i++) {
        size_t index = repeat && i > 1 ? i - 1 : i;
        struct rte_mbuf *mbuf = fragment_at(index * 8, 8);
        struct ipv4_fields fields = {.payload_length = 8,
                                     .fragment_offset = (uint16_t)(index * 8),
                                     .more_fragments = index < count - 1};

        ipv4_write(packet_push(mbuf, sizeof(struct ipv4_header)), &fields, true);
        mbuf->l3_len = sizeof(struct ipv4_header);
        whole =
            rte_ipv4_frag_reassemble_packet(dpdk, &dead, mbuf, 0, rte_pktmbuf_mtod(mbuf, void *));
    }
    rte_pktmbuf_free(whole);
    rte_ip_frag_free_death_row(&dead, 0);
    rte_ip_frag_table_destroy(dpdk);
    return whole != NULL;
}

/* The reason for reassembly.c. If this fails, see whether DPDK's table can now replace it. */
TEST(dpdks_table_falls_short)
{
    assert_true(dpdk_reassembles(4, false));
    assert_false(dpdk_reassembles(4, true));
    assert_false(dpdk_reassembles(RTE_LIBRTE_IP_FRAG_MAX_FRAG + 1, false));
    assert_true(RTE_LIBRTE_IP_FRAG_MAX_FRAG < LARGEST / AT_MTU_576);
}

UNIT_SUITE(reassembly)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_largest_datagram_in_any_order_and_with_repeats, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_conflict_drops_the_whole_datagram, set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_end_before_known_data_is_a_conflict, set_up, tear_down),
        cmocka_unit_test_setup_teardown(impossible_fragments_are_dropped, set_up, tear_down),
        cmocka_unit_test_setup_teardown(each_part_of_the_key_keeps_datagrams_apart, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(an_incomplete_datagram_expires, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_datagram_is_given_up_when_its_source_has_moved_on, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(of_too_many_senders_as_many_get_through_as_fit, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_pool_that_is_short_keeps_its_last_buffers, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_flood_takes_bounded_memory_and_blocks_nobody, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(dpdks_table_falls_short, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, start_eal, NULL);
}
