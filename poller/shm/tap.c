/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/tap.h"

#include "poller/base/clock.h"
#include "poller/base/dpdk.h"
#include "poller/base/heap.h"

#include <rte_ether.h>
#include <rte_mbuf_dyn.h>

enum { RING_BYTES = 4 << 20, LEAST_RING_BYTES = 256 << 10 };

struct mark {
    uint32_t length;
    uint16_t offset;
    uint16_t present; /* in the first buffer */
    uint8_t port;
    uint8_t direction;
    bool lacks_tag; /* the device has taken `tag` off */
    uint16_t tag;
};

/* libpcap's own check lets by opcodes over which its interpreter aborts, and jumps backwards. */
static bool is_runnable(const struct sock_filter *instruction)
{
    unsigned code = instruction->code;
    bool loads_from_packet = BPF_MODE(code) == BPF_ABS || BPF_MODE(code) == BPF_IND;

    switch (code > UINT8_MAX ? UINT_MAX : BPF_CLASS(code)) {
    case BPF_LD:
        return loads_from_packet ? BPF_SIZE(code) != (BPF_H | BPF_B)
                                 : BPF_SIZE(code) == BPF_W && BPF_MODE(code) != BPF_MSH;
    case BPF_LDX:
        return !loads_from_packet && BPF_SIZE(code) == (BPF_MODE(code) == BPF_MSH ? BPF_B : BPF_W);
    case BPF_ALU:
        return code != (BPF_ALU | BPF_NEG | BPF_X);
    case BPF_JMP:
        return BPF_OP(code) != BPF_JA || (BPF_SRC(code) == BPF_K && instruction->k < BPF_MAXINSNS);
    default:
        return code == BPF_ST || code == BPF_STX || code == (BPF_RET | BPF_K) ||
               code == (BPF_RET | BPF_A) || code == (BPF_MISC | BPF_TAX) ||
               code == (BPF_MISC | BPF_TXA);
    }
}

bool tap_filter_is_safe(const struct tap_config *config)
{
    for (unsigned i = 0; i < config->filter_length; i++)
        if (!is_runnable(&config->filter[i]))
            return false;
    return config->filter_length == 0 ||
           dpdk.filter_is_valid(config->filter, config->filter_length);
}

static struct rte_ring *make_ring(void)
{
    for (unsigned units = RING_BYTES / TAP_UNIT; units >= LEAST_RING_BYTES / TAP_UNIT; units /= 4) {
        struct rte_ring *ring = heap_alloc((size_t)dpdk.rte_ring_get_memsize_elem(TAP_UNIT, units));

        if (ring) {
            dpdk.rte_ring_init(ring, "tap", units, RING_F_SP_ENQ | RING_F_SC_DEQ);
            return ring;
        }
    }
    return NULL;
}

struct tap *tap_create(const struct tap_config *config)
{
    static const struct rte_mbuf_dynflag flag = {.name = "udpdk_tap_flag"};
    static const struct rte_mbuf_dynfield field = {"udpdk_tap_mark", sizeof(struct mark),
                                                   _Alignof(struct mark), 0};

    heap_lock();

    int bit = dpdk.rte_mbuf_dynflag_register(&flag);
    int offset = dpdk.rte_mbuf_dynfield_register(&field);

    heap_unlock();

    struct tap *tap = bit >= 0 && offset >= 0 ? heap_alloc(sizeof(*tap)) : NULL;

    if (!tap)
        return NULL;
    *tap = (struct tap){config, make_ring(), UINT64_C(1) << bit, offset, {0}};
    if (tap->ring)
        return tap;
    tap_destroy(tap);
    return NULL;
}

void tap_destroy(struct tap *tap)
{
    if (tap)
        heap_free(tap->ring);
    heap_free(tap);
}

static bool is_wanted(const struct tap_config *config, const struct mark *mark, const void *frame)
{
    return (mark->direction == TAP_UNKNOWN || (config->ports & 1U << mark->port)) &&
           (config->filter_length == 0 || dpdk.filter_matches(config->filter, config->filter_length,
                                                              frame, mark->present, mark->length));
}

