/* SPDX-License-Identifier: BSD-3-Clause */
/* Turning the expressions of an nftables rule into tests and an action. */
#include "lib/monitor/nft_registers.h"
#include "lib/monitor/xtables.h"

#include <linux/netfilter/nf_nat.h>
#include <linux/netfilter/nf_tables_compat.h>
#include <string.h>

struct translation {
    const struct nft_table *table;
    struct ruleset *ruleset;
    struct chain *chain;
    struct registers registers;
    struct tests tests;
    /* After a look-up of several fields: the tests of each element, one of which must pass. */
    struct LIST_OF(struct tests) choices;
    bool has_choices;
};

/* The registers that are compared. */
struct operand {
    struct span spans[NFT_DATA_VALUE_MAXLEN];
    size_t count;
};

static struct operand operand_at(struct translation *rule, const struct nlattr *number, size_t size)
{
    struct operand operand;

    operand.count = cells_spans(registers_at(&rule->registers, number), size, operand.spans);
    return operand;
}

static struct range range_in(const struct span *span, const uint8_t *first, const uint8_t *last)
{
    return (struct range){span_value(span, first), span_value(span, last)};
}

/* Each field must lie between its parts of the two values. */
static void test_each_field(const struct translation *rule, struct tests *tests,
                            const struct operand *operand, const uint8_t *first,
                            const uint8_t *last)
{
    for (const struct span *span = operand->spans; span < operand->spans + operand->count; span++) {
        struct range range = range_in(span, first, last);

        ruleset_test(rule->ruleset, tests,
                     (struct test){span->field, span->mask, ranges_one(range.first, range.last)},
                     false);
    }
}

static void test_range(struct translation *rule, const struct operand *operand,
                       const uint8_t *first, const uint8_t *last, bool is_negated)
{
    const struct span *span = operand->spans;

    if (operand->count == 1) {
        struct range range = range_in(span, first, last);

        ruleset_test(rule->ruleset, &rule->tests,
                     (struct test){span->field, span->mask, ranges_one(range.first, range.last)},
                     is_negated);
    } else if (operand->count > 1 && first == last && !is_negated) {
        test_each_field(rule, &rule->tests, operand, first, last);
    } else {
        ruleset_test_unknown(&rule->tests);
    }
}

static void compare(struct translation *rule, const struct attributes *cmp)
{
    uint8_t value[NFT_DATA_VALUE_MAXLEN];
    uint8_t least[NFT_DATA_VALUE_MAXLEN] = {0};
    uint8_t most[NFT_DATA_VALUE_MAXLEN];
    struct operand operand =
        operand_at(rule, cmp->at[NFTA_CMP_SREG], nft_read_value(cmp->at[NFTA_CMP_DATA], value));
    uint32_t operation = attribute_be32(cmp->at[NFTA_CMP_OP]);

    memset(most, UINT8_MAX, sizeof(most));
    if (operation == NFT_CMP_EQ || operation == NFT_CMP_NEQ)
        test_range(rule, &operand, value, value, operation == NFT_CMP_NEQ);
    else if (operation == NFT_CMP_LTE || operation == NFT_CMP_GT)
        test_range(rule, &operand, least, value, operation == NFT_CMP_GT);
    else
        test_range(rule, &operand, value, most, operation == NFT_CMP_LT);
}

static void compare_with_range(struct translation *rule, const struct attributes *range)
{
    uint8_t first[NFT_DATA_VALUE_MAXLEN];
    uint8_t last[NFT_DATA_VALUE_MAXLEN];
    struct operand operand = operand_at(rule, range->at[NFTA_RANGE_SREG],
                                        nft_read_value(range->at[NFTA_RANGE_FROM_DATA], first));

    nft_read_value(range->at[NFTA_RANGE_TO_DATA], last);
    test_range(rule, &operand, first, last,
               attribute_be32(range->at[NFTA_RANGE_OP]) == NFT_RANGE_NEQ);
}

static struct tests joined(struct tests first, struct tests second)
{
    struct tests both = {0};

    LIST_EACH (test, &first)
        LIST_ADD(&both, *test);
    LIST_EACH (test, &second)
        LIST_ADD(&both, *test);
    return both;
}

/* For an action that errs on the safe side if it is applied to too much. */
static const char *touch(struct translation *rule, const char *verb)
{
    const char *reason = NULL;

    if (!rule->has_choices)
        return chain_touch(rule->chain, rule->tests, verb);
    LIST_EACH (choice, &rule->choices)
        reason = chain_touch(rule->chain, joined(rule->tests, *choice), verb);
    return reason;
}

/* Leaves the choices as a test that may or may not pass. */
static struct tests without_choices(const struct translation *rule)
{
    struct tests tests = joined(rule->tests, (struct tests){0});

    if (rule->has_choices)
        ruleset_test_unknown(&tests);
    return tests;
}

