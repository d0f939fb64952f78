/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/qos/commands.h"

#include "lib/base/text_file.h"
#include "lib/qos/intent.h"
#include "lib/qos/listing.h"
#include "lib/qos/memory.h"
#include "lib/qos/store.h"
#include "poller/qos/classifier.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct shared *instance;

int policy_start(struct shared *shared, bool poller_is_process,
                 const uint64_t port_rates[MAX_PORTS])
{
    int result = 0;

    instance = shared;
    policy_memory_choose(poller_is_process);
    store_start(shared);
    slices_start(shared);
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
    store_stop();
    classifiers_release(instance);
    instance = NULL;
}

static int has_failed(struct refusal *refusal)
{
    return REFUSE(refusal, ENETDOWN, "the instance has failed");
}

/* Returns its id, or zero for a line without a rule. */
static int stage_line(char *line, struct refusal *refusal)
{
    struct rule_spec spec;
    int result = rule_read(&spec, line, refusal);

    if (result < 0 || spec.given == 0 || (result = rule_check_actions(&spec, refusal)) < 0)
        return result;
    if ((spec.actions.which & ACTION_SLICE) && (result = slices_find(spec.slice, refusal)) < 0)
        return result;
    spec.actions.slice = (uint8_t)result;
    return store_add(&spec, refusal);
}

static int add_rule(char *text, struct refusal *refusal)
{
    const char *second_line = strchrnul(text, '\n');

    if (second_line[strspn(second_line, " \t\n")])
        return REFUSE(refusal, EINVAL, "give one rule; several are loaded from a file");

    int id = stage_line(text, refusal);

    return id == 0 ? REFUSE(refusal, EINVAL, "give a rule, such as: teid=7 drop") : id;
}

static int delete_rule(char *text, struct refusal *refusal)
{
    struct rule_spec spec;
    char only[16] = "";
    uint32_t id;
    int count;

    if (sscanf(text, "%15s %c", only, &(char){0}) != 1)
        only[0] = '\0';
    if (strcasecmp(only, "all") == 0)
        return store_remove_all(-1);

    const char *end = number_read(only, INT32_MAX, &id);

    if (end && !*end)
        count = store_remove_id(id);
    else if ((count = rule_read(&spec, text, refusal)) == 0 && spec.given)
        count = store_remove(&spec);
    return count == 0 ? REFUSE(refusal, ENOENT,
                               "there is no such rule; give its id, or its match and priority")
                      : count;
}

static int load_rules(char *text, struct refusal *refusal)
{
    int count = 0;

    for (char *line; (line = strsep(&text, "\n")) != NULL;) {
        int id = stage_line(line, refusal);

        refusal->line++;
        if (id < 0)
            return id;
        count += id > 0;
    }
    refusal->line = 0;
    return count;
}

static int replace_rules(char *text, struct refusal *refusal)
{
    store_remove_all(-1);
    return load_rules(text, refusal);
}

static int add_slice(char *text, struct refusal *refusal)
{
    struct slice_spec spec;
    int result = slice_read(&spec, text, refusal);

    if (result < 0 || (result = slices_make_room(spec.name, refusal)) < 0)
        return result;
    return slices_set((unsigned)result, &spec) ? 0 : has_failed(refusal);
}

static int delete_slice(char *text, struct refusal *refusal)
{
    struct slice_spec spec;
    int place = slice_read(&spec, text, refusal);

    if (place < 0 || (place = slices_find(spec.name, refusal)) < 0)
        return place == -ENOENT ? REFUSE(refusal, ENOENT, "there is no slice named %s", spec.name)
                                : place;
    if (place > 0 && store_slice_users((unsigned)place) > 0)
        return REFUSE(refusal, EBUSY,
                      "%u rules name %s; delete them first, or remove all with an intent",
                      store_slice_users((unsigned)place), spec.name);
    return slices_set((unsigned)place, &(struct slice_spec){0}) ? 0 : has_failed(refusal);
}

/* A slice is there before its rules, and after them. */
static int follow_intent(char *text, struct refusal *refusal)
{
    struct intent intent;
    int count = intent_stage(&intent, text, refusal);

    if (count < 0 || intent.place < 0)
        return count;
    if (intent.removes)
        intent.slice = (struct slice_spec){0};
    return (!intent.removes || store_commit()) && slices_set((unsigned)intent.place, &intent.slice)
               ? count
               : has_failed(refusal);
}

static int set_overflow(char *text, struct refusal *refusal)
{
    return overflow_configure(instance, text, refusal);
}

/* Returns the cancel state for unlock(). */
static int take_lock(void)
{
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&lock);
    return cancel_state;
}

static void unlock(int cancel_state)
{
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancel_state, NULL);
}

int policy_run(enum policy_command command, const void *bytes, size_t size, struct refusal *refusal)
{
    static int (*const stages[POLICY_COMMANDS])(char *, struct refusal *) = {
        add_rule,  delete_rule,  load_rules,    replace_rules,
        add_slice, delete_slice, follow_intent, set_overflow,
    };
    char *text = NULL;
    int cancel_state = take_lock();
    int result = size > POLICY_MAX_BYTES ? -EFBIG : text_from_bytes(bytes, size, &text);

    *refusal = (struct refusal){0};
    if (result == -EFBIG)
        refusal_describe(refusal, "it is over %d MiB", POLICY_MAX_BYTES >> 20);
    else if (result < 0)
        result = REFUSE(refusal, result == -ENOMEM ? ENOMEM : EINVAL, "%s",
                        result == -ENOMEM ? "out of memory" : "it is not text");
    else
        result = stages[command](text, refusal);
    if (result < 0)
        store_roll_back();
    else if (!store_commit())
        result = has_failed(refusal);
    free_with_pages(text);
    unlock(cancel_state);
    return result;
}

int policy_rule_counters(uint32_t id, uint64_t *packets, uint64_t *bytes)
{
    int cancel_state = take_lock();
    const struct rule *rule = store_next(id);
    bool is_there = rule && rule->id == id;

    if (is_there)
        listing_count(rule, packets, bytes);
    unlock(cancel_state);
    return is_there ? 0 : -ENOENT;
}

json_t *policy_list_rules(uint32_t from)
{
    int cancel_state = take_lock();
    json_t *page = listing_of_rules(from);

    unlock(cancel_state);
    return page;
}

json_t *policy_list_slices(void)
{
    int cancel_state = take_lock();
    json_t *all = listing_of_slices(instance);

    unlock(cancel_state);
    return all;
}
