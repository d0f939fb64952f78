/* SPDX-License-Identifier: BSD-3-Clause */
/* The kernel's answers about routes and neighbours, as senders cache and the owner checks them. */
#include "lib/host/view.h"

static uint64_t details_of(const struct answer *answer)
{
    const struct host_query *query = &answer->query;

    return (uint64_t)answer->is_neighbour << 40 | (uint64_t)query->tos << 32 |
           (uint64_t)query->source_port << 16 | query->port;
}

unsigned answer_slot(const struct answer *answer, uint64_t seed)
{
    const struct route_query *route = &answer->query.route;

    seed += (uint64_t)route->index + details_of(answer);
    return ip_hash(&route->destination, ip_hash(&route->source, seed)) % ANSWER_SLOTS;
}

bool answer_has_question(const struct answer *answer, const struct answer *question)
{
    const struct route_query *had = &answer->query.route;
    const struct route_query *asked = &question->query.route;

    return had->index == asked->index && details_of(answer) == details_of(question) &&
           ip_equal(&had->destination, &asked->destination) &&
           ip_equal(&had->source, &asked->source);
}

/* A missing neighbour is no answer, so it is asked for again. */
void answer_ask(struct answer *answer, struct netlink *netlink, const struct path_table *paths)
{
    const struct route_query *route = &answer->query.route;

    answer->version = load_acquire(&paths->version);
    answer->asked_at = clock_now();
    answer->route = (struct kernel_route){0};
    answer->neighbour = (struct kernel_neighbour){0};
    if (!answer->is_neighbour && netlink)
        answer->route = netlink_route(netlink, &answer->query);
    else if (answer->is_neighbour &&
             netlink_find_neighbour(netlink, route->index, &route->destination,
                                    &answer->neighbour) < 0)
        answer->asked_at = 0;
}
