/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-ctl rule list, and slice list. */
#include "apps/ctl/client.h"
#include "apps/ctl/commands.h"
#include "apps/ctl/fields.h"

#include <unistd.h>

/* The instance lists rules a page at a time, so that it never holds all as JSON. */
static json_t *ask_for_page(const char *name, json_int_t from)
{
    json_t *request = json_pack("{s:I}", "from", from);
    int connection = ctl_connect(name);
    json_t *page = connection < 0 ? NULL : ctl_exchange(connection, "rules", request);

    if (connection >= 0)
        close(connection);
    json_decref(request);
    return page;
}

/* Prints the rule as a line that `rule load` accepts. */
static void print_rule(const json_t *rule)
{
    printf("%-60s # id %lld: %lld packets, %lld bytes%s%s\n", text_of(rule, "rule"),
           number_of(rule, "id"), number_of(rule, "packets"), number_of(rule, "bytes"),
           json_is_true(json_object_get(rule, "in_xdp")) ? ", in XDP" : "",
           json_is_true(json_object_get(rule, "in_nic")) ? ", in the NIC" : "");
}

bool show_rules(const struct options *options)
{
    json_t *rules = json_array();
    json_t *page = NULL;
    json_t *rule;
    size_t i;

    for (json_int_t from = 1; from > 0 && (page = ask_for_page(options->name, from)) != NULL;) {
        json_array_extend(rules, json_object_get(page, "rules"));
        from = number_of(page, "next");
        json_decref(page);
    }
    if (page && options->json)
        print_json(stdout, json_pack("{s:O}", "rules", rules));
    json_array_foreach (page && !options->json ? rules : NULL, i, rule)
        print_rule(rule);
    json_decref(rules);
    return page != NULL;
}

static void print_rate(const json_t *slice, const char *key)
{
    if (number_of(slice, key))
        printf(" %s=%.9gM", key, (double)number_of(slice, key) / 1e6);
}

static void print_lanes(const json_t *slice, const char *direction)
{
    json_t *lane;
    size_t i;

    json_array_foreach (json_object_get(slice, direction), i, lane)
        if (number_of(lane, "packets") || number_of(lane, "dropped") ||
            number_of(lane, "overflowed") || number_of(lane, "waiting"))
            printf("  %-3s lane %zu: %lld packets, %lld bytes, %lld dropped, %lld overflowed, %lld "
                   "waiting\n",
                   direction, i, number_of(lane, "packets"), number_of(lane, "bytes"),
                   number_of(lane, "dropped"), number_of(lane, "overflowed"),
                   number_of(lane, "waiting"));
}

bool show_slices(const struct options *options)
{
    json_t *answer = ctl_ask(options->name, "slices");
    json_t *each;
    size_t i;

    if (!answer || options->json) {
        if (answer)
            print_json(stdout, answer);
        return answer != NULL;
    }
    json_array_foreach (json_object_get(answer, "slices"), i, each) {
        printf("%s priority=%lld", text_of(each, "name"), number_of(each, "priority"));
        print_rate(each, "guaranteed");
        print_rate(each, "max");
        printf("  # %lld rules\n", number_of(each, "rules"));
        print_lanes(each, "in");
        print_lanes(each, "out");
    }
    json_array_foreach (json_object_get(answer, "overflow"), i, each)
        printf("overflow to %s\n", json_string_value(each));
    json_decref(answer);
    return true;
}
