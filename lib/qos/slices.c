/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/qos/slices.h"
#include "poller/engine/engine.h"

#include "lib/qos/memory.h"
#include "poller/qos/classifier.h"

#define DEFAULT_NAME "default"

static struct shared *instance;
static struct slice_spec specs[MAX_SLICES];

int slice_take_name(struct slice_spec *spec, const char *name, struct refusal *refusal)
{
    if (!slice_name_is_valid(name))
        return REFUSE(refusal, EINVAL, "name=%.40s: write 1 to %d letters, digits, -, _ and .",
                      name, SLICE_NAME_SIZE - 1);
    snprintf(spec->name, sizeof(spec->name), "%s", name);
    return 0;
}

int slice_take_word(struct slice_spec *spec, const struct word *word, struct refusal *refusal)
{
    enum { NAME, PRIORITY, GUARANTEED, MAX, WORDS };
    static const char *const names[WORDS] = {"name", "priority", "guaranteed", "max"};
    const char *value = word->value ? word->value : "";
    unsigned which = 0;
    uint32_t priority;

    while (which < WORDS && strcmp(word->name, names[which]) != 0)
        which++;
    if (which == WORDS)
        return REFUSE(refusal, EINVAL,
                      "%.40s: unknown field; a slice has a name, priority, guaranteed and max",
                      word->name);
    if (spec->given & 1U << which)
        return REFUSE(refusal, EINVAL, "%s: it is given twice", word->name);
    spec->given |= 1U << which;
    if (which == NAME)
        return slice_take_name(spec, value, refusal);
    if (which != PRIORITY)
        return rate_read(value, which == MAX ? &spec->max : &spec->guaranteed)
                   ? 0
                   : REFUSE(refusal, EINVAL, "%s=%.40s: write " RATE_EXPECTED, word->name, value);

    const char *end = number_read(value, SLICE_PRIORITIES - 1, &priority);

    spec->priority = (uint8_t)priority;
    return end && !*end ? 0
                        : REFUSE(refusal, EINVAL, "priority=%.40s: write a number from 0 to %d",
                                 value, SLICE_PRIORITIES - 1);
}

int slice_check(const struct slice_spec *spec, struct refusal *refusal)
{
    if (!spec->name[0])
        return REFUSE(refusal, EINVAL, "name: the slice has none");
    if (spec->max && spec->guaranteed > spec->max)
        return REFUSE(refusal, EINVAL, "guaranteed: it is above max");
    return 0;
}

int slice_read(struct slice_spec *spec, char *line, struct refusal *refusal)
{
    struct word word;
    int result = 0;

    *spec = (struct slice_spec){0};
    while (result == 0 && word_next(&line, &word))
        result = slice_take_word(
            spec, spec->given || word.value ? &word : &(struct word){"name", word.name}, refusal);
    return result < 0 ? result : slice_check(spec, refusal);
}

void slices_start(struct shared *shared)
{
    instance = shared;
    memset(specs, 0, sizeof(specs));
    specs[0] = (struct slice_spec){.name = DEFAULT_NAME};
}

static int place_of(const char *name)
{
    for (int place = 0; place < MAX_SLICES; place++)
        if (strcmp(specs[place].name, name) == 0)
            return place;
    return -1;
}

int slices_find(const char *name, struct refusal *refusal)
{
    int place = name[0] ? place_of(name) : -1;

    return place >= 0
               ? place
               : REFUSE(refusal, ENOENT, "slice=%.40s: there is no such slice; add it first", name);
}

static int provide_classifiers(struct shared *shared, struct refusal *refusal)
{
    int result = classifiers_provide(shared);

    return result < 0 ? REFUSE(refusal, -result, "%s",
                               result == -ENOMEM ? "out of memory; reserve more hugepages"
                                                 : "the instance has failed")
                      : 0;
}

