/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/unit/fixture.h"

#include <rte_eal.h>
#include <stdlib.h>

struct rte_mempool *pool;

int start_eal(void **state)
{
    static char *arguments[] = {
        "test",        "--no-huge",      "-m128",         "--no-pci",
        "--no-shconf", "--no-telemetry", "--log-level=4", "--base-virtaddr=0x200000000000"};

    (void)state;
    if (rte_eal_init(COUNT_OF(arguments), arguments) < 0)
        return -1;
    clock_calibrate();
    pool = pool_create(
        &(struct pool_layout){POOL_SHARED_BUFFERS, .frame_room = RTE_MBUF_DEFAULT_DATAROOM});
    return pool ? 0 : -1;
}

int check_pool_is_full(void **state)
{
    (void)state;
    assert_int_equal(rte_mempool_in_use_count(pool), 0);
    return 0;
}

struct rte_mbuf *mbuf_with(const void *data, size_t length)
{
    struct rte_mbuf *mbuf = rte_pktmbuf_alloc(pool);

    if (!mbuf || length > rte_pktmbuf_tailroom(mbuf))
        abort();
    memcpy(rte_pktmbuf_mtod(mbuf, void *), data, length);
    mbuf->pkt_len = mbuf->data_len = (uint16_t)length;
    return mbuf;
}

void fill_pattern(uint8_t *data, size_t offset, size_t length)
{
    for (size_t i = 0; i < length; i++)
        data[i] = (uint8_t)((offset + i) % 251);
}

void assert_pattern(const struct rte_mbuf *mbuf, size_t length)
{
    static uint8_t expected[UINT16_MAX];
    static uint8_t found[UINT16_MAX];

    if (!mbuf) {
        fail_msg("no datagram");
        return;
    }
    assert_int_equal(mbuf->pkt_len, length);
    rte_mbuf_sanity_check(mbuf, 1);
    fill_pattern(expected, 0, length);
    packet_read(mbuf, found, length);
    assert_memory_equal(found, expected, length);
}
