/* SPDX-License-Identifier: BSD-3-Clause */
/* PFCP messages and users' packets in turn, for one UPF. A refused request must change nothing. */
#include "apps/common/timing.h"
#include "apps/upf/n4.h"
#include "apps/upf/router.h"
#include "apps/upf/verdict.h"
#include "tests/check.h"
#include "tests/fuzz/input.h"

#include <stdlib.h>
#include <udpdk/gtpu.h>

enum { MOST_SESSIONS = 3 };

static struct settings settings = {
    .pools = {{{{10}, 8, AF_INET}, ""}, {{{0x20}, 3, AF_INET6}, "ims"}},
    .pool_count = 2,
    .max_sessions = MOST_SESSIONS,
    .workers = 1,
    .heartbeat_s = 10,
    .echo_s = 10};

static void check_message(struct ip_addr to, const void *bytes, size_t length)
{
    struct pfcp_message message;

    (void)to;
    assert_true(pfcp_read(bytes, length, &message));
    pfcp_find(message.body, IE_CAUSE);
    assert_int_equal(message.fault.cause, 0);
}

static void check_echo(struct ip_addr peer)
{
    assert_true(ip_addr_is_set(peer));
}

static void check_line(const char *line)
{
    for (; *line; line++)
        assert_in_range(*line, ' ', '~');
}

static void check_guarantee(const struct session *old, const struct session *new,
                            struct pfcp_ie request)
{
    assert_true((old || new) && request.fault);
}

static const struct n4_io io = {check_message, check_echo, check_line, check_guarantee};

static uint64_t digest(const struct table *table)
{
    uint64_t sum = table->by_teid.count << 16 | table->by_ue[0].count << 8 | table->by_ue[1].count;

    for (uint64_t seid = 1; seid <= table->last_seid; seid++) {
        const struct session *session = index_find(&table->by_seid, seid);

        size_t size = session ? session_size(session->rule_count) +
                                    session->usage_count * sizeof(struct usage)
                              : 0;

        for (size_t i = 0; i < size; i++)
            sum = sum * 31 + ((const uint8_t *)session)[i];
    }
    return sum;
}

static uint64_t changes(const struct n4 *n4)
{
    return counter_read(n4->counters, COUNT_PFCP_ACCEPTED) +
           counter_read(n4->counters, COUNT_PFCP_NOTIFIED) +
           counter_read(n4->counters, COUNT_PFCP_HEARTBEATS);
}

static void give_message(struct n4 *n4, const uint8_t *bytes, size_t length, uint64_t now)
{
    static struct outcome outcome;
    union ip_sockaddr peer = ip_addr_with_port(ip_addr_v4(3), PFCP_PORT);
    uint64_t before = digest(&n4->table);
    uint64_t accepted = changes(n4);

    n4_handle(n4, &peer, bytes, length, now * NS_PER_MS, &outcome);
    if (accepted == changes(n4))
        assert_int_equal(digest(&n4->table), before);
    assert_true(n4->table.by_seid.count <= MOST_SESSIONS);
    if (outcome.answer.length > 0)
        check_message(ip_addr_v4(3), outcome.answer.bytes, outcome.answer.length);
}

/* What the router makes of a packet must be one too. */
static void give_to_the_router(uint8_t *bytes, const struct user_packet *packet)
{
    enum { MTU = 68 };
    uint8_t out[ICMP_ERROR_MAX];
    struct user_packet made;
    size_t offset = 0;

    assert_true(user_packet_read(out, router_too_big(out, bytes, packet, settings.n4, MTU), &made));
    for (size_t size;
         packet->family == AF_INET && (size = router_fragment(out, bytes, MTU, &offset)) > 0;)
        assert_true(size <= MTU);
    router_mark(bytes, (struct marking){0xb8, 0xfc});
    if (router_is_ping(packet))
        router_answer_ping(bytes, packet);
    assert_true(user_packet_read(bytes, packet->length, &made));
}

static void give_packet(struct table *table, uint8_t *bytes, size_t length, uint64_t now)
{
    struct context context = {&settings, table, now * NS_PER_MS, now};
    struct user_packet packet;

    if (!user_packet_read(bytes, length, &packet))
        return;
    for (uint32_t teid = 0; teid < 4; teid++) {
        struct session *session =
            index_find(teid ? &table->by_teid : &table->by_seid, teid ? teid : 1);

        if (session)
            judge(&context, session, (struct arrival){teid, UDPDK_GTPU_HAS_QFI, 9, 0}, &packet,
                  bytes);
    }
    give_to_the_router(bytes, &packet);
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
    settings.n4 = ip_addr_v4(1);
    settings.n3[0] = ip_addr_v4(2);
    settings.n3[1] = (struct ip_addr){{2}};
    assert_true(n4_start(&n4, &settings, &io, &counters, &answers));
    for (uint64_t now = 1; input.size > 0; now += 1000) {
        bool is_packet = take_byte(&input) & 1;
        size_t length = take_chunk(&input, room, sizeof(room));
        /* It ends where the array does, so that ASan sees a read beyond. */
        uint8_t *bytes = memmove(room + sizeof(room) - length, room, length);

        if (is_packet)
            give_packet(&n4.table, bytes, length, now);
        else
            give_message(&n4, bytes, length, now);
        /* A timer that stayed due would keep the UPF's core busy. */
        n4_report(&n4, now);
        assert_null(timers_due(&n4.table.timers, now));
        n4_supervise(&n4, now);
    }
    n4_stop(&n4);
    assert_int_equal(n4.table.by_seid.count + n4.table.by_teid.count + n4.table.by_ue[0].count +
                         n4.table.by_route[0].count + n4.table.by_route[1].count +
                         n4.table.by_tunnel.count + n4.table.paths.count + n4.table.timers.count +
                         n4.table.by_ue[1].count,
                     0);
    return 0;
}