int slices_make_room(const char *name, struct refusal *refusal)
{
    int place = place_of(name) >= 0 ? place_of(name) : place_of("");

    if (place < 0)
        return REFUSE(refusal, ENOSPC,
                      "there can be %d slices beside the default one, and %s is one more",
                      MAX_SLICES - 1, name);

    int result = provide_classifiers(instance, refusal);

    return result < 0 ? result : place;
}

static void set_pace(struct pace *pace, uint64_t rate)
{
    if (pace->cost != pace_cost(rate))
        *pace = (struct pace){pace_cost(rate), 0};
}

bool slices_set(unsigned place, const struct slice_spec *spec)
{
    struct policy *policy = &instance->policy;
    bool is_new = !specs[place].name[0];

    if (!engine_lock(instance->engines[0]))
        return false;
    specs[place] = place == 0 && !spec->name[0] ? (struct slice_spec){.name = DEFAULT_NAME} : *spec;
    policy->slices[place].priority = spec->priority;
    for (enum direction direction = 0; direction < DIRECTIONS; direction++) {
        set_pace(&policy->slices[place].guarantee[direction], spec->guaranteed);
        set_pace(&policy->slices[place].ceiling[direction], spec->max);
    }
    for (unsigned i = 0; is_new && i < instance->engine_count; i++)
        memset(instance->engines[i]->classifier->counters[place], 0,
               sizeof(instance->engines[i]->classifier->counters[place]));
    policy->has_slices = false;
    for (unsigned i = 0; i < MAX_SLICES; i++)
        policy->has_slices |= specs[i].given != 0;
    classifiers_follow_policy(instance);
    engine_unlock(instance->engines[0]);
    return true;
}

const struct slice_spec *slices_get(unsigned place)
{
    return &specs[place];
}

static int read_node(const struct shared *shared, const struct word *word,
                     struct overflow_nodes nodes[FAMILY_COUNT], struct refusal *refusal)
{
    enum ip_family family = strchr(word->name, ':') ? FAMILY_IPV6 : FAMILY_IPV4;
    struct overflow_node node;
    struct in6_addr bytes;

    if (word->value ||
        inet_pton(family == FAMILY_IPV4 ? AF_INET : AF_INET6, word->name, &bytes) != 1)
        return REFUSE(refusal, EINVAL, "%.60s: write a node's address, without a port", word->name);
    node.address = ip_read(family, &bytes);
    if (ip_family_of(&node.address) != family || !ip_is_host(&node.address) ||
        route_find(&shared->interfaces, &(struct route_query){node.address, ip_any(family), 0},
                   &node.route) < 0 ||
        node.route.kind != DESTINATION_REMOTE ||
        shared->interfaces.entries[node.route.interface].is_shared)
        return REFUSE(refusal, EINVAL,
                      "%s: it must be another host, with a route by an interface that has an "
                      "address of its own",
                      word->name);
    if (nodes[family].count == MAX_OVERFLOW_NODES)
        return REFUSE(refusal, ENOSPC, "there can be %d nodes of a family, and %s is one more",
                      MAX_OVERFLOW_NODES, word->name);
    nodes[family].entries[nodes[family].count++] = node;
    return 0;
}

int overflow_configure(struct shared *shared, char *text, struct refusal *refusal)
{
    struct overflow_nodes nodes[FAMILY_COUNT] = {0};
    struct word word;
    int result = 0;

    while (result == 0 && word_next(&text, &word))
        result = read_node(shared, &word, nodes, refusal);
    if (result < 0 || (result = provide_classifiers(shared, refusal)) < 0)
        return result;
    if (!engine_lock(shared->engines[0]))
        return REFUSE(refusal, ENETDOWN, "the instance has failed");
    memcpy(shared->policy.overflow, nodes, sizeof(nodes));
    classifiers_follow_policy(shared);
    engine_unlock(shared->engines[0]);
    return (int)(nodes[FAMILY_IPV4].count + nodes[FAMILY_IPV6].count);
}
