/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/qos/commands.h"

#include "lib/base/json.h"
#include "lib/base/scan.h"
#include "lib/base/text.h"
#include "lib/qos/intent.h"
#include "lib/qos/rule_text.h"
#include "lib/qos/slices.h"
#include "poller/base/heap.h"
#include "poller/base/mutex.h"

static struct mutex lock = MUTEX_INITIALIZER;

/* Returns its id, or zero for a line without a rule. Slices that will not stay are as none. */
static int stage_line(char *line, const bool *stays, struct problem *problem)
{
    struct rule_spec spec;
    int result = rule_read(&spec, line, problem);

    if (result < 0 || spec.given == 0 || (result = rule_check_actions(&spec, problem)) < 0)
        return result;
    if ((spec.actions.which & ACTION_SLICE) &&
        ((result = slice_find(spec.slice)) < 0 || (stays && result > 0 && !stays[result])))
        return PROBLEM(problem, ENOENT, NULL, "slice=%s: there is no such slice; add it first",
                       spec.slice);
    if (policy_slice((unsigned)result)->holder)
        return PROBLEM(problem, EBUSY, NULL, "slice=%s: a program holds it; name another",
                       spec.slice);
    spec.actions.slice = (uint8_t)result;
    return rule_store_add(&spec, problem);
}

static int add_rule(char *text, struct problem *problem)
{
    const char *second_line = strchrnul(text, '\n');

    if (second_line[strspn(second_line, " \t\n")])
        return PROBLEM(problem, EINVAL, NULL, "give one rule; several are loaded from a file");

    int id = stage_line(text, NULL, problem);

    return id == 0 ? PROBLEM(problem, EINVAL, NULL, "give a rule, such as: teid=7 drop") : id;
}

static int delete_rule(char *text, struct problem *problem)
{
    struct rule_spec spec;
    char only[16] = "";
    uint32_t id;
    int count;

    if (sscanf(text, "%15s %c", only, &(char){0}) != 1)
        only[0] = '\0';
    if (strcasecmp(only, "all") == 0)
        return rule_store_remove_all();
    if (parse_number(only, INT32_MAX, &id) == 0)
        count = rule_store_remove_id(id);
    else if ((count = rule_read(&spec, text, problem)) == 0 && spec.given)
        count = rule_store_remove(&spec);
    return count == 0 ? PROBLEM(problem, ENOENT, NULL,
                                "there is no such rule, or a program holds it; give its id, or its "
                                "match and priority")
                      : count;
}

static int stage_rules(char *text, const bool *stays, struct problem *problem)
{
    int count = 0;

    for (unsigned line = 1; text; line++) {
        int id = stage_line(strsep(&text, "\n"), stays, problem);

        if (id < 0) {
            problem->line = line;
            return id;
        }
        count += id > 0;
    }
    return count;
}

static int load_rules(char *text, struct problem *problem)
{
    return stage_rules(text, NULL, problem);
}

static int replace_rules(char *text, struct problem *problem)
{
    rule_store_remove_all();
    return load_rules(text, problem);
}

/* Returns its index. */
static int set_slice(char *text, struct problem *problem)
{
    struct slice_spec spec;
    int index = slice_read(&spec, text, problem);

    if (index < 0 || (index = slice_find_or_unused(&spec, problem)) < 0)
        return index;

    int result = policy_set_slice((unsigned)index, &spec);

    return result < 0 ? result : index;
}

static int add_slice(char *text, struct problem *problem)
{
    return RTE_MIN(set_slice(text, problem), 0);
}

static int delete_slice(char *text, struct problem *problem)
{
    struct slice_spec spec;
    int index = slice_read(&spec, text, problem);

    if (index < 0)
        return index;
    if ((index = slice_find_to_change(&spec, problem)) == -ENOENT)
        return PROBLEM(problem, ENOENT, NULL, "there is no slice named %s", spec.name);
    if (index < 0)
        return index;
    if (index > 0 && rule_store_slice_users((unsigned)index) > 0)
        return PROBLEM(problem, EBUSY, NULL,
                       "%u rules name %s; delete them first, or remove all with an intent",
                       rule_store_slice_users((unsigned)index), spec.name);
    return policy_set_slice((unsigned)index, &(struct slice_spec){0});
}

static int take_node(void *lists, const struct word *word, struct problem *problem)
{
    const char *rest = word->name;
    struct overflow_node node;

    if (word->value || scan_address(&rest, &node.address) < 0 || *rest)
        return PROBLEM(problem, EINVAL, NULL, "%.60s: write a node's address, without a port",
                       word->name);
    if (policy_route_overflow_node(&node) < 0)
        return PROBLEM(problem, EINVAL, NULL,
                       "%s: it must be another host, with a route by an interface that has an "
                       "address of its own",
                       word->name);

    struct overflow_nodes *nodes = (struct overflow_nodes *)lists + ip_family_of(&node.address);

    if (nodes->count == MAX_OVERFLOW_NODES)
        return PROBLEM(problem, ENOSPC, NULL,
                       "there can be %d nodes of a family, and %s is one more", MAX_OVERFLOW_NODES,
                       word->name);
    nodes->entries[nodes->count++] = node;
    return 0;
}

