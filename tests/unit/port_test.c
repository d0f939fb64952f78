/* SPDX-License-Identifier: BSD-3-Clause */
/* A port's backlog, and drivers that call cancellation points. */
#include "poller/port/port.h"
#include "tests/unit/rig.h"

#include <pthread.h>
#include <rte_ethdev.h>
#include <rte_malloc.h>

static unsigned frame[ETHER_MIN_FRAME / sizeof(unsigned)]; /* starts with its number */
static int state_in_driver;

static void record_cancel_state(void)
{
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state_in_driver);
    pthread_setcancelstate(state_in_driver, NULL);
}

static uint16_t on_transmit(uint16_t port, uint16_t queue, struct rte_mbuf **frames, uint16_t count,
                            void *context)
{
    (void)port, (void)queue, (void)frames, (void)context;
    record_cancel_state();
    return count;
}

static int cancel_state_of_a_send(void)
{
    uint16_t id = shared->ports[0].id;
    const struct rte_eth_rxtx_callback *spy = rte_eth_add_tx_callback(id, 0, on_transmit, NULL);

    state_in_driver = -1;
    port_send(engine, 0, mbuf_with(frame, sizeof(frame)));
    port_flush(engine, 0);
    rte_eth_remove_tx_callback(id, 0, spy);
    rte_free((void *)spy);
    return state_in_driver;
}

static void receive_one(void)
{
    struct rte_mbuf *frames[BURST];

    stage(frame, sizeof(frame), 0);
    assert_int_equal(port_receive(engine, 0, frames), 1);
    rte_pktmbuf_free(frames[0]);
}

TEST(a_driver_with_cancellation_points_runs_with_cancellation_off)
{
    shared->ports[0].io = PORT_IO_CANCELLABLE;
    receive_one();
    assert_int_equal(cancel_state_of_a_send(), PTHREAD_CANCEL_DISABLE);
    record_cancel_state();
    assert_int_equal(state_in_driver, PTHREAD_CANCEL_ENABLE);
}

TEST(a_polling_peer_is_trusted_only_from_its_first_frame)
{
    shared->ports[0].io = PORT_IO_CANCELLABLE_UNTIL_RX;
    assert_int_equal(port_receive(engine, 0, (struct rte_mbuf *[BURST]){0}), 0);
    assert_int_equal(cancel_state_of_a_send(), PTHREAD_CANCEL_DISABLE);
    receive_one();
    assert_int_equal(cancel_state_of_a_send(), PTHREAD_CANCEL_ENABLE);
}

TEST(a_device_that_takes_part_of_the_backlog_gets_the_rest_in_order)
{
    for (frame[0] = 0; frame[0] < WIRE_SLOTS + BURST; frame[0]++)
        port_send(engine, 0, mbuf_with(frame, sizeof(frame)));
    for (unsigned expected = 0; expected < WIRE_SLOTS + BURST; expected++) {
        port_flush(engine, 0);
        assert_int_equal(take_bytes(frame, sizeof(frame)), sizeof(frame));
        assert_int_equal(frame[0], expected);
    }
    assert_int_equal(engine->backlogged_ports, 0);
}

UNIT_SUITE(port)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(
            a_driver_with_cancellation_points_runs_with_cancellation_off, rig_set_up,
            rig_tear_down),
        cmocka_unit_test_setup_teardown(a_polling_peer_is_trusted_only_from_its_first_frame,
                                        rig_set_up, rig_tear_down),
        cmocka_unit_test_setup_teardown(
            a_device_that_takes_part_of_the_backlog_gets_the_rest_in_order, rig_set_up,
            rig_tear_down),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
