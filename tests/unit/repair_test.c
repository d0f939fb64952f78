/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An engine whose holder dies at any instruction. A timer's signal stands for the kill: its handler
 * jumps out of the step, which leaves shared memory just as a death would.
 */
#include "poller/base/random.h"
#include "poller/engine/instance.h"
#include "poller/engine/policy.h"
#include "poller/qos/classifier.h"
#include "poller/shm/notify.h"
#include "tests/unit/traffic.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

enum { DEATHS = 200, SOCKS = 2, LONGEST_LIFE_US = 80 };

static sigjmp_buf grave;
static volatile sig_atomic_t is_mortal;
static volatile sig_atomic_t is_armed;
static int lifeline[2];

static struct flow_count {
    uint16_t given;
    uint16_t next; /* the least that may come */
    unsigned missing;
} inbound[SOCKS], outbound;
static unsigned taken_back;

static struct ready_list set;
static struct epitem items[SOCKS];

static void on_timer(int number)
{
    (void)number;
    is_armed = false;
    if (is_mortal)
        siglongjmp(grave, 1);
}

static void count(struct flow_count *flow, uint16_t number)
{
    uint16_t skipped = number - flow->next;

    assert_true(skipped < (uint16_t)(flow->given - flow->next)); /* else repeated, or overtaken */
    flow->missing += skipped;
    flow->next = number + 1;
}

static void offer_traffic(void)
{
    for (unsigned left = (unsigned)random_below(2 * BURST); left > 0; left--) {
        unsigned index = random_below(8) == 0;
        struct udp_frame frame = frame_to_port(PORT + index);

        frame.udp.checksum = 0;
        memcpy(frame.payload, &inbound[index].given, sizeof(uint16_t));
        inbound[index].given++;

        struct rte_mbuf *mbuf = mbuf_with(&frame, sizeof(frame));

        buffer_set_holder(mbuf, HOLDER_NONE);
        stage_mbuf(mbuf);
    }
    for (unsigned left = (unsigned)random_below(BURST); left > 0; left--)
        queue_datagrams(&shared->socks[0], host(PEER), outbound.given++, 1);
}

static void read_wire(void)
{
    for (struct udp_frame frame; take_frame(&frame);)
        if (frame.ethernet.type == htons(ETHER_TYPE_IPV4))
            count(&outbound, frame.udp.source_port);
}

static void read_sock(unsigned index)
{
    struct queue *queue = &shared->socks[index].rx;
    struct spill_view view;
    uint16_t number;

    for (struct rte_mbuf *mbuf; (mbuf = queue_pop(queue)) != NULL; packet_free(mbuf)) {
        packet_read(mbuf, &number, sizeof(number));
        count(&inbound[index], number);
    }
    for (; spill_peek(queue, &view) == 0; spill_consume(queue, &view)) {
        packet_read(&view.head, &number, sizeof(number));
        count(&inbound[index], number);
    }
    assert_int_equal(queue->in.datagrams, queue->out.datagrams);
    assert_int_equal(queue->in.bytes, queue->out.bytes);
    assert_int_equal(queue->in.buffers, queue->out.buffers);
}

/* As an epoll set does: only the socks that it is told of. */
static void read_ready_socks(void)
{
    bool has_doubts = false;

    for (struct epitem *item = atomic_exchange(&set.ready, NULL); item; item = item->next_ready) {
        item->is_ready = false;
        has_doubts |= item == &set.alarm;
        if (item != &set.alarm)
            read_sock((unsigned)(item - items));
    }
    for (unsigned i = 0; i < SOCKS; i++) {
        if (has_doubts && items[i].is_ready == EPITEM_IN_DOUBT) {
            items[i].is_ready = false;
            read_sock(i);
        }
        assert_false(items[i].is_ready);
        assert_int_equal(queue_length(&shared->socks[i].rx), 0);
    }
}

static void step_as_poller(void)
{
    struct itimerval life = {.it_value.tv_usec = 1 + (long)random_below(LONGEST_LIFE_US)};

    if (!is_armed) {
        is_armed = true;
        setitimer(ITIMER_REAL, &life, NULL);
    }
    holder_become(HOLDER_POLLER);
    is_mortal = true;
    engine_try_step(engine, clock_now(), (struct step){.bursts = 4});
    is_mortal = false;
    holder_become(HOLDER_OWNER);
}

static void bury(void)
{
    is_mortal = false;
    holder_become(HOLDER_OWNER);
    pool_use_cache(NULL);
    taken_back += reset_wire();
    read_wire();
    holder_has_gone(shared, HOLDER_POLLER);
    assert_false(shared->sweep_is_due);
}

static void settle(void)
{
    for (int i = 0; i < 10 * BURST; i++) {
        engine_try_step(engine, clock_now(), STEP_ONCE);
        read_wire();
        read_ready_socks();
    }
}

