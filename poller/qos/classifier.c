/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/qos/classifier.h"

#include "poller/net/deliver.h"
#include "poller/net/output.h"
#include "poller/net/split.h"
#include "poller/qos/overflow.h"

enum { DSCP_SHIFT = 2, ECN_BITS = 3, DSCPS_TO_A_LANE = 8 };

/* The stage stays on while any packet is queued in it, or newer packets would overtake that. */
static void follow_policy(struct engine *engine)
{
    const struct policy *policy = &engine->shared->policy;
    bool holds =
        policy->has_slices || (engine->classifier && engine->classifier->busy_sched_queues);
    bool paces_a_port = false;

    for (unsigned port = 0; port < MAX_PORTS; port++)
        paces_a_port |= policy->port_paces[port].cost != 0;
    engine->classifies_input = holds || policy->has_rules[INBOUND] || policy->indir_count > 0 ||
                               policy_has_overflow(policy);

    bool classifies_output = holds || policy->has_rules[OUTBOUND] || paces_a_port;

    if (classifies_output != engine->classifies_output)
        engine_invalidate_templates(engine);
    engine->classifies_output = classifies_output;
}

void classifiers_follow_policy(struct shared *shared)
{
    for (unsigned i = 0; i < shared->engine_count; i++)
        follow_policy(shared->engines[i]);
}

/* `skipped` is how much of the UDP header the mbuf still has. */
static void find_key(const struct shared *shared, struct rte_mbuf *mbuf,
                     const struct udp_header *ports, size_t skipped, struct flow_key *key)
{
    const struct packet *packet = packet_of(mbuf);
    const struct interface *interface = &shared->interfaces.entries[packet->interface];

    *key = (struct flow_key){
        .outer = {packet->source, packet->destination, ntohs(ports->source_port),
                  ntohs(ports->destination_port), IPPROTO_UDP, packet->tos >> DSCP_SHIFT,
                  LEVEL_IP | LEVEL_PORTS | (ip_is_v4(&packet->source) ? 0 : LEVEL_IPV6), 0},
        .vlan = interface->vlan,
    };
    if (unlikely(interface->is_overlay)) {
        key->vni = shared->tunnels.entries[interface->tunnel].vni;
        key->has = KEY_VNI;
    }
    flow_key_look_inside(key, rte_pktmbuf_mtod_offset(mbuf, void *, skipped),
                         mbuf->data_len - skipped, mbuf->pkt_len - skipped);
}

static uint8_t lane_by_dscp(const struct flow_key *key)
{
    return (key->inner.has ? key->inner.dscp : key->outer.dscp) / DSCPS_TO_A_LANE;
}

/* Tags the packet, and sets its DSCP. Returns what its rule asks for. */
static struct rule_actions classify(struct engine *engine, struct rte_mbuf *mbuf,
                                    const union key_words *words, size_t skipped)
{
    const struct flow_key *key = &words->key;
    const struct policy *policy = &engine->shared->policy;
    struct packet *packet = packet_of(mbuf);
    struct tag *tag = tag_of(mbuf);
    const struct rule *rule = NULL;

    packet->flags |= PACKET_CLASSIFIED;
    *tag = (struct tag){
        .lane = lane_by_dscp(key),
        .header_size = (uint8_t)(ip_header_size(ip_family_of(&packet->source)) +
                                 sizeof(struct udp_header) - skipped),
    };
    if (policy->has_rules[key->has & KEY_IS_SENT ? OUTBOUND : INBOUND])
        rule = rules_apply(policy->rules, words, tagged_bytes(mbuf),
                           engine->shared->engine_count == 1);
    if (!rule)
        return (struct rule_actions){0};
    tag->slice = rule->actions.slice;
    tag->lane = rule->actions.which & ACTION_LANE ? rule->actions.lane : tag->lane;
    if (rule->actions.which & ACTION_DSCP)
        packet->tos = (uint8_t)(rule->actions.dscp << DSCP_SHIFT | (packet->tos & ECN_BITS));
    return rule->actions;
}

/* Rules are about UDP. What raw sockets send and receive is in the default slice. */
static void tag_raw(struct rte_mbuf *mbuf)
{
    packet_of(mbuf)->flags |= PACKET_CLASSIFIED;
    *tag_of(mbuf) = (struct tag){.bucket = INDIR_NO_BUCKET,
                                 .lane = (packet_of(mbuf)->tos >> DSCP_SHIFT) / DSCPS_TO_A_LANE};
}

static void classify_raw_input(struct engine *engine, struct sock *sock, struct rte_mbuf *mbuf)
{
    const struct packet *packet = packet_of(mbuf);
    /* Without ports, so that a flow's fragments go with it. */
    struct flow_key key = {.outer = {.source = packet->source, .destination = packet->destination}};

    tag_raw(mbuf);
    if (sock->indir)
        indir_input(engine, sock, mbuf, &key);
    else
        sched_queue_to_socket(engine, sock, mbuf);
}

FLATTEN NOINLINE void classify_input(struct engine *engine, struct sock *sock,
                                     struct rte_mbuf *mbuf)
{
    struct shared *shared = engine->shared;
    struct packet *packet = packet_of(mbuf);
    struct udp_header ports = {packet->queued.source_port, sock->binding.local.port, 0, 0};
    union key_words words;

    if (sock->binding.protocol) {
        classify_raw_input(engine, sock, mbuf);
        return;
    }
    find_key(shared, mbuf, &ports, 0, &words.key);

