/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A rule, a rule file, a slice, an intent or a list of nodes, as the first byte says. A refusal
 * changes nothing, and the rules that are listed load again as they were.
 */
#include "tests/fuzz/harness.h"
#include "tests/unit/users.h"

static void reload_each_rule(void)
{
    json_t *page = policy_list_rules(0);
    json_t *rule;
    size_t i;

    json_array_foreach (json_object_get(page, "rules"), i, rule)
        assert_int_equal(change(POLICY_RULE_ADD, json_string_value(json_object_get(rule, "rule"))),
                         json_integer_value(json_object_get(rule, "id")));
    json_decref(page);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    enum policy_command command = take_byte(&input) % POLICY_COMMANDS;

    harness_start();
    policy_start(shared, false, (uint64_t[MAX_PORTS]){0});
    change(POLICY_SLICE_ADD, "a");
    change(POLICY_RULE_ADD, "teid=7 slice=a");
    if (policy_run(command, input.data, input.size, &refusal) < 0)
        assert_true(rule_store_count() == 1 && refusal.text[0]);
    reload_each_rule();
    policy_stop();
    memset(&shared->policy, 0, sizeof(shared->policy));
    return 0;
}