static void endure_deaths(void)
{
    static unsigned deaths;

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timer, .sa_flags = SA_RESTART}, NULL);
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, lifeline), 0);
    close(lifeline[1]);
    engine_watch_holder(HOLDER_POLLER, lifeline[0]);
    set = (struct ready_list){.wake_bit = 0};
    outbound = (struct flow_count){0};
    taken_back = deaths = 0;
    for (unsigned i = 0; i < SOCKS; i++) {
        inbound[i] = (struct flow_count){0};
        items[i] = (struct epitem){.set = &set, .interest = POLLIN};
        sock_add_epitem(open_sock(i, PORT + i), &items[i]);
    }
    engine->now = clock_now();
    inject_arp(ARP_REQUEST, PEER, PEER, US);

    if (sigsetjmp(grave, true)) {
        deaths++;
        bury();
    }
    while (deaths < DEATHS) {
        read_wire();
        read_ready_socks();
        if (!engine->classifier || !engine->classifier->busy_sched_queues)
            offer_traffic();
        step_as_poller();
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    is_armed = false;
    settle();

    unsigned lost = outbound.missing + (uint16_t)(outbound.given - outbound.next) - taken_back;

    for (unsigned i = 0; i < SOCKS; i++)
        lost += inbound[i].missing + (uint16_t)(inbound[i].given - inbound[i].next);
    assert_in_range(lost, 1, engine->drops.count[DROP_PROCESS_DIED]);
    assert_int_equal(shared->socks[0].tx.in.bytes, shared->socks[0].tx.out.bytes);
    engine->drops.count[DROP_PROCESS_DIED] = 0;
    engine_watch_holder(HOLDER_POLLER, -1);
    close(lifeline[0]);
}

TEST(deaths_lose_only_what_is_counted_and_no_buffer)
{
    endure_deaths();
}

TEST(so_do_deaths_while_datagrams_spill)
{
    static struct rte_mbuf *hoard[POOL_SHARED_BUFFERS - POOL_FLOOR_EMPTY];

    spill_memory_attach(spill_memory_create(&shared->spill_memory, UINT64_MAX));
    assert_int_equal(pool_get(pool, hoard, COUNT_OF(hoard)), 0);
    endure_deaths();
    assert_true(shared->socks[0].rx.spill.pushed > 0);
    pool_put(pool, hoard, COUNT_OF(hoard));
    engine->now += ticks_from_ms(TIMER_PERIOD_MS);
    engine_run_timers(engine);
    close(spill_memory_detach());
}

TEST(so_do_deaths_in_the_scheduler)
{
    assert_int_equal(policy_start(shared, true, (uint64_t[MAX_PORTS]){0}), 0);
    assert_int_equal(policy_set_slice(1, &(struct slice_spec){.name = "other"}), 0);
    endure_deaths();
    policy_stop();
}

TEST(the_sweep_takes_a_dead_clients_buffers_and_leaves_the_livings)
{
    struct rte_mbuf *dead[BURST];
    struct rte_mbuf *living[BURST];
    struct sock *sock = open_sock(0, PORT);

    holder_become(holder_of_client(1));
    assert_int_equal(pool_get(pool, dead, BURST), 0);
    queue_datagrams(sock, host(PEER), 1, 3);
    holder_become(holder_of_client(2));
    assert_int_equal(pool_get(pool, living, BURST), 0);

    /* One that is stopped between the stack and its tags holds the sweep off. */
    pool_transit_begin(pool);
    buffer_set_holder(living[0], HOLDER_NONE);
    holder_become(HOLDER_OWNER);
    holder_has_gone(shared, holder_of_client(1));
    assert_true(shared->sweep_is_due);
    holder_become(holder_of_client(2));
    buffer_set_holder(living[0], this_holder);
    pool_transit_end(pool);
    holder_become(HOLDER_OWNER);

    engine_recover(shared, false);
    assert_int_equal(pool->size - pool_free_count(pool), BURST + 3);
    pool_put(pool, living, BURST);
    engine->now = clock_now();
    inject_arp(ARP_REQUEST, PEER, PEER, US);
}

UNIT_SUITE(repair)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(deaths_lose_only_what_is_counted_and_no_buffer, rig_set_up,
                                        rig_tear_down),
        cmocka_unit_test_setup_teardown(so_do_deaths_while_datagrams_spill, rig_set_up,
                                        rig_tear_down),
        cmocka_unit_test_setup_teardown(so_do_deaths_in_the_scheduler, rig_set_up, rig_tear_down),
        cmocka_unit_test_setup_teardown(
            the_sweep_takes_a_dead_clients_buffers_and_leaves_the_livings, rig_set_up,
            rig_tear_down),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
