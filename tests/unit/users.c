/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/unit/users.h"

#include "poller/qos/classifier.h"
#include "wire/bytes.h"

struct problem refusal;

int policy_set_up(void **state)
{
    site_set_up(state);
    return policy_start(shared, false, (uint64_t[MAX_PORTS]){0});
}

int policy_tear_down(void **state)
{
    struct drop_counters drops = engine->drops;

    for (unsigned i = 0; i < MAX_SOCKETS; i++)
        classifiers_forget_sock(shared, &shared->socks[i]);
    engine->drops = drops;
    policy_stop();
    engine->classifies_input = false;
    engine->classifies_output = false;
    return rig_tear_down(state);
}

int try_change(enum policy_command command, const char *text)
{
    uint64_t now = engine->now; /* the lock sets it to the real time */
    int result = policy_run(command, text, strlen(text), &refusal);

    engine->now = now;
    return result;
}

int change(enum policy_command command, const char *text)
{
    int result = try_change(command, text);

    if (result < 0)
        fail_msg("line %u: %s", refusal.line, refusal.text);
    return result;
}

struct frame in_udp(struct envelope envelope, uint16_t port, const void *header, size_t size,
                    const uint8_t *inner, size_t length)
{
    uint8_t bytes[FRAME_ROOM];
    struct udp_header *udp = (struct udp_header *)bytes;

    memcpy(mempcpy(udp + 1, header, size), inner, length);
    udp_write(udp, &(struct endpoint){address(envelope.from), htons(PEER_PORT)},
              &(struct endpoint){address(envelope.to), htons(port)}, size + length);
    udp_finish(udp, checksum_add(0, udp + 1, size + length));
    return ip_frame(envelope, IPPROTO_UDP, bytes, sizeof(*udp) + size + length);
}

struct frame in_gtpu(uint32_t teid, struct frame inner)
{
    uint8_t header[] = {0x34, 0xff, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x85, 1, 0x10, 9, 0};

    write16(header + 2, (uint16_t)(inner.length - IP_AT + 8));
    write32(header + 4, teid);
    return in_udp(BETWEEN(PEERS4, OURS4), GTPU, header, sizeof(header), inner.bytes + IP_AT,
                  inner.length - IP_AT);
}

struct frame in_vxlan(uint32_t vni, struct frame inner)
{
    uint8_t header[8] = {8};

    write32(header + 4, vni << 8);
    return in_udp(BETWEEN(PEERS4, OURS4), VXLAN, header, sizeof(header), inner.bytes, inner.length);
}

struct frame user_frame(uint16_t port, uint8_t dscp, uint32_t number)
{
    struct envelope envelope = {
        .from = "10.0.0.1", .to = "198.51.100.1", .tos = (uint8_t)(dscp << 2)};

    return in_udp(envelope, port, "", 0, (const uint8_t *)&number, sizeof(number));
}

long read_number(struct sock *sock)
{
    uint32_t number;

    sock->read_at = engine->now;
    sock_mark_finished(sock);
    if (queue_length(&sock->rx) == 0)
        engine_step(engine, STEP_ONCE);

    struct rte_mbuf *mbuf = queue_pop(&sock->rx) ?: spill_pop(&sock->rx, pool);

    if (!mbuf)
        return -1;
    packet_read_at(mbuf, mbuf->pkt_len - sizeof(number), &number, sizeof(number));
    rte_pktmbuf_free(mbuf);
    return number;
}