static void add_verdict(const struct translation *rule, struct tests tests,
                        const struct nlattr *data)
{
    struct attributes verdict = attributes_in(attributes_in(data).at[NFTA_DATA_VERDICT]);
    int code = (int)attribute_be32(verdict.at[NFTA_VERDICT_CODE]);
    struct rule made = {.tests = tests,
                        .action = code == NF_ACCEPT ? ACTION_ACCEPT : ACTION_RETURN};

    if (code == NFT_JUMP || code == NFT_GOTO) {
        made.action = code == NFT_JUMP ? ACTION_JUMP : ACTION_GOTO;
        made.target = nft_chain(rule->table, attribute_text(verdict.at[NFTA_VERDICT_CHAIN]));
    }
    if (made.target || code == NF_ACCEPT || code == NFT_RETURN)
        LIST_ADD(&rule->chain->rules, made);
    else if (code != NFT_CONTINUE && code != NFT_BREAK)
        chain_touch(rule->chain, tests, "drop");
}

static void end_with_verdict(const struct translation *rule, const struct nlattr *data)
{
    if (!rule->has_choices)
        add_verdict(rule, rule->tests, data);
    LIST_EACH (choice, &rule->choices)
        add_verdict(rule, joined(rule->tests, *choice), data);
}

static void end_with_verdict_map(struct translation *rule, const struct nft_set *map,
                                 const struct operand *key)
{
    if (!map->is_known || (!map->is_field_wise && key->count > 1)) {
        touch(rule, "act on");
        return;
    }
    LIST_EACH (element, &map->elements) {
        struct tests tests = without_choices(rule);

        test_each_field(rule, &tests, key, element->first, element->last);
        add_verdict(rule, tests, element->data);
    }
}

static void test_membership(struct translation *rule, const struct nft_set *set,
                            const struct operand *key, bool is_negated)
{
    if (set->is_known && key->count <= 1) {
        /* An empty set tells no size of its keys. */
        struct test test = key->count ? (struct test){key->spans->field, key->spans->mask, {0}}
                                      : (struct test){FIELD_ZERO, ALL_BITS, {0}};

        LIST_EACH (element, &set->elements)
            LIST_ADD(&test.ranges, range_in(key->spans, element->first, element->last));
        ruleset_test(rule->ruleset, &rule->tests, test, is_negated);
    } else if (set->is_known && set->is_field_wise && !is_negated && !rule->has_choices) {
        rule->has_choices = true;
        LIST_EACH (element, &set->elements) {
            struct tests tests = {0};

            test_each_field(rule, &tests, key, element->first, element->last);
            LIST_ADD(&rule->choices, tests);
        }
    } else {
        ruleset_test_unknown(&rule->tests);
    }
}

/* False if it ends the rule. */
static bool look_up(struct translation *rule, const struct attributes *lookup)
{
    const struct nft_set *set = nft_set(rule->table, attribute_text(lookup->at[NFTA_LOOKUP_SET]));
    const struct nlattr *result = lookup->at[NFTA_LOOKUP_DREG];
    struct operand key = operand_at(rule, lookup->at[NFTA_LOOKUP_SREG], set->key_size);

    if (result && attribute_be32(result) == NFT_REG_VERDICT) {
        end_with_verdict_map(rule, set, &key);
        return false;
    }
    test_membership(rule, set, &key,
                    attribute_be32(lookup->at[NFTA_LOOKUP_FLAGS]) & NFT_LOOKUP_F_INV);
    if (result)
        cells_forget(registers_at(&rule->registers, result), NFT_DATA_VALUE_MAXLEN);
    return true;
}

/* Everything, unless both registers hold constants. */
static struct range range_in_registers(struct translation *rule, const struct nlattr *first,
                                       const struct nlattr *last, size_t size)
{
    struct range range;

    if (!first || !cells_constant(registers_at(&rule->registers, first), size, &range.first) ||
        !cells_constant(registers_at(&rule->registers, last ? last : first), size, &range.last))
        return (struct range){0, ALL_BITS};
    range.last |= ~prefix_bits(8 * size);
    return range;
}

/* Without addresses, it is a redirect. */
static void end_with_dnat(struct translation *rule, const struct nlattr *const addresses[2],
                          const struct nlattr *const ports[2], uint32_t flags)
{
    size_t size = rule->ruleset->family == AF_INET ? 4 : 16;
    struct dnat dnat = {
        .tests = without_choices(rule),
        .addresses = addresses ? range_in_registers(rule, addresses[0], addresses[1], size)
                               : (struct range){0, ALL_BITS},
        .is_redirect = !addresses,
        .ports = range_in_registers(rule, ports[0], ports[1], sizeof(uint16_t)),
        .keeps_port = !ports[0] && !(flags & NF_NAT_RANGE_PROTO_RANDOM_ALL),
        .reason = touch(rule, "apply DNAT to"),
    };

    if (dnat.reason)
        chain_add_dnat(rule->ruleset, rule->chain, dnat);
}

