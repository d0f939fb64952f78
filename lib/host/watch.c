/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/host/watch.h"

#include "lib/host/host_policy.h"

enum { CHECK_MS = 1000 };

static bool says_the_same(const struct answer *a, const struct answer *b)
{
    return a->route.kind == b->route.kind && a->route.index == b->route.index &&
           a->route.mtu == b->route.mtu && a->route.hop_limit == b->route.hop_limit &&
           ip_equal(&a->route.source, &b->route.source) &&
           ip_equal(&a->route.gateway, &b->route.gateway) &&
           mac_equal(&a->neighbour.mac, &b->neighbour.mac);
}

static void check(const struct answer *cached, struct shared *shared, struct netlink *netlink)
{
    struct answer fresh = *cached;

    answer_ask(&fresh, netlink, &shared->paths);
    if (fresh.neighbour.is_stale)
        host_policy_probe_neighbour(fresh.query.route.index, &fresh.query.route.destination);
    if (!says_the_same(&fresh, cached))
        path_outdate(&shared->paths);
}

void watch_run(struct watch *watch, struct shared *shared, struct host_view *view,
               struct netlink *netlink)
{
    uint64_t end = load_acquire(&view->answers.head);
    uint64_t now = clock_now();
    struct answer reported;

    while (mailbox_take(MAILBOX(view->answers), &watch->tail, end, &reported, sizeof(reported))) {
        watch->answers[answer_slot(&reported, shared->paths.seed)] = reported;
        watch->last_report_at = now;
    }
    if (within_ms(now, watch->checked_at, CHECK_MS - TIMER_PERIOD_MS) ||
        !within_ms(now, watch->last_report_at, ANSWER_LIFETIME_MS))
        return;
    watch->checked_at = now;
    for (const struct answer *cached = watch->answers; cached < watch->answers + ANSWER_SLOTS;
         cached++)
        if (cached->asked_at && cached->version == load_acquire(&shared->paths.version) &&
            within_ms(now, cached->asked_at, ANSWER_LIFETIME_MS))
            check(cached, shared, netlink);
}
