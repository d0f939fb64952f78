/* SPDX-License-Identifier: BSD-3-Clause */
/* Rules: their text, what they match, and atomic changes. */
#include "tests/unit/users.h"

static uint64_t packets_of(int id)
{
    uint64_t packets = 0;

    assert_int_equal(policy_rule_counters((uint32_t)id, &packets, &(uint64_t){0}), 0);
    return packets;
}

static void assert_listed(const char *expected)
{
    json_t *page = policy_list_rules(0);
    char text[4096] = "";
    json_t *rule;
    size_t i;

    json_array_foreach (json_object_get(page, "rules"), i, rule)
        snprintf(text + strlen(text), sizeof(text) - strlen(text), "%s\n",
                 json_string_value(json_object_get(rule, "rule")));
    json_decref(page);
    assert_string_equal(text, expected);
}

TEST(every_field_matches_exactly_by_prefix_by_mask_and_by_range)
{
    static const char *const cases[][2] = {
        {"src_ip=192.0.2.2", "src_ip=192.0.2.1"},
        {"dst_ip=192.0.0.0/22", "dst_ip=192.0.0.0/23"},
        {"src_ip=0.0.0.0/0", "src_ip=::/0"},
        {"src_port=7-9", "src_port=8-9"},
        {"dst_port=4000-4789", "dst_port=4790-65535"},
        {"proto=udp", "proto=6"},
        {"dscp=0", "dscp=46"},
        {"vlan=0", "vlan=1"},
        {"dir=in", "dir=out"},
        {"vni=0x445", "vni=1092"},
        {"teid=0x100/0xf00", "teid=0x200/0xf00"},
        {"qfi=9", "qfi=8"},
        {"gtp_type=255", "gtp_type=254"},
        {"inner_src_ip=10.0.0.0/8", "inner_src_ip=192.0.2.2"},
        {"inner_dst_ip=198.51.100.1", "inner_dst_ip=::/0"},
        {"inner_src_port=7", "inner_src_port=0/1"},
        {"inner_dst_port=80-80", "inner_dst_port=2152"},
        {"inner_proto=17", "inner_proto=tcp"},
        {"inner_dscp=46", "inner_dscp=0"},
        {"vni=1093 teid=263", "vni=1093 teid=7"},
    };
    struct sock *sock = open_sock(0, VXLAN);
    char text[128];

    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        snprintf(text, sizeof(text), "%s drop", cases[i / 2][i % 2]);
        change(POLICY_RULE_REPLACE, text);
        give(in_vxlan(1093, in_gtpu(263, user_frame(80, 46, 1))));
        if (read_number(sock) != (i % 2 ? 1 : -1))
            fail_msg("%s", text);
        expect_drops(DROP_RULE, i % 2 == 0);
    }
}

TEST(what_is_no_tunnel_is_delivered_and_lacks_the_tunnels_fields)
{
    struct sock *sock = open_sock(0, GTPU);

    change(POLICY_RULE_LOAD,
           "teid=0/0 drop\nvni=0 drop\ninner_dscp=0 drop\ninner_dst_port=0-9 drop");
    give(datagram_frame(BETWEEN(PEERS4, OURS4), PEER_PORT, GTPU, 40));
    assert_receives(sock, 40);
}

TEST(priority_then_a_drop_then_the_narrower_rule_wins_and_a_count_hides_none)
{
    struct sock *sock = open_sock(0, GTPU);
    int wide = change(POLICY_RULE_ADD, "dst_port=2152 lane=1");
    int narrow = change(POLICY_RULE_ADD, "teid=7 set_dscp=10");
    int counting = change(POLICY_RULE_ADD, "priority=9 count");
    struct frame frame = in_gtpu(7, user_frame(80, 0, 1));
    uint64_t bytes;

    give(frame);
    assert_int_equal(packet_of(queue_peek(&sock->rx))->tos, 10 << 2);
    change(POLICY_RULE_ADD, "dir=in drop");
    give(frame);
    expect_drops(DROP_RULE, 1);

    int high = change(POLICY_RULE_ADD, "priority=1 lane=2");

    give(frame);
    assert_true(packets_of(wide) == 0 && packets_of(narrow) == 1 && packets_of(high) == 1);
    policy_rule_counters((uint32_t)counting, &(uint64_t){0}, &bytes);
    assert_int_equal(bytes, 3 * (frame.length - IP_AT));
}

TEST(a_drop_spares_a_closed_port_its_answer)
{
    change(POLICY_RULE_ADD, "src_ip=192.0.2.2 dst_port=9000 drop");
    give(datagram_frame(BETWEEN(PEERS4, OURS4), PEER_PORT, 9000, 10));
    expect_drops(DROP_RULE, 1);
    assert_int_equal(discard_frames(), 0);
}

