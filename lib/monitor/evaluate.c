/* SPDX-License-Identifier: BSD-3-Clause */
/* Passing all of a scope's flows through a ruleset at once, in each direction and state. */
#include "lib/monitor/ruleset.h"

#include <arpa/inet.h>
#include <netinet/ip.h>

#include <linux/if_ether.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter_ipv4.h>
#include <linux/rtnetlink.h>
#include <string.h>

enum {
    MAX_DEPTH = 64,
    MAX_BOXES = 1 << 16, /* at one rule */
    MAX_STEPS = 1 << 25, /* a box meets a rule; about a second in all */
};

struct pass {
    struct scope *scope;
    bool is_outbound;
    bool sees_fragments; /* which have no ports, and so pass no rule that asks for one */
    bool may_meet_dnat;  /* which may redirect touched flows to untouched peers */
    struct fact {
        bits value;
        bits known;
    } facts[FIELDS];
    struct touches logged; /* recorded last, since what follows a log is the better reason */
    size_t steps;
    size_t accepts; /* how often flows have left the live ones for good */
};

/* What is left of a rule's tests once the facts are known. */
struct condition {
    bool is_exact; /* else the flows that meet it may still not match */
    size_t count;
    struct limit {
        enum axis axis;
        struct ranges ranges;
    } limits[16];
};

static enum axis axis_of(const struct pass *pass, enum field field)
{
    bool is_local = (field == FIELD_SOURCE || field == FIELD_SOURCE_PORT) == pass->is_outbound;

    if (field == FIELD_SOURCE || field == FIELD_DESTINATION)
        return is_local ? AXIS_LOCAL : AXIS_PEER;
    if (field == FIELD_SOURCE_PORT || field == FIELD_DESTINATION_PORT)
        return is_local ? AXIS_PORT : AXIS_PEER_PORT;
    return AXES;
}

/* The values whose masked bits lie in the ranges. The mask is a prefix. */
static struct ranges unmask(const struct test *test)
{
    struct ranges ranges = {0};
    bits free = ~test->mask;

    LIST_EACH (range, &test->ranges) {
        bits first = range->first & free ? (range->first | free) + 1 : range->first;

        if (first >= range->first && first <= range->last)
            LIST_ADD(&ranges, (struct range){first, range->last | free});
    }
    return ranges;
}

static void add_limit(struct condition *condition, enum axis axis, struct ranges ranges)
{
    if (condition->count < sizeof(condition->limits) / sizeof(struct limit))
        condition->limits[condition->count++] = (struct limit){axis, ranges};
    else
        condition->is_exact = false;
}

static bool has_an_address(const struct scope *scope, const struct ranges *ranges)
{
    LIST_EACH (addresses, &scope->addresses)
        if (ranges_overlap(ranges, *addresses))
            return true;
    return false;
}

/* False if none of the scope's addresses passes. If all do, the boxes need not be cut. */
static bool limit_local_address(const struct scope *scope, struct condition *condition,
                                struct ranges ranges)
{
    struct ranges others = ranges_complement(&ranges);

    if (has_an_address(scope, &others))
        add_limit(condition, AXIS_LOCAL, ranges);
    return has_an_address(scope, &ranges);
}

static bool is_known(const struct pass *pass, const struct test *test)
{
    return test->field != FIELD_UNKNOWN && (test->mask & ~pass->facts[test->field].known) == 0;
}

static bool fact_passes(const struct pass *pass, const struct test *test)
{
    bits value = pass->facts[test->field].value & test->mask;

    return ranges_overlap(&test->ranges, (struct range){value, value});
}

static bool is_about_reverse_path(const struct test *test)
{
    return test->field == FIELD_REVERSE_INDEX || test->field == FIELD_REVERSE_PRESENT;
}

/* False if no flow can match. */
static bool make_condition(const struct pass *pass, const struct tests *tests,
                           struct condition *condition)
{
    *condition = (struct condition){.is_exact = true};
    LIST_EACH (test, tests)
        if (is_known(pass, test) && !is_about_reverse_path(test) && !fact_passes(pass, test))
            return false;
    LIST_EACH (test, tests) {
        enum axis axis = axis_of(pass, test->field);
        bool is_a_prefix = (~test->mask & (~test->mask + 1)) == 0;

        if (axis == AXIS_LOCAL && is_a_prefix) {
            if (!limit_local_address(pass->scope, condition, unmask(test)))
                return false;
        } else if (axis != AXES && is_a_prefix) {
            add_limit(condition, axis, unmask(test));
            condition->is_exact &= !pass->sees_fragments || axis == AXIS_PEER;
        } else if (is_about_reverse_path(test)) {
            /* The fact is true of the peers that are routed here. */
            if (is_known(pass, test) && !fact_passes(pass, test))
                add_limit(condition, AXIS_PEER, pass->scope->not_routed_here);
            condition->is_exact = false;
        } else {
            condition->is_exact &= is_known(pass, test);
        }
    }
    return true;
}

