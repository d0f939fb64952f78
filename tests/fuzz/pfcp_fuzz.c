/* SPDX-License-Identifier: BSD-3-Clause */
/* PFCP messages and users' packets in turn, for one UPF. A refused request must change nothing. */
#include "apps/upf/n4.h"
#include "apps/upf/verdict.h"
#include "tests/check.h"
#include "tests/fuzz/input.h"

#include <stdlib.h>

enum { MOST_SESSIONS = 3 };

static const struct settings settings = {.n4 = 1,
                                         .n3 = 2,
                                         .pools = {{{10}, 8, AF_INET}, {{0x20}, 3, AF_INET6}},
                                         .pool_count = 2,
                                         .max_sessions = MOST_SESSIONS,
                                         .workers = 1};

static uint64_t digest(const struct table *table)
{
    uint64_t sum = table->by_teid.count << 16 | table->by_ue4.count << 8 | table->by_ue6.count;

    for (uint64_t seid = 1; seid <= table->last_seid; seid++) {
        const struct session *session = index_find(&table->by_seid, seid);

        for (size_t i = 0; session && i < session_size(session->rule_count); i++)
            sum = sum * 31 + ((const uint8_t *)session)[i];
    }
    return sum;
}

static void give_message(struct n4 *n4, const uint8_t *bytes, size_t length)
{
    static struct outcome outcome;
    uint64_t before = digest(&n4->table);
    uint64_t accepted = counter_read(n4->counters, COUNT_PFCP_ACCEPTED) +
                        counter_read(n4->counters, COUNT_PFCP_NOTIFIED);
    struct pfcp_message answer;

    n4_handle(n4, &(struct sockaddr_in){.sin_addr = {3}}, bytes, length, 1, &outcome);
    if (accepted == counter_read(n4->counters, COUNT_PFCP_ACCEPTED) +
                        counter_read(n4->counters, COUNT_PFCP_NOTIFIED))
        assert_int_equal(digest(&n4->table), before);
    assert_true(n4->table.by_seid.count <= MOST_SESSIONS);
    if (outcome.answer.length > 0) {
        assert_true(pfcp_read(outcome.answer.bytes, outcome.answer.length, &answer));
        pfcp_find(answer.body, IE_CAUSE);
        assert_int_equal(answer.fault.cause, 0);
    }
}

static void give_packet(const struct table *table, const uint8_t *bytes, size_t length)
{
    static struct pfcp_writer notice;
    struct user_packet packet;

    for (uint32_t teid = 0; teid < 4 && user_packet_read(bytes, length, &packet); teid++) {
        struct session *session =
            index_find(teid ? &table->by_teid : &table->by_seid, teid ? teid : 1);

        if (session)
            judge(&settings, session, (struct arrival){teid, 1U << 9}, &packet, bytes, 1);
    }
    notice_next(table, 1, &notice);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct counters counters;
    static struct answers answers;
    static struct n4 n4;
    static uint8_t room[UINT16_MAX];
    struct input input = {data, size};

    setenv("CMOCKA_TEST_ABORT", "1", 0);
    answers.seed++;
    assert_true(n4_start(&n4, &settings, &counters, &answers));
    while (input.size > 0) {
        bool is_packet = take_byte(&input) & 1;
        size_t length = take_chunk(&input, room, sizeof(room));
        /* It ends where the array does, so that ASan sees a read beyond. */
        const uint8_t *bytes = memmove(room + sizeof(room) - length, room, length);

        if (is_packet)
            give_packet(&n4.table, bytes, length);
        else
            give_message(&n4, bytes, length);
    }
    n4_stop(&n4);
    assert_int_equal(n4.table.by_seid.count + n4.table.by_teid.count + n4.table.by_ue4.count +
                         n4.table.by_ue6.count,
                     0);
    return 0;
}