static void copy_as_it_is(struct tap *tap, struct tap_record record, const struct mark *mark,
                          const void *frame)
{
    uint64_t units[(sizeof(record) + TAP_MAX_BYTES) / TAP_UNIT + 1];

    if (!is_wanted(tap->config, mark, frame))
        return;
    record.length = mark->length;
    record.captured = (uint16_t)RTE_MIN((uint32_t)mark->present, tap->config->snap_length);
    record.port = mark->port;
    record.direction = mark->direction;
    if (rte_ring_free_count(tap->ring) < tap_units(&record)) {
        tap->lost[record.port]++;
        return;
    }
    memcpy(mempcpy(units, &record, sizeof(record)), frame, record.captured);
    rte_ring_sp_enqueue_bulk_elem(tap->ring, units, TAP_UNIT, tap_units(&record), NULL);
}

/* As it was on the wire, for the filter too. */
static void copy(struct tap *tap, struct tap_record record, const struct mark *mark,
                 const void *frame)
{
    const size_t macs = 2 * sizeof(struct rte_ether_addr);
    const uint16_t tag[] = {htons(RTE_ETHER_TYPE_VLAN), htons(mark->tag)};
    uint8_t tagged[TAP_MAX_BYTES];
    struct mark longer = *mark;

    if (!mark->lacks_tag || mark->present < macs) {
        copy_as_it_is(tap, record, mark, frame);
        return;
    }
    longer.length += sizeof(tag);
    longer.present = (uint16_t)RTE_MIN(mark->present + sizeof(tag), sizeof(tagged));
    memcpy(mempcpy(mempcpy(tagged, frame, macs), tag, sizeof(tag)), (const char *)frame + macs,
           longer.present - macs - sizeof(tag));
    copy_as_it_is(tap, record, &longer, tagged);
}

static struct mark mark_for(unsigned port, enum tap_direction direction,
                            const struct rte_mbuf *frame)
{
    bool lacks_tag = direction == TAP_IN && (frame->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED);

    return (struct mark){frame->pkt_len,     frame->data_off, frame->data_len, (uint8_t)port,
                         (uint8_t)direction, lacks_tag,       frame->vlan_tci};
}

NOINLINE void tap_mark(const struct tap *tap, unsigned port, enum tap_direction direction,
                       struct rte_mbuf *frame)
{
    *RTE_MBUF_DYNFIELD(frame, tap->mark_offset, struct mark *) = mark_for(port, direction, frame);
    frame->ol_flags |= tap->mark_flag;
}

NOINLINE void tap_frames(struct tap *tap, unsigned port, enum tap_direction direction,
                         struct rte_mbuf *const *frames, unsigned count)
{
    struct tap_record record = {.time_ns = clock_real_ns()};

    for (unsigned i = 0; i < count; i++) {
        struct mark mark = mark_for(port, direction, frames[i]);

        if (tap->config->traffic)
            copy(tap, record, &mark, rte_pktmbuf_mtod(frames[i], const void *));
        if (tap->config->drops && direction == TAP_IN)
            tap_mark(tap, port, direction, frames[i]);
    }
}

NOINLINE void tap_drop(struct tap *tap, enum drop_reason reason, struct rte_mbuf *mbuf)
{
    struct tap_record record = {
        .time_ns = clock_real_ns(), .is_dropped = true, .reason = (uint8_t)reason};

    if (!tap->config->drops)
        return;
    if (mbuf && (mbuf->ol_flags & tap->mark_flag)) {
        const struct mark *mark = RTE_MBUF_DYNFIELD(mbuf, tap->mark_offset, struct mark *);

        copy(tap, record, mark, (const char *)mbuf->buf_addr + mark->offset);
    } else {
        copy(tap, record, &(struct mark){0}, "");
    }
}