static void end_with_nat(struct translation *rule, const struct attributes *nat)
{
    const struct nlattr *const *at = nat->at;
    uint32_t family = attribute_be32(at[NFTA_NAT_FAMILY]);

    if (family == (rule->ruleset->family == AF_INET ? NFPROTO_IPV6 : NFPROTO_IPV4))
        return;

    bool is_snat = attribute_be32(at[NFTA_NAT_TYPE]) == NFT_NAT_SNAT;

    rule->ruleset->masquerades |= is_snat && at[NFTA_NAT_REG_ADDR_MIN];
    if (is_snat)
        touch(rule, "apply SNAT to");
    else
        end_with_dnat(rule, &at[NFTA_NAT_REG_ADDR_MIN], &at[NFTA_NAT_REG_PROTO_MIN],
                      attribute_be32(at[NFTA_NAT_FLAGS]));
}

/* A target's attributes have the same numbers. */
static struct extension extension_of(const struct attributes *match)
{
    const struct nlattr *info = match->at[NFTA_MATCH_INFO];

    return (struct extension){
        attribute_text(match->at[NFTA_MATCH_NAME]), attribute_be32(match->at[NFTA_MATCH_REV]),
        info ? mnl_attr_get_payload(info) : "", info ? mnl_attr_get_payload_len(info) : 0};
}

/* The rule goes on, since a DNAT that follows touches further flows. */
static void run_unknown(struct translation *rule, const char *name)
{
    bool is_a_verb =
        strcmp(name, "reject") == 0 || strcmp(name, "log") == 0 || strcmp(name, "queue") == 0;

    rule->ruleset->masquerades |= strcmp(name, "masq") == 0;
    touch(rule, is_a_verb ? name : strcmp(name, "masq") == 0 ? "masquerade" : "act on");
    ruleset_test_unknown(&rule->tests);
    rule->registers = (struct registers){0};
}

/* False if the expression is none that ends a rule. */
static bool end_rule(struct translation *rule, const char *name,
                     const struct attributes *expression)
{
    if (strcmp(name, "immediate") == 0) {
        end_with_verdict(rule, expression->at[NFTA_IMMEDIATE_DATA]);
    } else if (strcmp(name, "target") == 0) {
        struct extension target = extension_of(expression);

        xtables_target(rule->ruleset, rule->chain, without_choices(rule), &target);
    } else if (strcmp(name, "nat") == 0) {
        end_with_nat(rule, expression);
    } else if (strcmp(name, "redir") == 0) {
        end_with_dnat(rule, NULL, &expression->at[NFTA_REDIR_REG_PROTO_MIN],
                      attribute_be32(expression->at[NFTA_REDIR_FLAGS]));
    } else {
        return false;
    }
    return true;
}

static bool only_counts(const char *name, const struct attributes *expression)
{
    return strcmp(name, "counter") == 0 || strcmp(name, "last") == 0 ||
           (strcmp(name, "objref") == 0 &&
            attribute_be32(expression->at[NFTA_OBJREF_IMM_TYPE]) == NFT_OBJECT_COUNTER);
}

/* False if it ends the rule. */
static bool run_expression(struct translation *rule, const char *name,
                           const struct attributes *expression)
{
    struct extension match = {0};

    if (strcmp(name, "match") == 0)
        match = extension_of(expression);
    if (registers_load(&rule->registers, rule->ruleset->family, name, expression) ||
        only_counts(name, expression) ||
        (match.name && xtables_match(rule->ruleset, &rule->tests, &match)))
        return true;
    if (strcmp(name, "lookup") == 0)
        return look_up(rule, expression);
    if (strcmp(name, "cmp") == 0) {
        compare(rule, expression);
    } else if (strcmp(name, "range") == 0) {
        compare_with_range(rule, expression);
    } else if (strcmp(name, "limit") == 0) {
        ruleset_test_unknown(&rule->tests);
    } else if (strcmp(name, "notrack") == 0) {
        rule->ruleset->has_notrack = true;
    } else if (end_rule(rule, name, expression)) {
        return false;
    } else {
        run_unknown(rule, name);
    }
    return true;
}

void nft_add_rule(const struct nft_table *table, struct chain *chain,
                  const struct nlattr *expressions)
{
    struct translation rule = {.table = table, .ruleset = table->reader->ruleset, .chain = chain};
    const struct nlattr *element;

    if (!expressions)
        return;
    mnl_attr_for_each_nested (element, expressions) {
        struct attributes parts = attributes_in(element);
        struct attributes expression = attributes_in(parts.at[NFTA_EXPR_DATA]);

        if (!run_expression(&rule, attribute_text(parts.at[NFTA_EXPR_NAME]), &expression))
            return;
    }
}
