/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeping the spreads up with the L4 switch's groups. A spread has the same place in every engine.
 */
#include "poller/qos/classifier.h"

#include <errno.h>

static struct channel *channel_of(struct binding *binding)
{
    return container_of(binding, struct channel, binding);
}

static struct spread *spread_in(const struct shared *shared, unsigned engine, unsigned number)
{
    return &shared->engines[engine]->sorter->spreads[number - 1];
}

static bool may_be_member(const struct binding *binding)
{
    return binding->reuse_port && !binding->is_tunnel && binding->remote.port == 0 &&
           (!binding->protocol || binding->has_prefix);
}

/* A group keeps its way while it has members. Before that, the newest that has asked decides. */
static int steering_of(const struct shared *shared, struct binding *group)
{
    int by = 0;

    for (struct binding *one = group; one; one = one->older) {
        if (may_be_member(one) && channel_of(one)->spread)
            return spread_in(shared, 0, channel_of(one)->spread)->by;
        if (may_be_member(one) && !by)
            by = channel_of(one)->settings.steering;
    }
    return by;
}

int spreads_admit(const struct shared *shared, const struct channel *channel, int by)
{
    if (channel->spread)
        return spread_in(shared, 0, channel->spread)->by == by ? 0 : -EBUSY;
    return by && shared->policy.spread_count == MAX_SPREADS ? -ENOBUFS : 0;
}

static void leave(struct shared *shared, struct channel *channel, bool takes_ring)
{
    unsigned number = channel->spread;

    channel->spread = 0;
    for (unsigned i = 0; i < shared->engine_count; i++)
        spread_remove(shared->engines[i], spread_in(shared, i, number), channel, takes_ring);
    if (spread_in(shared, 0, number)->member_count > 0)
        return;
    for (unsigned i = 0; i < shared->engine_count; i++)
        memset(spread_in(shared, i, number), 0, sizeof(struct spread));
    shared->policy.spread_count--;
}

void spreads_hand_on(struct shared *shared, struct channel *channel)
{
    leave(shared, channel, true);
    sorters_follow_policy(shared);
}

static void join(struct shared *shared, unsigned number, struct channel *channel)
{
    channel->spread = (uint8_t)number;
    for (unsigned i = 0; i < shared->engine_count; i++)
        spread_add(shared->engines[i], spread_in(shared, i, number), channel);
}

/* The one that the group has, else an unused one, else zero. */
static unsigned number_for(const struct shared *shared, struct binding *group)
{
    for (struct binding *one = group; one; one = one->older)
        if (may_be_member(one) && channel_of(one)->spread)
            return channel_of(one)->spread;
    for (unsigned number = 1; number <= MAX_SPREADS; number++)
        if (!spread_in(shared, 0, number)->by)
            return number;
    return 0;
}

static void follow_group(struct shared *shared, struct binding *group)
{
    int by = steering_of(shared, group);
    unsigned number = by ? number_for(shared, group) : 0;

    if (number == 0)
        return;
    for (struct binding *one = group; one; one = one->older)
        if (may_be_member(one) && !channel_of(one)->spread)
            join(shared, number, channel_of(one));
    shared->policy.spread_count += !spread_in(shared, 0, number)->by;
    for (unsigned i = 0; i < shared->engine_count; i++) {
        struct spread *spread = spread_in(shared, i, number);

        if (!spread->by)
            spread_begin(shared->engines[i], spread);
        spread->by = by;
        spread->place = binding_place(group);
        spread->device = group->device;
    }
}

static bool belongs(const struct spread *spread, const struct binding *binding)
{
    return may_be_member(binding) && binding_place(binding) == spread->place &&
           binding->device == spread->device;
}

void spreads_follow_port(struct shared *shared, unsigned place)
{
    if (!shared->engines[0]->sorter || place == 0)
        return;
    for (unsigned number = 1; number <= MAX_SPREADS; number++) {
        const struct spread *spread = spread_in(shared, 0, number);
        const struct spread_member *next =
            spread->place == place ? LIST_FIRST(&spread->members) : NULL;

        while (next) {
            struct channel *channel = next->channel;

            next = LIST_NEXT(next, link);
            if (!belongs(spread, &channel->binding))
                leave(shared, channel, false);
        }
    }
    for (struct binding *group = shared->l4_switch.ports[place]; group; group = group->next_group)
        follow_group(shared, group);
    sorters_follow_policy(shared);
}
