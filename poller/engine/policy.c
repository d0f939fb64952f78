/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/engine/policy.h"

#include "poller/engine/engine.h"
#include "poller/qos/classifier.h"
#include "poller/qos/memory.h"

#include <pthread.h>

static const struct slice_spec default_slice = {.name = "default"};
static struct shared *instance;
static struct slice_spec slices[MAX_SLICES];

static int lock_engines(struct shared *shared)
{
    return engine_lock(shared->engines[0]);
}

/* Turns the classifiers on or off, as the changed policy needs. */
static void unlock_engines(struct shared *shared)
{
    classifiers_follow_policy(shared);
    engine_unlock(shared->engines[0]);
}

int classifiers_provide(struct shared *shared)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    int result = 0;

    pthread_mutex_lock(&lock);
    if (!shared->engines[0]->classifier) {
        struct classifier *classifiers = qos_alloc(shared->engine_count * sizeof(*classifiers));

        result = classifiers ? lock_engines(shared) : -ENOMEM;
        for (unsigned i = 0; result == 0 && i < shared->engine_count; i++)
            shared->engines[i]->classifier = &classifiers[i];
        if (result == 0)
            unlock_engines(shared);
        else
            qos_free(classifiers);
    }
    pthread_mutex_unlock(&lock);
    return result;
}

int policy_start(struct shared *shared, bool poller_is_process,
                 const uint64_t port_rates[MAX_PORTS])
{
    int result = 0;

    instance = shared;
    memset(slices, 0, sizeof(slices));
    slices[0] = default_slice;
    qos_memory_init(poller_is_process);
    rule_store_start(shared);
    for (unsigned port = 0; port < MAX_PORTS && result == 0; port++) {
        result = port_rates[port] ? classifiers_provide(shared) : 0;
        shared->policy.port_paces[port].cost = pace_cost(port_rates[port]);
    }
    classifiers_follow_policy(shared);
    return result;
}

void policy_stop(void)
{
    if (!instance)
        return;
    rule_store_stop();
    qos_free(instance->engines[0]->classifier);
    for (unsigned i = 0; i < instance->engine_count; i++)
        instance->engines[i]->classifier = NULL;
    instance = NULL;
}

/* A grace period too: once it has had the engines' locks, none is still in an earlier look-up. */
static int synchronize_rules(void)
{
    int result = lock_engines(instance);

    if (result == 0) {
        rule_store_export(&instance->policy);
        unlock_engines(instance);
    }
    return result;
}

static void reclaim_rules(void)
{
    if (rule_store_unlink_dead() > 0)
        synchronize_rules();
    rule_store_reclaim();
}

int policy_commit(void)
{
    if (!rule_store_has_staged())
        return 0;

    int result = classifiers_provide(instance);

    if (result < 0)
        return result;
    rule_store_publish();
    result = synchronize_rules();
    rule_store_finish_commit();
    reclaim_rules();
    return result;
}

void policy_roll_back(void)
{
    rule_store_revert();
    reclaim_rules();
}

static void set_pace(struct pace *pace, uint64_t rate)
{
    if (pace->cost != pace_cost(rate))
        *pace = (struct pace){pace_cost(rate), 0};
}

int policy_set_slice(unsigned index, const struct slice_spec *spec)
{
    struct policy *policy = &instance->policy;
    int result = classifiers_provide(instance);

    if (result < 0 || (result = lock_engines(instance)) < 0)
        return result;
    for (unsigned i = 0; !slices[index].name[0] && i < instance->engine_count; i++)
        memset(instance->engines[i]->classifier->counters[index], 0,
               sizeof(instance->engines[i]->classifier->counters[index]));
    slices[index] = index == 0 && !spec->name[0] ? default_slice : *spec;
    policy->slices[index].priority = (uint8_t)spec->priority;
    for (enum direction direction = 0; direction < DIRECTIONS; direction++) {
        set_pace(&policy->slices[index].guarantee[direction], spec->guaranteed);
        set_pace(&policy->slices[index].ceiling[direction], spec->max);
    }
    policy->has_slices = false;
    for (unsigned i = 0; i < MAX_SLICES; i++)
        policy->has_slices |= slices[i].given != 0;
    unlock_engines(instance);
    return 0;
}

const struct slice_spec *policy_slice(unsigned index)
{
    return &slices[index];
}

static void add_lanes(const struct classifier *classifier, unsigned slice,
                      struct lane_totals totals[DIRECTIONS][LANES])
{
    for (unsigned lane = 0; lane < LANES; lane++) {
        for (enum direction direction = 0; direction < DIRECTIONS; direction++) {
            const struct lane_counters *own = &classifier->counters[slice][direction][lane];

            totals[direction][lane].packets += own->packets;
            totals[direction][lane].bytes += own->bytes;
            totals[direction][lane].dropped += own->dropped;
            totals[direction][lane].overflowed += own->overflowed;
        }
        for (uint64_t left = classifier->busy_sched_queues; left; left &= left - 1) {
            const struct sched_queue *queue = &classifier->sched_queues[__builtin_ctzll(left)];

            totals[queue->sock ? INBOUND : OUTBOUND][lane].waiting +=
                queue->scheduler.lanes[slice][lane].count;
        }
    }
}

void policy_count_slice(unsigned index, struct lane_totals totals[DIRECTIONS][LANES])
{
    if (lock_engines(instance) < 0)
        return;
    for (unsigned i = 0; i < instance->engine_count && instance->engines[i]->classifier; i++)
        add_lanes(instance->engines[i]->classifier, index, totals);
    engine_unlock(instance->engines[0]);
}

int policy_route_overflow_node(struct overflow_node *node)
{
    struct route_query query = {node->address, ip_any(ip_family_of(&node->address)), 0};

    if (!ip_is_host(&node->address) ||
        route_find(&instance->interfaces, &query, &node->route) < 0 ||
        node->route.kind != DESTINATION_REMOTE ||
        instance->interfaces.entries[node->route.interface].is_shared)
        return -EINVAL;
    return 0;
}

int policy_set_overflow(const struct overflow_nodes nodes[FAMILY_COUNT])
{
    int result = classifiers_provide(instance);

    if (result < 0 || (result = lock_engines(instance)) < 0)
        return result;
    memcpy(instance->policy.overflow, nodes, sizeof(instance->policy.overflow));
    unlock_engines(instance);
    return 0;
}

const struct overflow_nodes *policy_overflow(enum ip_family family)
{
    return &instance->policy.overflow[family];
}
