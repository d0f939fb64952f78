/* SPDX-License-Identifier: BSD-3-Clause */
/* Groups and their source filters, and the IGMP and MLD that tell of them. */
#include "poller/net/groups.h"
#include "tests/unit/traffic.h"
#include "wire/membership.h"

#define GROUP4 "239.129.2.3"
#define GROUP6 "ff0e::1234"
#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})
#define NONE ((const char *const[]){NULL})

enum { INCLUDE, EXCLUDE, REPEAT_MS = 1000 };

static const char *const groups[FAMILY_COUNT] = {GROUP4, GROUP6};
static struct membership members[2];

static void set_filter(unsigned member, bool excludes, const char *const *sources)
{
    struct source_filter filter = {.excludes = excludes};

    for (; *sources; sources++)
        filter.sources[filter.count++] = address(*sources);
    assert_int_equal(groups_set_filter(engine, &members[member], &filter), 0);
    engine_transmit(engine);
}

static void join(unsigned member, const char *group, bool excludes, const char *const *sources)
{
    struct ip_address joined = address(group);

    members[member] = (struct membership){0};
    assert_int_equal(groups_add_member(&shared->groups, &members[member], 0, &joined), 0);
    set_filter(member, excludes, sources);
}

static void leave(unsigned member)
{
    groups_remove_member(engine, &members[member]);
    engine_transmit(engine);
}

static void settle(void)
{
    advance_ms(REPEAT_MS);
    discard_frames();
}

static struct sent take_report(uint8_t type, const char *to)
{
    struct sent sent = take_sent();

    assert_int_equal(sent.payload[0], type);
    assert_address(sent.to, to);
    assert_address(sent.from, ip_is_v4(&sent.to) ? OURS4 : OUR_LINK_LOCAL);
    assert_int_equal(sent.ttl, 1);
    assert_true(sent.has_router_alert);
    return sent;
}

static void expect_record(const char *group, enum record_type type, const char *const *sources)
{
    enum ip_family family = strchr(group, ':') ? FAMILY_IPV6 : FAMILY_IPV4;
    struct sent sent =
        family == FAMILY_IPV4 ? take_report(0x22, "224.0.0.22") : take_report(143, "ff02::16");
    const uint8_t *at = sent.payload + 12;
    uint8_t count = 0;

    assert_address(ip_read(family, at), group);
    for (at += ip_size(family); sources[count]; at += ip_size(family))
        assert_address(ip_read(family, at), sources[count++]);
    assert_memory_equal(sent.payload + 6, ((uint8_t[]){0, 1, (uint8_t)type, 0, 0, count}), 6);
    assert_int_equal(sent.length, at - sent.payload);
}

static struct mac_address expect_old(uint8_t type, const char *to, const char *group)
{
    enum ip_family family = strchr(group, ':') ? FAMILY_IPV6 : FAMILY_IPV4;
    struct sent sent = take_report(type, to);

    assert_int_equal(sent.length, family == FAMILY_IPV4 ? 8 : 24);
    assert_address(ip_read(family, sent.payload + sent.length - ip_size(family)), group);
    return sent.mac;
}

/* The length says the version: 8 or 12 bytes for IGMP, and 24 or 28 for MLD. */
static void query(const char *group, uint16_t code, size_t length)
{
    struct ip_address asked = address(group);
    bool is_v4 = ip_is_v4(&asked);
    const char *all = is_v4 ? "224.0.0.1" : "ff02::1";
    uint8_t igmp[28] = {0x11, (uint8_t)code};
    uint8_t mld[28] = {130, [4] = (uint8_t)(code >> 8), (uint8_t)code};

    ip_write(is_v4 ? igmp + 4 : mld + 8, &asked);
    give(icmp_frame((struct envelope){.from = is_v4 ? "0.0.0.0" : "fe80::2",
                                      .to = ip_is_multicast(&asked) ? group : all,
                                      .ttl = 1},
                    is_v4 ? igmp : mld, length));
}

