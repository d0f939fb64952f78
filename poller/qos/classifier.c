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

    if (classifies_output != load_relaxed(&engine->classifies_output))
        engine_invalidate_templates(engine);
    store_relaxed(&engine->classifies_output, classifies_output);
}

void classifiers_follow_policy(struct shared *shared)
{
    for (unsigned i = 0; i < shared->engine_count; i++)
        follow_policy(shared->engines[i]);
}

/* Extracts the flow key. The mbuf still has `skipped` bytes of UDP header before its payload. */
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

/* Tags the packet with its slice and lane, and returns its rule's actions. */
static struct rule_actions look_up(struct shared *shared, struct rte_mbuf *mbuf,
                                   const union key_words *words, size_t skipped, bool counts)
{
    const struct flow_key *key = &words->key;
    struct tag *tag = tag_of(mbuf);
    const struct rule *rule = NULL;

    *tag = (struct tag){
        .bucket = INDIR_NO_BUCKET,
        .lane = (key->inner.has ? key->inner.dscp : key->outer.dscp) / DSCPS_TO_A_LANE,
        .header_size = (uint8_t)(ip_header_size(ip_family_of(&packet_of(mbuf)->source)) +
                                 sizeof(struct udp_header) - skipped),
    };
    if (shared->policy.has_rules[key->has & KEY_IS_SENT ? OUTBOUND : INBOUND])
        rule = rules_apply(shared->policy.rules, words, counts ? tagged_bytes(mbuf) : 0,
                           shared->engine_count == 1);
    if (!rule)
        return (struct rule_actions){0};
    tag->slice = rule->actions.slice;
    if (rule->actions.which & ACTION_LANE)
        tag->lane = rule->actions.lane;
    return rule->actions;
}

/* Tags the packet, counts it in its rules, and sets its DSCP. Returns its rule's actions. */
static struct rule_actions classify(struct shared *shared, struct rte_mbuf *mbuf,
                                    const union key_words *words, size_t skipped)
{
    struct rule_actions actions = look_up(shared, mbuf, words, skipped, true);
    struct packet *packet = packet_of(mbuf);

    packet->flags |= PACKET_CLASSIFIED;
    if (actions.which & ACTION_DSCP)
        packet->tos = (uint8_t)(actions.dscp << DSCP_SHIFT | (packet->tos & ECN_BITS));
    return actions;
}

/* Rules apply only to UDP. Raw sockets' packets are in the default slice. */
static void tag_raw(struct rte_mbuf *mbuf)
{
    packet_of(mbuf)->flags |= PACKET_CLASSIFIED;
    *tag_of(mbuf) = (struct tag){.bucket = INDIR_NO_BUCKET,
                                 .lane = (packet_of(mbuf)->tos >> DSCP_SHIFT) / DSCPS_TO_A_LANE};
}

FLATTEN NOINLINE void classify_input(struct engine *engine, struct sock *sock,
                                     struct rte_mbuf *mbuf)
{
    struct shared *shared = engine->shared;
    const struct packet *packet = packet_of(mbuf);
    bool may_steer = true;
    union key_words words;

    if (sock->binding.protocol) {
        /* Steered without ports, so that a flow's fragments stay with it. */
        words.key = (struct flow_key){
            .outer = {.source = packet->source, .destination = packet->destination}};
        tag_raw(mbuf);
    } else {
        struct udp_header ports = {packet->queued.source_port, sock->binding.local.port, 0, 0};

        find_key(shared, mbuf, &ports, 0, &words.key);

        struct rule_actions actions = classify(shared, mbuf, &words, 0);
        struct binding *chosen = NULL;

        if (unlikely(actions.which & ACTION_DROP)) {
            drop(&engine->drops, DROP_RULE, mbuf);
            return;
        }
        if (unlikely(policy_has_overflow(&shared->policy)))
            overflow_tag(&shared->policy, mbuf, &words.key);
        if (unlikely(actions.which & ACTION_SOCKET) && packet->kind == DESTINATION_LOCAL)
            chosen = switch_member(&shared->l4_switch, &sock->binding, actions.socket);
        if (unlikely(chosen)) {
            sock = container_of(chosen, struct sock, binding);
            deliver_stamp(sock, &mbuf, 1);
        }
        may_steer = packet->kind == DESTINATION_LOCAL && !chosen;
    }
    if (sock->indir && may_steer)
        indir_input(engine, sock, mbuf, &words.key);
    else
        sched_queue_to_socket(engine, sock, mbuf);
}

/* find_key(), for a datagram that has its UDP header. */
static void find_datagram_key(const struct shared *shared, struct rte_mbuf *mbuf,
                              enum direction direction, struct flow_key *key)
{
    find_key(shared, mbuf, rte_pktmbuf_mtod(mbuf, struct udp_header *), sizeof(struct udp_header),
             key);
    key->has |= direction == OUTBOUND ? KEY_IS_SENT : 0;
}

NOINLINE bool classifier_drops(struct engine *engine, struct rte_mbuf *mbuf,
                               enum direction direction)
{
    union key_words words;

    find_datagram_key(engine->shared, mbuf, direction, &words.key);
    return classify(engine->shared, mbuf, &words, sizeof(struct udp_header)).which & ACTION_DROP;
}

/* A UDP_SEGMENT send is admitted by its first segment, but each segment may be another user's. */
static int classify_segments(struct engine *engine, struct rte_mbuf *mbuf, bool may_push_out)
{
    struct rte_mbuf *segments[MAX_PIECES];
    union key_words words;

    find_datagram_key(engine->shared, mbuf, OUTBOUND, &words.key);
    look_up(engine->shared, mbuf, &words, sizeof(struct udp_header), false);

    bool is_admitted = sched_queue_port_admits(engine, mbuf);
    int count = is_admitted || may_push_out ? split_into_segments(mbuf, segments) : -EAGAIN;

    for (int i = 0; i < count; i++) {
        if (classifier_drops(engine, segments[i], OUTBOUND))
            output_drop(engine, DROP_RULE, segments[i]);
        else
            sched_queue_to_port(engine, segments[i], !is_admitted);
    }
    return count < 0 ? -EAGAIN : 0;
}

NOINLINE int classify_output(struct engine *engine, struct rte_mbuf *mbuf, bool pushes_out)
{
    const struct packet *packet = packet_of(mbuf);
    bool may_push_out = pushes_out && engine->shared->policy.has_slices;

    if (packet->flags & PACKET_SEGMENTED)
        return classify_segments(engine, mbuf, may_push_out);
    if (packet->flags & PACKET_RAW)
        tag_raw(mbuf);
    /* A datagram that was refused for lack of room comes again, and must not count twice. */
    if (!(packet->flags & PACKET_CLASSIFIED) && classifier_drops(engine, mbuf, OUTBOUND)) {
        output_drop(engine, DROP_RULE, mbuf);
        return 0;
    }
    if (!sched_queue_port_is_used(engine, mbuf))
        return ip_output(engine, mbuf);

    bool is_admitted = sched_queue_port_admits(engine, mbuf);

    if (!is_admitted && !may_push_out)
        return -EAGAIN;
    sched_queue_to_port(engine, mbuf, !is_admitted);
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

void classifier_repair(struct engine *engine)
{
    for (unsigned i = 0; i < MAX_SCHED_QUEUES; i++)
        sched_queue_repair(engine, &engine->classifier->sched_queues[i]);
    for (unsigned i = 0; i < MAX_INDIRS; i++)
        indir_repair(engine, &engine->classifier->indirs[i]);
    engine->classifier->needs_poller = true;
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