    struct rule_actions actions = classify(engine, mbuf, &words, 0);
    bool is_unicast = packet->kind == DESTINATION_LOCAL;
    struct binding *named = (actions.which & ACTION_SOCKET) && is_unicast
                                ? switch_member(&shared->l4_switch, &sock->binding, actions.socket)
                                : NULL;

    if (unlikely(actions.which & ACTION_DROP)) {
        drop(&engine->drops, DROP_RULE, mbuf);
        return;
    }
    if (unlikely(policy_has_overflow(&shared->policy)))
        overflow_tag(&shared->policy, mbuf, &words.key);
    if (unlikely(named)) {
        sock = container_of(named, struct sock, binding);
        deliver_stamp(sock, &mbuf, 1);
    }
    tag_of(mbuf)->bucket = INDIR_NO_BUCKET;
    if (sock->indir && is_unicast && !named)
        indir_input(engine, sock, mbuf, &words.key);
    else
        sched_queue_to_socket(engine, sock, mbuf);
}

NOINLINE bool classify_stray(struct engine *engine, struct rte_mbuf *mbuf)
{
    union key_words words;

    find_key(engine->shared, mbuf, rte_pktmbuf_mtod(mbuf, struct udp_header *),
             sizeof(struct udp_header), &words.key);
    if (!(classify(engine, mbuf, &words, sizeof(struct udp_header)).which & ACTION_DROP))
        return false;
    drop(&engine->drops, DROP_RULE, mbuf);
    return true;
}

static void find_output_key(const struct shared *shared, struct rte_mbuf *mbuf,
                            struct flow_key *key)
{
    find_key(shared, mbuf, rte_pktmbuf_mtod(mbuf, struct udp_header *), sizeof(struct udp_header),
             key);
    key->has |= KEY_IS_SENT;
}

/* False if a rule has dropped it. */
static bool apply_output_rules(struct engine *engine, struct rte_mbuf *mbuf)
{
    union key_words words;

    find_output_key(engine->shared, mbuf, &words.key);
    if (!(classify(engine, mbuf, &words, sizeof(struct udp_header)).which & ACTION_DROP))
        return true;
    output_drop(engine, DROP_RULE, mbuf);
    return false;
}

/* Gives a send that is yet to be split the slice and lane of its first segment. */
static void tag_as_first_segment(const struct shared *shared, struct rte_mbuf *mbuf)
{
    union key_words words;

    find_output_key(shared, mbuf, &words.key);

    const struct rule *rule = shared->policy.has_rules[OUTBOUND]
                                  ? rules_apply(shared->policy.rules, &words, 0, false)
                                  : NULL;
    bool names_lane = rule && (rule->actions.which & ACTION_LANE);

    *tag_of(mbuf) =
        (struct tag){.slice = rule ? rule->actions.slice : 0,
                     .lane = names_lane ? rule->actions.lane : lane_by_dscp(&words.key)};
}

/* Each segment may be another user's. */
static int classify_segments(struct engine *engine, struct rte_mbuf *mbuf, bool may_push_out)
{
    struct rte_mbuf *segments[MAX_PIECES];

    tag_as_first_segment(engine->shared, mbuf);

    bool is_admitted = sched_queue_port_admits(engine, mbuf);
    int count = is_admitted || may_push_out ? split_into_segments(mbuf, segments) : -EAGAIN;

    for (int i = 0; i < count; i++)
        if (apply_output_rules(engine, segments[i]))
            sched_queue_add_for_port(engine, segments[i], !is_admitted);
    return count < 0 ? -EAGAIN : 0;
}

NOINLINE int classify_output(struct engine *engine, struct rte_mbuf *mbuf, bool pushes_out)
{
    bool may_push_out = pushes_out && engine->shared->policy.has_slices;

    if (packet_of(mbuf)->flags & PACKET_SEGMENTED)
        return classify_segments(engine, mbuf, may_push_out);
    if (packet_of(mbuf)->flags & PACKET_RAW)
        tag_raw(mbuf);
    /* One that had to wait for room comes again. */
    if (!(packet_of(mbuf)->flags & PACKET_CLASSIFIED) && !apply_output_rules(engine, mbuf))
        return 0;

    int result = sched_queue_to_port(engine, mbuf);

    if (result == 0 || !may_push_out)
        return result;
    sched_queue_add_for_port(engine, mbuf, true);
    return 0;
}

NOINLINE void classifier_serve(struct engine *engine)
{
    struct classifier *classifier = engine->classifier;

    for (uint32_t left = classifier->busy_indirs; left; left &= left - 1)
        indir_serve(engine, &classifier->indirs[__builtin_ctz(left)]);
    classifier->needs_poller = classifier->busy_indirs != 0;
    for (uint64_t left = classifier->busy_sched_queues; left; left &= left - 1)
        classifier->needs_poller |=
            sched_queue_serve(engine, &classifier->sched_queues[__builtin_ctzll(left)]);
}

NOINLINE void classifier_run_timers(struct engine *engine)
{
    for (unsigned i = 0; i < MAX_INDIRS; i++)
        indir_check_load(engine, &engine->classifier->indirs[i]);
    for (unsigned i = MAX_PORTS; i < MAX_SCHED_QUEUES; i++)
        overflow_decay(&engine->classifier->sched_queues[i].overflow);
    follow_policy(engine);
}

void classifiers_forget_sock(struct shared *shared, struct sock *sock)
{
    if (!shared->engines[0]->classifier)
        return;
    if (sock->indir)
        indirs_remove_sock(shared, sock);
    for (unsigned i = 0; i < shared->engine_count; i++) {
        struct packet_list left = sched_queue_close(shared->engines[i], sock);

        packet_list_drop(&left, &shared->engines[i]->drops, DROP_SOCKET_CLOSED);
    }
}
