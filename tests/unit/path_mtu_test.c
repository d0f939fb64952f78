/* SPDX-License-Identifier: BSD-3-Clause */
/* Path MTUs: what lowers one, and for how long. */
#include "tests/unit/traffic.h"

#define FAR4 "198.51.100.2"
#define FAR6 "2001:db8:1::2"

static unsigned mtu_to(const char *text)
{
    struct ip_address destination = address(text);

    return path_mtu(&shared->paths, &destination);
}

static void report(const char *destination, uint32_t mtu)
{
    if (strchr(destination, ':'))
        give(error_frame(ICMP6_TYPE_TOO_BIG, 0, mtu, destination));
    else
        give(error_frame(ICMP_TYPE_UNREACHABLE, 4, mtu, destination));
}

TEST(a_report_only_lowers_and_only_its_own_path)
{
    open_dual_sock(0, PORT);
    report(FAR4, 1000);
    report(FAR6, 1400);
    report(FAR4, 1200);
    report(FAR6, 0x10000 + 1300);
    assert_int_equal(mtu_to(FAR4), 1000);
    assert_int_equal(mtu_to(FAR6), 1400);
    assert_int_equal(mtu_to(PEERS4), UINT16_MAX);

    uint32_t version = shared->paths.version;

    report(FAR4, 900);
    assert_int_equal(mtu_to(FAR4), 900);
    assert_int_equal(shared->paths.count, 2);
    assert_int_not_equal(shared->paths.version, version);
}

TEST(a_report_that_concerns_no_socket_changes_nothing)
{
    report(FAR4, 1000);
    expect_drops(DROP_ICMP_IGNORED, 1);
    assert_int_equal(mtu_to(FAR4), UINT16_MAX);
}

TEST(ipv6_never_goes_below_its_least_mtu)
{
    open_dual_sock(0, PORT);
    report(FAR6, 1279);
    assert_int_equal(mtu_to(FAR6), UINT16_MAX);
    report(FAR6, 1280);
    assert_int_equal(mtu_to(FAR6), 1280);
}

TEST(a_path_is_forgotten_ten_minutes_after_it_was_lowered)
{
    open_dual_sock(0, PORT);
    report(FAR4, 1000);
    advance_ms(60000);
    report(FAR6, 1300);
    advance_ms(539000);
    assert_int_equal(mtu_to(FAR4), 1000);

    uint32_t version = shared->paths.version;

    advance_ms(2000);
    assert_int_equal(mtu_to(FAR4), UINT16_MAX);
    assert_int_equal(mtu_to(FAR6), 1300);
    assert_int_not_equal(shared->paths.version, version);
    advance_ms(60000);
    assert_int_equal(shared->paths.count, 0);
}

TEST(a_full_table_forgets_old_paths_first)
{
    const unsigned paths = 8 * MAX_PATHS;

    shared->paths.seed = 1;
    for (unsigned i = 0; i < paths; i++) {
        struct ip_address destination = host(i);

        path_lower_mtu(&shared->paths, &destination, 600 + i, engine->now + i);
    }
    assert_int_equal(shared->paths.count, MAX_PATHS);
    for (unsigned i = paths - 100; i < paths; i++) {
        struct ip_address destination = host(i);

        assert_int_equal(path_mtu(&shared->paths, &destination), 600 + i);
    }
}

TEST(an_echo_reply_fits_the_path)
{
    open_dual_sock(0, PORT);
    report(FAR6, 1280);
    give_echo_request(BETWEEN(FAR6, OURS6), 1400);
    assert_int_equal(take_sent().length, 1280 - sizeof(struct ipv6_header));
    assert_int_equal(discard_frames(), 1);

    report(FAR4, 0); /* a router from before RFC 1191 */
    give_echo_request(BETWEEN(FAR4, OURS4), 1400);
    assert_int_equal(discard_frames(), 3);
}

UNIT_SUITE(path_mtu)
{
    const struct CMUnitTest tests[] = {
        SITE_TEST(a_report_only_lowers_and_only_its_own_path),
        SITE_TEST(a_report_that_concerns_no_socket_changes_nothing),
        SITE_TEST(ipv6_never_goes_below_its_least_mtu),
        SITE_TEST(a_path_is_forgotten_ten_minutes_after_it_was_lowered),
        SITE_TEST(a_full_table_forgets_old_paths_first),
        SITE_TEST(an_echo_reply_fits_the_path),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
