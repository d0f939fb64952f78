/* SPDX-License-Identifier: BSD-3-Clause */
/* <udpdk/policy.h>, <udpdk/gtpu.h> and UDPDK_STEERING, over the instance's loopback. */
#include "tests/api/sockets.h"

#include <udpdk/gtpu.h>
#include <udpdk/policy.h>

static void send_teid(int fd, uint32_t teid)
{
    uint8_t data[16];
    int size = udpdk_gtpu_write(data, sizeof(data),
                                &(struct udpdk_gtpu){.teid = teid, .type = UDPDK_GTPU_END_MARKER});

    assert_int_equal(udpdk_sendto(fd, data, (size_t)size, 0, LOCAL(UDPDK_GTPU_PORT)), 8);
}

static long receive_teid(int fd)
{
    uint8_t data[16];
    struct udpdk_gtpu header;
    ssize_t length = udpdk_recv(fd, data, sizeof(data), MSG_DONTWAIT);

    return length < 0 || udpdk_gtpu_read(data, (size_t)length, &header) < 0 ? -1L
                                                                            : (long)header.teid;
}

TEST(without_an_instance_only_headers_work)
{
    struct udpdk_gtpu header = {.flags = UDPDK_GTPU_HAS_QFI};

    assert_fails(udpdk_rule_add("drop"), ENETDOWN);
    assert_int_equal(udpdk_gtpu_size(&header), 16);
    assert_fails(udpdk_gtpu_write((char[15]){0}, 15, &header), ENOSPC);
    assert_fails(udpdk_gtpu_size(&(struct udpdk_gtpu){.qfi = 64}), EINVAL);
    assert_fails(udpdk_gtpu_read("\x34\xff\0\4\0\0\0\1\0\0\0\x85", 12, &header), EBADMSG);
    assert_int_equal(udpdk_init_file(NULL), 0);
}

TEST(a_change_has_taken_effect_when_it_returns)
{
    static const char wrong[] = "teid=1 drop\nteid=two drop";
    static const char intent[] =
        "{\"operation\":\"create\",\"slice\":{\"name\":\"a\"},\"flows\":[{\"teid\":8}]}";
    int fd = bound_socket(UDPDK_GTPU_PORT);
    int id = udpdk_rule_add("teid=7 drop");
    uint64_t packets;
    uint64_t bytes;

    assert_fails(udpdk_rule_load(wrong, strlen(wrong), UDPDK_RULES_REPLACE), EINVAL);
    assert_non_null(strstr(udpdk_policy_error(), "line 2: teid=two"));
    assert_int_equal(udpdk_intent(intent, strlen(intent)), 1);
    assert_int_equal(udpdk_slice_add("b priority=1"), 0);
    assert_int_equal(udpdk_slice_del("b"), 0);
    assert_fails(udpdk_slice_del("a"), EBUSY);
    assert_fails(udpdk_overflow_set("203.0.113.3"), EINVAL);
    send_teid(fd, 7);
    send_teid(fd, 8);
    assert_int_equal(receive_teid(fd), 8);
    assert_int_equal(udpdk_rule_counters(id, &packets, &bytes), 0);
    assert_true(packets == 1 && bytes == 36);
    assert_int_equal(udpdk_rule_del("teid=7"), 1);
    assert_fails(udpdk_rule_counters(id, &packets, &bytes), ENOENT);
    send_teid(fd, 7);
    assert_int_equal(receive_teid(fd), 7);
    udpdk_close(fd);
}

TEST(a_held_slice_is_changed_by_nobody_else)
{
    static const char create[] =
        "{\"operation\":\"create\",\"slice\":{\"name\":\"held\"},\"flows\":[{\"teid\":9}]}";
    static const char remove[] = "{\"operation\":\"remove\",\"slice\":{\"name\":\"held\"}}";

    assert_fails(udpdk_intent_hold(NULL, 1), EFAULT);
    assert_fails(udpdk_intent_hold("{\n7", 3), EINVAL);
    assert_non_null(strstr(udpdk_policy_error(), "line 2: "));
    assert_int_equal(udpdk_intent_hold(create, strlen(create)), 1);
    assert_fails(udpdk_intent(remove, strlen(remove)), EBUSY);
    assert_fails(udpdk_slice_add("held max=1M"), EBUSY);
    assert_fails(udpdk_rule_add("teid=1 slice=held"), EBUSY);
    assert_fails(udpdk_rule_del("teid=9"), ENOENT);
    assert_true(udpdk_rule_add("teid=9 drop") > 0);
    assert_int_equal(udpdk_rule_del("teid=9"), 1);
    assert_true(udpdk_rule_del("all") >= 0);
    assert_int_equal(udpdk_rule_load("", 0, UDPDK_RULES_REPLACE), 0);
    assert_int_equal(udpdk_intent_hold(remove, strlen(remove)), 1);
    assert_int_equal(udpdk_slice_add("held"), 0);
    assert_fails(udpdk_intent_hold(create, strlen(create)), EBUSY);
    assert_int_equal(udpdk_slice_del("held"), 0);
}

TEST(a_new_instance_has_no_rules_and_a_group_steers_by_teid)
{
    int sender;
    int fds[2];
    int counts[2] = {0};

    udpdk_rule_add("drop");
    udpdk_cleanup();
    assert_int_equal(udpdk_init_file(NULL), 0);
    sender = new_socket();
    for (int i = 0; i < 2; i++) {
        fds[i] = new_socket();
        udpdk_setsockopt(fds[i], SOL_SOCKET, SO_REUSEPORT, &(int){1}, sizeof(int));
        assert_int_equal(udpdk_bind(fds[i], LOCAL(UDPDK_GTPU_PORT)), 0);
    }
    assert_fails(udpdk_setsockopt(fds[0], SOL_UDPDK, UDPDK_STEERING, &(int){3}, sizeof(int)),
                 EINVAL);
    assert_int_equal(
        udpdk_setsockopt(fds[0], SOL_UDPDK, UDPDK_STEERING, &(int){UDPDK_STEER_TEID}, sizeof(int)),
        0);
    for (uint32_t teid = 0; teid < 100; teid++)
        send_teid(sender, teid);
    while (receive_teid(fds[0]) >= 0)
        counts[0]++;
    assert_in_range(counts[0], 40, 60);
    udpdk_close(fds[1]);
    while (receive_teid(fds[0]) >= 0)
        counts[1]++;
    assert_int_equal(counts[0] + counts[1], 100);
    udpdk_cleanup();
}

/* An argument names a test to leave out. */
int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_an_instance_only_headers_work),
        cmocka_unit_test(a_change_has_taken_effect_when_it_returns),
        cmocka_unit_test(a_held_slice_is_changed_by_nobody_else),
        cmocka_unit_test(a_new_instance_has_no_rules_and_a_group_steers_by_teid),
    };

    if (argc > 1)
        cmocka_set_skip_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