static int set_overflow(char *text, struct problem *problem)
{
    struct overflow_nodes nodes[FAMILY_COUNT] = {0};
    int result = words_read(text, take_node, nodes, problem);

    if (result < 0 || (result = policy_set_overflow(nodes)) < 0)
        return result;
    return (int)(nodes[FAMILY_IPV4].count + nodes[FAMILY_IPV6].count);
}

/* Describes the errors that have no problem yet. */
static int explain(int result, struct problem *problem)
{
    if (result == -EILSEQ)
        return PROBLEM(problem, EINVAL, NULL, "it is not text");
    if (result == -ENOMEM)
        return PROBLEM(problem, ENOMEM, NULL,
                       "out of memory; with a poller process, reserve more hugepages: one for each "
                       "10,000 rules");
    return result == -ENETDOWN ? PROBLEM(problem, ENETDOWN, NULL, "the instance has failed")
                               : result;
}

int policy_decode(const void *bytes, size_t size, char **text, struct problem *problem)
{
    *text = NULL;
    return size > POLICY_MAX_BYTES
               ? PROBLEM(problem, EFBIG, NULL, "it is over %d MiB", POLICY_MAX_BYTES >> 20)
               : explain(text_decode(bytes, size, text), problem);
}

static int run(enum policy_command command, const void *bytes, size_t size, unsigned holder,
               struct problem *problem)
{
    static int (*const stages[POLICY_COMMANDS])(char *, struct problem *) = {
        [POLICY_RULE_ADD] = add_rule,     [POLICY_RULE_DEL] = delete_rule,
        [POLICY_RULE_LOAD] = load_rules,  [POLICY_RULE_REPLACE] = replace_rules,
        [POLICY_SLICE_ADD] = add_slice,   [POLICY_SLICE_DEL] = delete_slice,
        [POLICY_OVERFLOW] = set_overflow,
    };
    char *text;

    *problem = (struct problem){0};
    mutex_lock(&lock);

    int count = policy_decode(bytes, size, &text, problem);

    if (count == 0)
        count = command == POLICY_INTENT ? intent_apply(text, holder, problem)
                                         : stages[command](text, problem);

    int result = count < 0 ? count : policy_commit();

    if (result < 0)
        policy_roll_back();
    free_with_pages(text);
    mutex_unlock(&lock);
    return result < 0 ? explain(result, problem) : count;
}

int policy_run(enum policy_command command, const void *bytes, size_t size, struct problem *problem)
{
    return run(command, bytes, size, HOLDER_NONE, problem);
}

int policy_hold(const void *bytes, size_t size, unsigned holder, struct problem *problem)
{
    return run(POLICY_INTENT, bytes, size, holder, problem);
}

void policy_release(unsigned holder)
{
    mutex_lock(&lock);
    for (unsigned index = 0; index < MAX_SLICES; index++) {
        if (policy_slice(index)->holder != holder)
            continue;
        rule_store_remove_slice(index);
        if (policy_commit() == 0)
            policy_set_slice(index, &(struct slice_spec){0});
        else
            policy_roll_back();
    }
    mutex_unlock(&lock);
}

/* `is_named` gets the slices that the text defines. */
static int load_slices(char *text, bool is_named[MAX_SLICES], struct problem *problem)
{
    for (unsigned number = 1; text; number++) {
        char *line = strsep(&text, "\n");
        int index = words_are_none(line) ? MAX_SLICES : set_slice(line, problem);

        if (index < 0) {
            problem->line = number;
            return index;
        }
        if (index < MAX_SLICES)
            is_named[index] = true;
    }
    return 0;
}

static int stage_text(const struct policy_text *given, bool is_named[MAX_SLICES],
                      struct problem *problem)
{
    char *text;
    int result = text_decode(given->bytes, given->size, &text);

    if (result == 0)
        result = given->kind == POLICY_SLICES    ? load_slices(text, is_named, problem)
                 : given->kind == POLICY_INTENTS ? intent_create(text, problem)
                                                 : stage_rules(text, is_named, problem);
    if (result >= 0 && given->kind == POLICY_INTENTS)
        is_named[result] = true;
    free_with_pages(text);
    return result;
}

