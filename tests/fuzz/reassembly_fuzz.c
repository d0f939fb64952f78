/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Fragments in any order, size and number. Each is a byte of flags, an id, an offset and a length,
 * and holds the pattern for its place. So whatever comes out must be the pattern.
 */
#include "tests/fuzz/harness.h"

enum {
    IS_LAST = 1 << 0,
    A_SECOND_LATER = 1 << 1,
    FOLLOWS_THE_LAST = 1 << 2,
    OTHER_SOURCE = 1 << 3,
    REPEATS_AT = 4
};

static struct reassembly table;
static uint8_t pattern[UINT16_MAX + RTE_MBUF_DEFAULT_DATAROOM];

static void add(uint8_t flags, uint8_t id, uint16_t offset, uint16_t length, uint64_t now)
{
    static uint8_t found[UINT16_MAX];
    struct rte_mbuf *mbuf = mbuf_with(pattern + offset, length);

    *packet_of(mbuf) = (struct packet){.source = host(flags & OTHER_SOURCE ? 3 : PEER),
                                       .destination = host(US),
                                       .protocol = IPPROTO_UDP,
                                       .arrival.fragment_offset = offset};
    mbuf = reassembly_add(&table, mbuf, id, flags & IS_LAST, now);
    if (mbuf) {
        rte_mbuf_sanity_check(mbuf, 1);
        packet_read(mbuf, found, mbuf->pkt_len);
        assert_true(memcmp(found, pattern, mbuf->pkt_len) == 0);
    }
    rte_pktmbuf_free(mbuf);
    assert_true(table.buffers <= REASSEMBLY_MAX_BUFFERS);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    uint64_t now = 0;
    uint16_t end = 0;

    if (!shared)
        fill_pattern(pattern, 0, sizeof(pattern));
    harness_start();
    reassembly_init(&table, &engine->drops);
    while (input.size > 0) {
        uint8_t flags = take_byte(&input);
        uint8_t id = take_byte(&input);
        uint16_t offset = take_word(&input);
        uint16_t length = take_word(&input) % RTE_MBUF_DEFAULT_DATAROOM;

        now += flags & A_SECOND_LATER ? ticks_from_ms(1000) : 1;
        reassembly_expire(&table, now);
        end = flags & FOLLOWS_THE_LAST ? end : offset;
        for (int i = 0; i <= flags >> REPEATS_AT; i++, end += length)
            add(flags, id, end & ~7, length, now);
    }
    assert_int_equal(table.buffers, rte_mempool_in_use_count(pool));
    reassembly_expire(&table, now + ticks_from_ms(REASSEMBLY_TIMEOUT_MS));
    return check_pool_is_full(NULL);
}