TEST(a_rule_is_listed_as_it_can_be_loaded)
{
    static const char plain[] =
        "src_port=1-2 dst_port=0x100/0xff00 dir=out src_ip=10.0.0.0/8 proto=udp priority=3 drop\n"
        "vni=1093 teid=7 inner_src_ip=198.51.100.0/24 slice=urllc\n"
        "inner_dst_ip=2001:db8::/33 lane=7 socket=2 set_dscp=46\n"
        "teid=0/0 count\n";

    change(POLICY_SLICE_ADD, "URLLC");
    assert_int_equal(
        change(POLICY_RULE_LOAD,
               "\xef\xbb\xbf# rules\r\n\r\n SRC_IP = 10.1.2.3/8, Proto=17 src_port=1-0x2 "
               "dst_port=0X100/0xFF00 dir=OUT priority=3 Drop\r\n"
               "vni=0x445\tteid=007 inner_src_ip=\"198.51.100.0/24\" slice=Urllc count# why\r\n"
               "lane=7 inner_dst_ip=2001:DB8::/33 set_dscp=46 socket=2 ; too\rgtp_type=0/0 count"),
        4);
    assert_listed(plain);
    change(POLICY_RULE_REPLACE, plain);
    assert_listed(plain);
    assert_int_equal(change(POLICY_RULE_DEL, "teid=7 vni=1093 inner_src_ip=198.51.100.9/24"), 1);
    assert_int_equal(change(POLICY_RULE_DEL, " 1 "), 1);
    assert_int_equal(try_change(POLICY_RULE_DEL, "1"), -ENOENT);
    assert_int_equal(change(POLICY_RULE_DEL, "All"), 2);
    assert_false(engine->classifies_input && !shared->policy.has_slices);
}

TEST(one_wrong_line_changes_nothing_and_is_named_with_its_field)
{
    static const char *const cases[][2] = {
        {"teid=4294967296 drop", "teid=4294967296: write a number"},
        {"tied=1 drop", "tied: unknown field"},
        {"teid=1", "no action"},
        {"teid=1 teid=2 drop", "teid: it is given twice"},
        {"dst_port=9-8 drop", "dst_port=9-8"},
        {"vni=1-2 drop", "vni=1-2"},
        {"teid=3/1 drop", "teid=3/1"},
        {"src_ip=10.0.0.0/33 drop", "src_ip=10.0.0.0/33"},
        {"src_ip=10.0.0.1 dst_ip=::1 drop", "dst_ip=::1"},
        {"lane=8", "lane=8"},
        {"slice=none", "slice=none"},
        {"drop lane=1", "drop:"},
        {"drop=1", "drop=1"},
        {"qfi drop", "qfi="},
        {"dir=up drop", "dir=up"},
    };
    char text[128];

    change(POLICY_RULE_LOAD, "teid=1 drop\nteid=2 drop");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        snprintf(text, sizeof(text), "teid=1 lane=1\n\nvni=3 drop\n%s\n", cases[i][0]);
        assert_true(try_change(i % 2 ? POLICY_RULE_LOAD : POLICY_RULE_REPLACE, text) < 0);
        if (refusal.line != 4 || !strstr(refusal.text, cases[i][1]))
            fail_msg("line %u: %s", refusal.line, refusal.text);
        assert_listed("teid=1 drop\nteid=2 drop\n");
    }
}

static int load_many(const char *before, const char *after, unsigned count)
{
    char *text = malloc(count * (size_t)48);
    char *out = text;

    for (unsigned i = 0; i < count; i++)
        out += sprintf(out, "%s%u%s\n", before, i + 1, after);

    int result = try_change(POLICY_RULE_REPLACE, text);

    free(text);
    return result;
}

TEST(each_limit_is_reached_and_then_refused)
{
    struct sock *sock = open_sock(0, GTPU);

    assert_int_equal(load_many("priority=", " drop", MAX_ALIKE_RULES), MAX_ALIKE_RULES);
    assert_int_equal(try_change(POLICY_RULE_ADD, "drop"), -ENOSPC);
    change(POLICY_RULE_DEL, "all");
    assert_int_equal(load_many("teid=0/", " drop", MAX_SUBTABLES + 1), -ENOSPC);
    assert_int_equal(refusal.line, MAX_SUBTABLES + 1);
    assert_int_equal(load_many("teid=", " drop", MAX_RULES), MAX_RULES);
    assert_int_equal(try_change(POLICY_RULE_ADD, "teid=0 drop"), -ENOSPC);
    give(in_gtpu(MAX_RULES, user_frame(80, 0, 1)));
    give(in_gtpu(MAX_RULES + 1, user_frame(80, 0, 2)));
    expect_drops(DROP_RULE, 1);
    assert_int_equal(read_number(sock), 2);
}

#define CREATE \
    "{\"operation\": \"create\",\n \"slice\": {\"name\": \"a\", \"max\": 1e7},\n \"flows\": [\n"