int policy_replace_all(const struct policy_text *texts, unsigned count, unsigned *blamed,
                       struct problem *problem)
{
    struct slice_spec before[MAX_SLICES];
    bool is_named[MAX_SLICES] = {false};
    int result = 0;

    mutex_lock(&lock);
    for (unsigned i = 0; i < MAX_SLICES; i++)
        before[i] = *policy_slice(i);
    rule_store_remove_all();
    for (unsigned i = 0; i < count && result >= 0; i++)
        result = stage_text(&texts[ *blamed = i], is_named, problem);
    if (result >= 0)
        result = policy_commit();
    if (result < 0)
        policy_roll_back();
    /* Slices are not staged, since one must exist before its rules do. */
    for (unsigned i = 0; i < MAX_SLICES; i++) {
        if (result < 0 && (before[i].given || policy_slice(i)->given))
            policy_set_slice(i, &before[i]);
        if (result >= 0 && !is_named[i] && policy_slice(i)->given && !policy_slice(i)->holder)
            policy_set_slice(i, &(struct slice_spec){0});
    }
    result = result < 0 ? explain(result, problem) : (int)rule_store_count();
    mutex_unlock(&lock);
    return result;
}

void policy_lock(void)
{
    mutex_lock(&lock);
}

void policy_unlock(void)
{
    mutex_unlock(&lock);
}

int policy_rule_counters(uint32_t id, uint64_t *packets, uint64_t *bytes)
{
    struct rule_info info;

    mutex_lock(&lock);

    int found = rule_store_next(id, &info);

    mutex_unlock(&lock);
    if (found < 0 || (uint32_t)found != id)
        return -ENOENT;
    *packets = info.packets;
    *bytes = info.bytes;
    return 0;
}

static json_t *describe_rule(int id, struct rule_info *info)
{
    char text[RULE_TEXT_SIZE];

    memcpy(info->spec.slice, policy_slice(info->spec.actions.slice)->name, SLICE_NAME_SIZE);
    rule_write(&info->spec, text);
    return json_pack("{s:i, s:s, s:I, s:I, s:b, s:b}", "id", id, "rule", text, "packets",
                     (json_int_t)info->packets, "bytes", (json_int_t)info->bytes, "in_xdp",
                     info->is_in_xdp, "in_nic", info->is_in_nic);
}

json_t *policy_list_rules(uint32_t from)
{
    enum { PAGE_RULES = 1000 };
    json_t *rules = json_array();
    struct rule_info info;

    mutex_lock(&lock);

    int id = rule_store_next(from, &info);

    for (; id > 0 && json_array_size(rules) < PAGE_RULES;
         id = rule_store_next((uint32_t)id + 1, &info))
        json_array_append_new(rules, describe_rule(id, &info));
    mutex_unlock(&lock);
    return json_pack("{s:o, s:o}", "rules", rules, "next", id > 0 ? json_integer(id) : json_null());
}

static json_t *describe_lanes(const struct lane_totals totals[LANES])
{
    json_t *lanes = json_array();

    for (unsigned i = 0; i < LANES; i++) {
        json_t *lane = json_pack("{s:i}", "lane", i);

        json_set_count(lane, "packets", totals[i].packets);
        json_set_count(lane, "bytes", totals[i].bytes);
        json_set_count(lane, "dropped", totals[i].dropped);
        json_set_count(lane, "overflowed", totals[i].overflowed);
        json_set_count(lane, "waiting", totals[i].waiting);
        json_array_append_new(lanes, lane);
    }
    return lanes;
}

static json_t *describe_slice(unsigned index)
{
    const struct slice_spec *spec = policy_slice(index);
    struct lane_totals totals[DIRECTIONS][LANES] = {0};

    policy_count_slice(index, totals);
    return json_pack("{s:s, s:i, s:I, s:I, s:i, s:o, s:o}", "name", spec->name, "priority",
                     spec->priority, "guaranteed", (json_int_t)spec->guaranteed, "max",
                     (json_int_t)spec->max, "rules", rule_store_slice_users(index), "in",
                     describe_lanes(totals[INBOUND]), "out", describe_lanes(totals[OUTBOUND]));
}

json_t *policy_list_slices(void)
{
    json_t *slices = json_array();
    json_t *nodes = json_array();

    mutex_lock(&lock);
    for (unsigned index = 0; index < MAX_SLICES; index++)
        if (policy_slice(index)->name[0])
            json_array_append_new(slices, describe_slice(index));
    for (enum ip_family family = 0; family < FAMILY_COUNT; family++)
        for (unsigned i = 0; i < policy_overflow(family)->count; i++)
            json_array_append_new(nodes,
                                  json_address(&policy_overflow(family)->entries[i].address));
    mutex_unlock(&lock);
    return json_pack("{s:o, s:o}", "slices", slices, "overflow", nodes);
}