TEST(a_join_and_a_leave_are_each_told_twice)
{
    for (enum ip_family family = 0; family < FAMILY_COUNT; family++) {
        struct ip_address group = address(groups[family]);

        join(0, groups[family], EXCLUDE, NONE);
        expect_record(groups[family], RECORD_TO_EXCLUDE, NONE);
        advance_ms(REPEAT_MS);
        expect_record(groups[family], RECORD_TO_EXCLUDE, NONE);

        join(1, groups[family], EXCLUDE, NONE);
        leave(0);
        advance_ms(10 * REPEAT_MS);
        assert_int_equal(discard_frames(), 0);

        leave(1);
        expect_record(groups[family], RECORD_TO_INCLUDE, NONE);
        advance_ms(REPEAT_MS);
        expect_record(groups[family], RECORD_TO_INCLUDE, NONE);
        assert_null(groups_find(&shared->groups, 0, &group));
    }
}

/* RFC 3376, sections 3.2 and 5.1. */
TEST(a_report_tells_the_change_in_all_members_filters_together)
{
    join(0, GROUP6, INCLUDE, LIST("1::1", "1::2"));
    expect_record(GROUP6, RECORD_ALLOW, LIST("1::1", "1::2"));
    settle();
    set_filter(0, INCLUDE, LIST("1::2", "1::3"));
    expect_record(GROUP6, RECORD_ALLOW, LIST("1::3"));
    expect_record(GROUP6, RECORD_BLOCK, LIST("1::1"));
    settle();
    join(1, GROUP6, EXCLUDE, LIST("1::3", "1::4"));
    expect_record(GROUP6, RECORD_TO_EXCLUDE, LIST("1::4"));
    settle();
    leave(0);
    expect_record(GROUP6, RECORD_BLOCK, LIST("1::3"));
}

TEST(a_change_that_follows_at_once_costs_the_last_no_repeat)
{
    join(0, GROUP4, INCLUDE, LIST("10.0.0.1"));
    set_filter(0, INCLUDE, LIST("10.0.0.1", "10.0.0.2"));
    advance_ms(REPEAT_MS);
    for (unsigned i = 0; i < 4; i++)
        expect_record(GROUP4, RECORD_ALLOW, LIST(i < 2 ? "10.0.0.1" : "10.0.0.2"));
}

TEST(only_sources_that_somebody_wants_get_in)
{
    struct sock *sock = open_dual_sock(0, PORT);

    for (enum ip_family family = 0; family < FAMILY_COUNT; family++) {
        join(0, groups[family], INCLUDE, LIST(peers[family]));
        give_datagram(BETWEEN(peers[family], groups[family]), 5);
        assert_receives(sock, 5);
        give_datagram(BETWEEN(family == FAMILY_IPV4 ? "10.0.0.1" : "1::1", groups[family]), 5);
        leave(0);
        give_datagram(BETWEEN(peers[family], groups[family]), 5);
        expect_drops(DROP_IP_OTHER_HOST, 2);
    }
}

TEST(a_query_is_answered_in_time_about_what_it_asks)
{
    join(0, GROUP4, EXCLUDE, NONE);
    join(1, "232.0.0.1", INCLUDE, LIST("10.0.0.1"));
    settle();
    query("0.0.0.0", 20, 12);
    query("0.0.0.0", 0xff, 12); /* must not put the answers off */
    advance_ms(2000);
    assert_int_equal(discard_frames(), 2);
    query("232.0.0.1", 1, 12);
    advance_ms(TIMER_PERIOD_MS);
    expect_record("232.0.0.1", RECORD_IS_INCLUDE, LIST("10.0.0.1"));
    query("::", 500, 28);
    advance_ms(500);
    expect_record("ff02::1:ff00:1", RECORD_IS_EXCLUDE, NONE);
    advance_ms(10000);
    assert_int_equal(discard_frames(), 0);
}

TEST(long_delays_are_floating_point)
{
    struct membership_query parsed;

    assert_true(membership_parse_query(FAMILY_IPV4, (uint8_t[12]){0x11, 0xff}, 12, &parsed));
    assert_int_equal(parsed.max_delay_ms, 3174400);
    assert_true(membership_parse_query(FAMILY_IPV4, (uint8_t[8]){0x11, 0xff}, 8, &parsed));
    assert_int_equal(parsed.max_delay_ms, 25500);
    assert_true(
        membership_parse_query(FAMILY_IPV6, (uint8_t[28]){130, [4] = 0x90, 1}, 28, &parsed));
    assert_int_equal(parsed.max_delay_ms, 0x1001 << 4);
}

