/* SPDX-License-Identifier: BSD-3-Clause */
/* Building a ruleset. */
#include "lib/monitor/ruleset.h"

#include <string.h>

void ruleset_test(struct ruleset *ruleset, struct tests *tests, struct test test, bool is_negated)
{
    ranges_sort(&test.ranges);
    if (is_negated)
        test.ranges = ranges_complement(&test.ranges);
    ruleset->reads[test.field] = true;
    LIST_ADD(tests, test);
}

void ruleset_test_value(struct ruleset *ruleset, struct tests *tests, enum field field, bits mask,
                        bits value, bool is_negated)
{
    ruleset_test(ruleset, tests, (struct test){field, mask, ranges_one(value, value)}, is_negated);
}

void ruleset_test_unknown(struct tests *tests)
{
    LIST_ADD(tests, (struct test){FIELD_UNKNOWN, ALL_BITS, {0}});
}

const char *chain_touch(struct chain *chain, struct tests tests, const char *verb)
{
    const char *reason = arena_format("a rule in %s may %s it", chain->place, verb);
    enum action action = strcmp(verb, "log") == 0 ? ACTION_LOG : ACTION_TOUCH;

    LIST_ADD(&chain->rules, (struct rule){.tests = tests, .action = action, .reason = reason});
    return reason;
}

void chain_add_dnat(struct ruleset *ruleset, struct chain *chain, struct dnat dnat)
{
    LIST_ADD(&ruleset->dnats, dnat);
    if (!dnat.is_redirect)
        LIST_ADD(&chain->rules,
                 (struct rule){.tests = dnat.tests,
                               .action = ACTION_DNAT,
                               .dnat = memcpy(arena_alloc(sizeof(dnat)), &dnat, sizeof(dnat))});
}
