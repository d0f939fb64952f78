/* SPDX-License-Identifier: BSD-3-Clause */
/* The log and the counters. The tests run in order, on $UDPDK_CONFIG. */
#include "tests/api/sockets.h"

#include <udpdk/observe.h>

static struct heard {
    unsigned count;
    int level;
    char message[512];
} heard;

static void hear(int level, const char *message, void *context)
{
    struct heard *last = context;

    last->count++;
    last->level = level;
    snprintf(last->message, sizeof(last->message), "%s", message);
}

static uint64_t counter_named(const char *name)
{
    struct udpdk_counter counters[128];
    int count = udpdk_counters(counters, COUNT_OF(counters));

    assert_in_range(count, 1, COUNT_OF(counters));
    for (int i = 0; i < count; i++)
        if (strcmp(counters[i].name, name) == 0)
            return counters[i].value;
    fail_msg("there is no %s", name);
    return 0;
}

TEST(the_callback_gets_the_reason_for_a_failed_start_as_one_line)
{
    udpdk_log_to(hear, &heard);
    assert_fails(udpdk_init_file("/no\nsuch\033.ini"), ENOENT);
    assert_int_equal(heard.count, 1);
    assert_int_equal(heard.level, UDPDK_LOG_ERROR);
    assert_memory_equal(heard.message, "/no?such?.ini", strlen("/no?such?.ini"));
}

TEST(the_level_keeps_messages_back)
{
    heard.count = 0;
    assert_int_equal(udpdk_log_level(UDPDK_LOG_OFF), UDPDK_LOG_NOTICE);
    assert_int_equal(udpdk_log_level(-1), UDPDK_LOG_OFF);
    assert_fails(udpdk_init_file("/no/such.ini"), ENOENT);
    assert_int_equal(heard.count, 0);
    udpdk_log_level(UDPDK_LOG_NOTICE);
}

TEST(a_start_takes_one_line)
{
    assert_fails(udpdk_counters(NULL, 0), ENETDOWN);
    assert_int_equal(udpdk_init_file(NULL), 0);
    assert_int_equal(heard.count, 1);
    assert_int_equal(heard.level, UDPDK_LOG_NOTICE);
}

TEST(the_counters_follow_the_traffic)
{
    int fd = bound_socket(7);

    assert_int_equal(counter_named("drop_no_socket"), 0);
    for (int i = 0; i < 3; i++)
        assert_int_equal(udpdk_sendto(fd, "lost", 4, 0, LOCAL(9)), 4);
    assert_int_equal(counter_named("drop_no_socket"), 3);
    assert_int_equal(counter_named("port0_link_up"), 0);
    assert_in_range(counter_named("buffers_free"), 1, counter_named("buffers_total"));
}

TEST(only_well_named_counters_are_published)
{
    struct udpdk_app_counter counter = {"late_2", NULL, 1, UDPDK_KIND_DROPS};
    const char *const wrong[] = {"",  "Late", "a b", "a\"", "a_name_that_has_thirty_two_bytes",
                                 NULL};

    assert_int_equal(udpdk_publish(&counter, 1, NULL, NULL), 0);
    assert_fails(udpdk_publish(&counter, 65, NULL, NULL), EINVAL);
    for (size_t i = 0; i < sizeof(wrong) / sizeof(wrong[0]); i++) {
        counter.name = wrong[i];
        assert_fails(udpdk_publish(&counter, 1, NULL, NULL), EINVAL);
    }
    assert_int_equal(udpdk_publish(NULL, 0, NULL, NULL), 0);
}

TEST(a_short_array_is_not_overrun)
{
    struct udpdk_counter counters[3] = {[2] = {"mine", 5}};

    assert_int_equal(udpdk_counters(counters, 2), udpdk_counters(NULL, 0));
    assert_true(udpdk_counters(NULL, 0) > 2 && counters[1].name[0]);
    assert_string_equal(counters[2].name, "mine");
    assert_fails(udpdk_counters(NULL, 1), EFAULT);
    udpdk_cleanup();
    assert_fails(udpdk_counters(counters, 2), ENETDOWN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_callback_gets_the_reason_for_a_failed_start_as_one_line),
        cmocka_unit_test(the_level_keeps_messages_back),
        cmocka_unit_test(a_start_takes_one_line),
        cmocka_unit_test(the_counters_follow_the_traffic),
        cmocka_unit_test(only_well_named_counters_are_published),
        cmocka_unit_test(a_short_array_is_not_overrun),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