TEST(an_older_querier_is_spoken_to_in_its_version)
{
    query("0.0.0.0", 10, 8);
    join(0, GROUP4, INCLUDE, LIST("10.0.0.1"));
    assert_mac(expect_old(0x16, GROUP4, GROUP4), (struct mac_address){{1, 0, 0x5e, 1, 2, 3}});
    settle();
    leave(0);
    expect_old(0x17, "224.0.0.2", GROUP4);
    settle();

    query("::", 10, 24);
    advance_ms(TIMER_PERIOD_MS);
    expect_old(131, "ff02::1:ff00:1", "ff02::1:ff00:1");
    join(0, GROUP6, EXCLUDE, NONE);
    leave(0);
    expect_old(131, GROUP6, GROUP6);
    expect_old(132, "ff02::2", GROUP6);
}

/* RFC 3376, section 7.2.1. */
TEST(each_older_version_lapses_by_its_own_timer)
{
    query("0.0.0.0", 0, 8);
    advance_ms(200000);
    query("0.0.0.0", 10, 8);
    join(0, GROUP4, EXCLUDE, NONE);
    expect_old(0x12, GROUP4, GROUP4);
    leave(0); /* which version 1 cannot say */
    advance_ms(61000);
    assert_int_equal(discard_frames(), 0);
    join(0, GROUP4, EXCLUDE, NONE);
    expect_old(0x16, GROUP4, GROUP4);
    settle();
    advance_ms(200000);
    leave(0);
    expect_record(GROUP4, RECORD_TO_INCLUDE, NONE);
}

TEST(a_malformed_query_is_a_named_drop)
{
    const uint8_t mld[28] = {130};

    query("0.0.0.0", 10, 10);
    query("10.0.0.1", 10, 12);
    query("::", 10, 26);
    query("1::1", 10, 28);
    give(icmp_frame((struct envelope){.from = "fe80::2", .to = "ff02::1", .ttl = 2}, mld, 28));
    give(icmp_frame((struct envelope){.from = PEERS6, .to = "ff02::1", .ttl = 1}, mld, 28));
    expect_drops(DROP_QUERY_MALFORMED, 6);
}

TEST(groups_that_all_are_in_or_that_stay_inside_are_not_reported)
{
    join(0, "224.0.0.1", EXCLUDE, NONE);
    join(1, "ff01::9", EXCLUDE, NONE);
    query("0.0.0.0", 1, 12);
    advance_ms(REPEAT_MS);
    assert_int_equal(discard_frames(), 0);
}

TEST(a_join_is_told_when_the_link_comes_up)
{
    configure("[port0]\nip_addr = " OURS4 "/24\n");
    engine_set_link(engine, 0, false);
    join(0, GROUP4, INCLUDE, LIST("10.0.0.1"));
    advance_ms(REPEAT_MS);
    engine_set_link(engine, 0, true);
    expect_record(GROUP4, RECORD_ALLOW, LIST("10.0.0.1"));
}

UNIT_SUITE(membership)
{
    const struct CMUnitTest tests[] = {
        SITE_TEST(a_join_and_a_leave_are_each_told_twice),
        SITE_TEST(a_report_tells_the_change_in_all_members_filters_together),
        SITE_TEST(a_change_that_follows_at_once_costs_the_last_no_repeat),
        SITE_TEST(only_sources_that_somebody_wants_get_in),
        SITE_TEST(a_query_is_answered_in_time_about_what_it_asks),
        SITE_TEST(long_delays_are_floating_point),
        SITE_TEST(an_older_querier_is_spoken_to_in_its_version),
        SITE_TEST(each_older_version_lapses_by_its_own_timer),
        SITE_TEST(a_malformed_query_is_a_named_drop),
        SITE_TEST(groups_that_all_are_in_or_that_stay_inside_are_not_reported),
        SITE_TEST(a_join_is_told_when_the_link_comes_up),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
