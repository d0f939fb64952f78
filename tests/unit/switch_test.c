/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/switch.h"
#include "tests/check.h"

#include <errno.h>

static struct l4_switch l4;
static struct binding sockets[30000];

static int reset(void **state)
{
    (void)state;
    memset(&l4, 0, sizeof(l4));
    memset(sockets, 0, sizeof(sockets));
    return 0;
}

static int bind_to(size_t socket, const char *address, uint16_t port)
{
    struct endpoint local = {ip_from_v4(inet_addr(address)), htons(port)};

    return switch_bind(&l4, &sockets[socket], &local, UINT32_MAX - (uint32_t)socket);
}

/* The index of the socket that gets the datagram, or -1. */
static long receiver(const char *address, uint16_t port, uint32_t flow)
{
    struct ip_address destination = ip_from_v4(inet_addr(address));
    struct ip_address source = ip_from_v4(inet_addr("203.0.113.1"));
    const struct binding *binding =
        switch_lookup(&l4, &(struct flow){&destination, &source, htons(port), (uint16_t)flow, 0});

    return binding ? binding - sockets : -1;
}

TEST(address_and_port_must_both_match)
{
    assert_int_equal(bind_to(0, "192.0.2.1", 53), 0);
    assert_int_equal(bind_to(1, "192.0.2.2", 53), 0);
    assert_int_equal(receiver("192.0.2.1", 53, 0), 0);
    assert_int_equal(receiver("192.0.2.2", 53, 0), 1);
    assert_int_equal(receiver("192.0.2.3", 53, 0), -1);
    assert_int_equal(receiver("192.0.2.1", 54, 0), -1);
}

TEST(a_specific_address_beats_the_wildcard_in_either_order)
{
    for (size_t wildcard = 0; wildcard < 2; wildcard++) {
        reset(NULL);
        for (size_t i = 0; i < 2; i++) {
            sockets[i].reuse_address = true;
            assert_int_equal(bind_to(i, i == wildcard ? "0.0.0.0" : "192.0.2.1", 53), 0);
        }
        assert_int_equal(receiver("192.0.2.1", 53, 0), 1 - wildcard);
        assert_int_equal(receiver("192.0.2.2", 53, 0), wildcard);
        switch_unbind(&l4, &sockets[1 - wildcard]);
        assert_int_equal(receiver("192.0.2.1", 53, 0), wildcard);
    }
}

TEST(sharing_needs_the_consent_of_both)
{
    sockets[1].reuse_address = sockets[2].reuse_address = true;
    sockets[3].reuse_port = true;
    assert_int_equal(bind_to(0, "192.0.2.1", 53), 0);
    assert_int_equal(bind_to(1, "192.0.2.1", 53), -EADDRINUSE);
    assert_int_equal(bind_to(1, "0.0.0.0", 53), -EADDRINUSE);
    assert_int_equal(bind_to(1, "0.0.0.0", 54), 0);
    assert_int_equal(bind_to(3, "192.0.2.1", 54), -EADDRINUSE);
    assert_int_equal(bind_to(2, "192.0.2.1", 54), 0);
}

TEST(the_newest_sharer_receives_and_any_may_leave)
{
    for (size_t i = 0; i < 4; i++) {
        sockets[i].reuse_address = true;
        assert_int_equal(bind_to(i, i < 3 ? "192.0.2.1" : "0.0.0.0", 53), 0);
    }
    assert_int_equal(receiver("192.0.2.1", 53, 0), 2);
    switch_unbind(&l4, &sockets[1]);
    switch_unbind(&l4, &sockets[2]);
    switch_unbind(&l4, &sockets[2]);
    assert_int_equal(receiver("192.0.2.1", 53, 0), 0);
    assert_int_equal(receiver("192.0.2.2", 53, 0), 3);
    switch_unbind(&l4, &sockets[0]);
    switch_unbind(&l4, &sockets[3]);
    assert_int_equal(receiver("192.0.2.1", 53, 0), -1);
}

TEST(a_reuseport_group_shares_the_flows)
{
    unsigned flows[4] = {0};

    for (size_t i = 0; i < 4; i++) {
        sockets[i].reuse_port = true;
        assert_int_equal(bind_to(i, "0.0.0.0", 53), 0);
    }
    for (uint32_t flow = 0; flow < 1000; flow++)
        flows[(size_t)receiver("192.0.2.1", 53, flow) % 4]++;
    for (size_t i = 0; i < 4; i++)
        assert_in_range(flows[i], 200, 300);
}

TEST(every_ephemeral_port_is_given_once)
{
    const size_t range = 60999 - 32768 + 1;

    for (size_t i = 0; i < range; i++) {
        assert_int_equal(bind_to(i, "0.0.0.0", 0), 0);
        assert_in_range(ntohs(sockets[i].local.port), 32768, 60999);
        assert_int_equal(receiver("192.0.2.1", ntohs(sockets[i].local.port), 0), i);
    }
    assert_int_equal(bind_to(range, "0.0.0.0", 0), -EADDRINUSE);
}

UNIT_SUITE(switch)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(address_and_port_must_both_match, reset),
        cmocka_unit_test_setup(a_specific_address_beats_the_wildcard_in_either_order, reset),
        cmocka_unit_test_setup(sharing_needs_the_consent_of_both, reset),
        cmocka_unit_test_setup(the_newest_sharer_receives_and_any_may_leave, reset),
        cmocka_unit_test_setup(a_reuseport_group_shares_the_flows, reset),
        cmocka_unit_test_setup(every_ephemeral_port_is_given_once, reset),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