static bool may_meet(const struct box *box, const struct condition *condition)
{
    for (const struct limit *limit = condition->limits;
         limit < condition->limits + condition->count; limit++)
        if (!ranges_overlap(&limit->ranges, box->on[limit->axis]))
            return false;
    return true;
}

/* Returns the flows that meet the condition, and adds the others to `rest`. */
static struct flows divide(const struct flows *flows, const struct condition *condition,
                           struct flows *rest)
{
    struct flows met = {0};

    LIST_EACH (box, flows)
        flows_add(may_meet(box, condition) ? &met : rest, *box);
    for (enum axis axis = 0; axis < AXES; axis++)
        for (size_t i = 0; i < condition->count; i++)
            if (condition->limits[i].axis == axis)
                flows_keep(&met, axis, &condition->limits[i].ranges, rest);
    return met;
}

static void touch(const struct pass *pass, struct flows *flows, const char *reason)
{
    LIST_EACH (box, flows)
        scope_touch(pass->scope, *box, pass->is_outbound, reason);
    flows_free(flows);
}

/* The answers come from where the flows were sent to, and the kernel must translate them back. */
static void touch_answers(struct scope *scope, const struct flows *flows, const struct dnat *dnat)
{
    LIST_EACH (box, flows) {
        struct box answers = *box;

        answers.on[AXIS_PEER] = dnat->addresses;
        if (!dnat->keeps_port)
            answers.on[AXIS_PEER_PORT] = dnat->ports;
        scope_touch(scope, answers, false, dnat->reason);
    }
}

static void run_chain(struct pass *pass, const struct chain *chain, struct flows *flows,
                      unsigned depth);

/*
 * Takes out of `live` what surely does not reach the next rule, unless that would only cut it up:
 * what is touched may as well go on.
 */
static void run_rule(struct pass *pass, const struct rule *rule, struct flows *live,
                     struct flows *returned, unsigned depth)
{
    struct condition condition;
    struct flows rest = {0};
    size_t accepts = pass->accepts;

    if (!make_condition(pass, &rule->tests, &condition))
        return;

    struct flows met = divide(live, &condition, &rest);
    bool is_taken = condition.is_exact && met.count > 0;

    if (rule->action == ACTION_TOUCH) {
        touch(pass, &met, rule->reason);
        is_taken &= rest.count == 0 && !pass->may_meet_dnat;
    } else if (rule->action == ACTION_DNAT) {
        if (pass->is_outbound)
            touch_answers(pass->scope, &met, rule->dnat);
        is_taken = false;
    } else if (rule->action == ACTION_LOG) {
        for (size_t i = 0; i < met.count && pass->logged.count < MAX_BOXES; i++)
            LIST_ADD(&pass->logged, (struct touch){met.items[i], rule->reason, pass->is_outbound});
        is_taken = false;
    } else if (rule->action == ACTION_ACCEPT) {
        pass->accepts += is_taken;
    } else if (rule->action == ACTION_JUMP) {
        run_chain(pass, rule->target, &met, depth + 1);
        is_taken &= pass->accepts != accepts;
        flows_move(&rest, &met);
    } else {
        if (rule->action == ACTION_GOTO)
            run_chain(pass, rule->target, &met, depth + 1);
        flows_move(returned, &met);
    }
    flows_free(&met);
    flows_free(is_taken ? live : &rest);
    if (is_taken)
        *live = rest;
}

/* Leaves in `flows` those that may come back from the chain. */
static void run_chain(struct pass *pass, const struct chain *chain, struct flows *flows,
                      unsigned depth)
{
    struct flows returned = {0};

    for (size_t i = 0; i < chain->rules.count && flows->count > 0; i++) {
        pass->steps += flows->count;
        if (depth > MAX_DEPTH || flows->count + returned.count > MAX_BOXES ||
            pass->steps > MAX_STEPS)
            touch(pass, flows, "the firewall has more rules than udpdk can follow");
        else
            run_rule(pass, &chain->rules.items[i], flows, &returned, depth);
    }
    flows_move(flows, &returned);
}

static void know(struct pass *pass, enum field field, bits value)
{
    pass->facts[field] = (struct fact){value, ALL_BITS};
}

static struct pass begin_pass(struct scope *scope)
{
    struct pass pass = {.scope = scope};
    bool is_ipv4 = scope->family == AF_INET;

    know(&pass, FIELD_FAMILY, bits_from(&(uint8_t){is_ipv4 ? NFPROTO_IPV4 : NFPROTO_IPV6}, 1));
    know(&pass, FIELD_ETHER_TYPE, bits_of_port(is_ipv4 ? ETH_P_IP : ETH_P_IPV6));
    if (!scope->is_raw)
        know(&pass, FIELD_PROTOCOL, bits_from(&(uint8_t){IPPROTO_UDP}, 1));
    return pass;
}

