/* SPDX-License-Identifier: BSD-3-Clause */
/* The limit on a message's rate. */
#include "poller/base/clock.h"
#include "poller/base/log.h"
#include "tests/check.h"

static unsigned heard;
static char last[128];

static void hear(int level, const char *message, void *context)
{
    (void)level;
    (void)context;
    heard++;
    snprintf(last, sizeof(last), "%s", message);
}

TEST(a_flood_is_cut_to_a_burst_and_then_counted)
{
    struct log_limit limit = {0};

    udpdk_log_to(hear, NULL);
    for (int i = 0; i < LOG_BURST + 7; i++)
        log_at(UDPDK_LOG_WARNING, &limit, "number %d", i);
    assert_int_equal(heard, LOG_BURST);
    log_warning("another");
    assert_string_equal(last, "another");

    limit.period_began_ns -= (uint64_t)LOG_PERIOD_S * NS_PER_S;
    log_at(UDPDK_LOG_WARNING, &limit, "again");
    assert_string_equal(last, "again (7 such messages were left out)");
    log_at(UDPDK_LOG_WARNING, &limit, "and again");
    assert_string_equal(last, "and again");
}

UNIT_SUITE(log)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flood_is_cut_to_a_burst_and_then_counted)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
