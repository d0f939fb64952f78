/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/base/heap.h"
#include "poller/net/deliver.h"
#include "tests/unit/rig.h"

#include <pthread.h>
#include <rte_random.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PORT = 9, LONGEST = 65507 };

static struct sock *sock;

static int set_up(void **state)
{
    rig_set_up(state);
    spill_memory_attach(spill_memory_create(&shared->spill_memory, UINT64_MAX));
    sock = open_sock(0, PORT);
    sock->rx.limit = INT_MAX;
    return 0;
}

static off_t memory_in_use(void)
{
    struct stat status;

    assert_int_equal(fstat(spill_memory_file(), &status), 0);
    return status.st_blocks;
}

static int tear_down(void **state)
{
    advance_ms(10000);

    off_t left = memory_in_use();

    close(spill_memory_detach());
    rig_tear_down(state);
    assert_int_equal(left, 0);
    return 0;
}

/* A datagram with the pattern, and its number in the metadata. */
static void give(uint32_t number, size_t length)
{
    struct rte_mbuf *head = NULL;
    size_t at = 0;

    do {
        uint8_t data[1480];
        size_t size = RTE_MIN(sizeof(data), length - at);

        fill_pattern(data, at, size);
        if (head)
            rte_pktmbuf_chain(head, mbuf_with(data, size));
        else
            head = mbuf_with(data, size);
        at += size;
    } while (at < length);
    packet_of(head)->queued.drops_before = number;
    engine->pool_spare = 0;
    deliver(engine, sock, &head, 1);
}

static void assert_next(uint32_t number, size_t length)
{
    struct rte_mbuf *mbuf = queue_pop(&sock->rx) ?: spill_pop(&sock->rx, pool);

    assert_pattern(mbuf, length);
    assert_int_equal(packet_of(mbuf)->queued.drops_before, number);
    rte_pktmbuf_free(mbuf);
}

/* Every length around a chunk's size, and so every way of meeting its end. */
static size_t length_of(uint32_t number)
{
    return number % 97 == 0 ? LONGEST : number % 7 == 0 ? CHUNK_SIZE - number % 200 : number % 61;
}

TEST(order_and_bytes_hold_as_the_queue_grows_and_empties)
{
    uint32_t given = 0;
    uint32_t taken = 0;

    rte_srand(1);
    for (int round = 0; round < 12; round++) {
        for (uint64_t left = 500 + rte_rand_max(1000); left > 0; left--, given++)
            give(given, length_of(given));
        for (uint32_t end = round % 3 ? given - 100 : given; taken < end; taken++)
            assert_next(taken, length_of(taken));
        advance_ms(round % 2 * TIMER_PERIOD_MS);
    }
    assert_true(memory_in_use() > 0);
    assert_int_equal(queue_length(&sock->rx), given - taken);
    queue_purge(&sock->rx, &engine->drops);
    expect_drops(DROP_SOCKET_CLOSED, given - taken);
}

TEST(a_shortage_drops_only_what_does_not_fit)
{
    enum { COUNT = 1000 };

    shared->spill_memory.words = 1;
    for (uint32_t i = 0; i < COUNT; i++)
        give(i, 4000);

    uint32_t kept = (uint32_t)queue_length(&sock->rx);

    assert_in_range(kept - rte_ring_count(sock->rx.ring), 230, 64 * CHUNK_SIZE / 4000);
    expect_drops(DROP_SOCKET_SHARE, COUNT - kept);
    for (uint32_t i = 0; i < kept - 1; i++)
        assert_next(i, 4000);
    give(COUNT, LONGEST);
    assert_next(kept - 1, 4000);
    assert_next(COUNT, LONGEST);
}

enum { RACED = 300000 };

/* Counts those that come in order. */
static void *read_all(void *count)
{
    for (uint32_t *next = count, number = 0; number < RACED - 1;) {
        struct rte_mbuf *mbuf = queue_pop(&sock->rx) ?: spill_pop(&sock->rx, pool);

        if (!mbuf) {
            sched_yield();
            continue;
        }
        number = packet_of(mbuf)->queued.drops_before;
        *next += number == *next;
        rte_pktmbuf_free(mbuf);
    }
    return NULL;
}

TEST(a_reader_that_races_the_engine_gets_all_in_order)
{
    uint32_t in_order = 0;
    pthread_t reader;

    heap_free(sock->rx.ring);
    sock->rx.ring = queue_ring_create(1);
    assert_int_equal(pthread_create(&reader, NULL, read_all, &in_order), 0);
    for (uint32_t i = 0; i < RACED; i++) {
        give(i, i % 50);
        if (i % 16 == 0)
            spills_run_timers(&engine->spills, engine->now);
    }
    pthread_join(reader, NULL);
    assert_int_equal(in_order, RACED);
}

/* An emulator's large pages are made of the host's small ones, so this touches all of those. */
TEST(a_page_of_several_chunks_goes_with_the_last_of_them)
{
    struct chunk_cache *cache = &engine->spills.chunks;
    size_t page = (size_t)getpagesize();
    uint32_t first = chunk_take(cache, engine->now);
    uint32_t second = chunk_take(cache, engine->now);
    uint8_t *kept = spill_memory_at(second);

    memset(spill_memory_at(RTE_ALIGN_FLOOR(first, page)), 0, page);
    kept[CHUNK_SIZE - 1] = 1;
    chunk_give(cache, first);
    advance_ms(10000);
    assert_int_equal(kept[CHUNK_SIZE - 1], 1);
    memset(spill_memory_at(RTE_ALIGN_FLOOR(second, page)), 0, page);
    chunk_give(cache, second);
    advance_ms(10000);
    assert_int_equal(memory_in_use(), 0);
}

#define SPILL_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

UNIT_SUITE(spill)
{
    const struct CMUnitTest tests[] = {
        SPILL_TEST(order_and_bytes_hold_as_the_queue_grows_and_empties),
        SPILL_TEST(a_shortage_drops_only_what_does_not_fit),
        SPILL_TEST(a_page_of_several_chunks_goes_with_the_last_of_them),
        SPILL_TEST(a_reader_that_races_the_engine_gets_all_in_order),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