static void enter_hook(struct pass *pass, const struct base_chain *base)
{
    const struct scope *scope = pass->scope;
    bool out = pass->is_outbound = base->hook >= HOOK_OUTPUT;
    bits name = bits_from(scope->name, strlen(scope->name));

    pass->sees_fragments = base->hook <= HOOK_PREROUTING || base->hook == HOOK_EGRESS;
    if (!pass->sees_fragments)
        pass->facts[FIELD_FRAGMENT].known = bits_of_port(IP_MF | IP_OFFMASK);
    if (!out && !scope->is_loopback)
        know(pass, FIELD_ARRIVAL_TYPE, bits_of_u32(RTN_LOCAL));
    know(pass, FIELD_ZERO, 0);
    know(pass, FIELD_IN_INDEX, out ? 0 : bits_of_u32(scope->index));
    know(pass, FIELD_OUT_INDEX, out ? bits_of_u32(scope->index) : 0);
    know(pass, FIELD_IN_NAME, out ? 0 : name);
    know(pass, FIELD_OUT_NAME, out ? name : 0);
    know(pass, out ? FIELD_SOURCE_TYPE : FIELD_DESTINATION_TYPE, bits_of_u32(RTN_LOCAL));
    /* The host's own addresses are no peers on a link. IPv6 has a type for those without a route.
     */
    if (scope->is_loopback || scope->family == AF_INET || out)
        know(pass, out ? FIELD_DESTINATION_TYPE : FIELD_SOURCE_TYPE,
             bits_of_u32(scope->is_loopback ? RTN_LOCAL : RTN_UNICAST));
    if (!out) {
        know(pass, FIELD_PACKET_TYPE, 0);
        know(pass, FIELD_REVERSE_INDEX, bits_of_u32(scope->index));
        know(pass, FIELD_REVERSE_PRESENT, bits_from(&(uint8_t){1}, 1));
    }
    /* Flows that are translated are found in other ways. */
    pass->facts[FIELD_CT_STATUS].known = bits_of_u32(IPS_NAT_MASK);
}

static bool comes_after_conntrack(const struct base_chain *base)
{
    return base->hook == HOOK_INPUT || base->hook == HOOK_POSTROUTING ||
           ((base->hook == HOOK_PREROUTING || base->hook == HOOK_OUTPUT) &&
            base->priority > NF_IP_PRI_CONNTRACK);
}

/* udpdk follows no connections, so a flow must be untouched in every state that it can have. */
static void run_base_chain(const struct ruleset *ruleset, const struct base_chain *base,
                           struct scope *scope, size_t *steps)
{
    const uint32_t states[] = {NF_CT_STATE_BIT(IP_CT_NEW), NF_CT_STATE_BIT(IP_CT_ESTABLISHED),
                               NF_CT_STATE_UNTRACKED_BIT};
    bool has_state = ruleset->reads[FIELD_CT_STATE] && comes_after_conntrack(base);
    const char *policy = arena_format("the policy of %s is to drop it", base->chain->place);
    struct pass pass = begin_pass(scope);
    struct condition condition;

    pass.steps = *steps;
    pass.may_meet_dnat = base->hook == HOOK_OUTPUT && ruleset->dnats.count > 0;
    enter_hook(&pass, base);
    if (!make_condition(&pass, &base->tests, &condition))
        return;
    for (int i = 0; i < (has_state ? 2 + ruleset->has_notrack : 1); i++) {
        struct flows flows = {0};

        flows_add(&flows, ALL_FLOWS);
        if (has_state)
            know(&pass, FIELD_CT_STATE, bits_of_u32(states[i]));
        run_chain(&pass, base->chain, &flows, 0);
        if (base->drops)
            touch(&pass, &flows, policy);
        flows_free(&flows);
    }
    LIST_EACH (log, &pass.logged)
        scope_touch(scope, pass.logged.count < MAX_BOXES ? log->box : ALL_FLOWS, log->is_outbound,
                    log->reason);
    *steps = pass.steps;
}

/* The flow may have come by any interface and for any address, so little is known of it. */
static void touch_dnat_target(const struct dnat *dnat, struct scope *scope)
{
    struct scope anywhere = {.family = scope->family, .addresses = ranges_one(0, ALL_BITS)};
    struct pass pass = begin_pass(&anywhere);
    struct condition condition;
    struct flows flows = {0};
    struct flows rest = {0};
    struct box box = ALL_FLOWS;

    if (!make_condition(&pass, &dnat->tests, &condition))
        return;
    box.on[AXIS_LOCAL] = dnat->addresses;
    if (!dnat->keeps_port)
        box.on[AXIS_PORT] = dnat->ports;
    flows_add(&flows, box);
    for (size_t i = 0; i < condition.count && dnat->keeps_port; i++)
        if (condition.limits[i].axis == AXIS_PORT)
            flows_keep(&flows, AXIS_PORT, &condition.limits[i].ranges, &rest);
    flows_free(&rest);
    pass.scope = scope;
    touch(&pass, &flows, dnat->reason);
}

void ruleset_apply(const struct ruleset *ruleset, struct scope *scope)
{
    size_t steps = 0;

    LIST_EACH (dnat, &ruleset->dnats)
        touch_dnat_target(dnat, scope);
    LIST_EACH (base, &ruleset->bases)
        run_base_chain(ruleset, base, scope, &steps);
}