TEST(an_intent_makes_its_slice_have_just_its_flows_or_removes_it)
{
    assert_int_equal(try_change(POLICY_RULE_ADD, "drop; teid=9"), -EINVAL);
    change(POLICY_RULE_ADD, "teid=9 drop");
    assert_int_equal(
        change(POLICY_INTENT, CREATE "{\"TEID\": 0x10}, // one\r\n{\"teid\": 2, \"lane\": 3},]}"),
        2);
    assert_listed("teid=9 drop\nteid=16 slice=a\nteid=2 slice=a lane=3\n");
    assert_int_equal(try_change(POLICY_SLICE_DEL, "a"), -EBUSY);
    assert_int_equal(change(POLICY_INTENT, CREATE "{\"teid\": \"16\"}]}"), 1);
    assert_listed("teid=9 drop\nteid=16 slice=a\n");
    for (int expected = 1; expected >= 0; expected--)
        assert_int_equal(
            change(POLICY_INTENT, "{\"operation\": \"remove\", \"slice\": {\"name\": \"A\"}}"),
            expected);
    assert_listed("teid=9 drop\n");
    assert_false(shared->policy.has_slices);
}

TEST(an_intents_version_may_be_a_string)
{
    assert_int_equal(change(POLICY_INTENT, CREATE "{\"teid\": 1}], \"version\": \"1\"}"), 1);
    assert_listed("teid=1 slice=a\n");
}

TEST(a_wrong_intent_changes_nothing_and_is_named_with_its_line)
{
    static const struct {
        const char *text;
        unsigned line;
        const char *message;
    } cases[] = {
        {CREATE "{\"teid\": 1, \"inner_src_ip\": \"::/0\"},\n{\"vni\": 1,\n\"teid\": -1}]}", 6,
         "teid=-1"},
        {CREATE "{\"teid\": 1},\n7]}", 5, "flows: write an object"},
        {CREATE "{\"drop\": true}]}", 4, "drop:"},
        {CREATE "{\"teid\": null, \"lane\": 1}]}", 4, "all traffic"},
        {CREATE "{\"teid\": 1}\n{}]}", 5, "not JSON"},
        {CREATE "{\"teid\": 1,\n{\"teid\": 2},\n{\"teid\": 3}]}", 5, "not JSON"},
        {CREATE "{\"teid\": 1},\n{\"teid\": 2, \"teid\": 3}]}", 5, "teid: it is given twice"},
        {CREATE "{\"teid\": 1],\n\"version\": 1}", 4, "'}' expected"},
        {"{[\"operation\": \"create\",\n\"flows\": []}", 1, "not JSON"},
        {CREATE "{\"teid\": 1},\n,{\"teid\": 2}]}", 5, "not JSON"},
        {CREATE "{\"teid\": 1},\n{\"teid\": 2}\n],\n\"version\" 1}", 7, "not JSON"},
        {CREATE "{\"teid\": 1},\n{\"teid\": 2}", 5, "not JSON"},
        {CREATE "{\"teid\": 1}]}\n[]", 5, "not JSON"},
        {"{\"operation\" \"create\",\n\"flows\": [\n{}\n]}", 1, "not JSON"},
        {"{\"flows\": [],\n\"operation\": \"create\", \"slice\": {\"name\": \"a\",\n\"max\": "
         "\"1X\"}}",
         3, "max=1x"},
        {"{\"slice\": {},\n\"operation\": \"make\"}", 2, "operation:"},
        {"{\n\n\"version\": 2}", 3, "version:"},
        {"{\n\"version\": \"2\"}", 2, "version:"},
        {"{\"flows\": [],\n\"Flows\": []}", 2, "one each"},
        {CREATE "{\"teid\": 1},\n{\"teid\": 1o}]}", 5, "not JSON"},
        {"{\"operation\": \"create\", \"slice\": {\n\"guaranteed\": 10M}}", 2,
         "needs double quotes"},
        {CREATE "\n[[[[[[[[[[[[[[[[[[[[", 5, "too deeply"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(try_change(POLICY_INTENT, cases[i].text), -EINVAL);
        if (refusal.line != cases[i].line || !strstr(refusal.text, cases[i].message))
            fail_msg("case %zu, line %u: %s", i, refusal.line, refusal.text);
        assert_listed("");
        assert_false(shared->policy.has_slices);
    }
}

UNIT_SUITE(rules)
{
    const struct CMUnitTest tests[] = {
        POLICY_TEST(every_field_matches_exactly_by_prefix_by_mask_and_by_range),
        POLICY_TEST(what_is_no_tunnel_is_delivered_and_lacks_the_tunnels_fields),
        POLICY_TEST(priority_then_a_drop_then_the_narrower_rule_wins_and_a_count_hides_none),
        POLICY_TEST(a_drop_spares_a_closed_port_its_answer),
        POLICY_TEST(a_rule_is_listed_as_it_can_be_loaded),
        POLICY_TEST(one_wrong_line_changes_nothing_and_is_named_with_its_field),
        POLICY_TEST(each_limit_is_reached_and_then_refused),
        POLICY_TEST(an_intent_makes_its_slice_have_just_its_flows_or_removes_it),
        POLICY_TEST(an_intents_version_may_be_a_string),
        POLICY_TEST(a_wrong_intent_changes_nothing_and_is_named_with_its_line),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
