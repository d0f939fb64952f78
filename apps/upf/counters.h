/* SPDX-License-Identifier: BSD-3-Clause */
/* What udpdk-upf counts. The names are public: its JSON has them. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define COUNTERS(X)                                                                            \
    X(PFCP_ACCEPTED, "pfcp_accepted", "requests carried out")                                  \
    X(PFCP_REFUSED, "pfcp_refused", "requests refused")                                        \
    X(PFCP_REPEATED, "pfcp_repeated", "requests that got their earlier answer again")          \
    X(PFCP_DROPPED, "pfcp_dropped", "messages without a whole header, unknown or unexpected")  \
    X(PFCP_NOTIFIED, "pfcp_notified", "reports that an SMF has answered")                      \
    X(PFCP_HEARTBEATS, "pfcp_heartbeats", "our heartbeats that an SMF has answered")           \
    X(PFCP_UNANSWERED, "pfcp_unanswered", "our requests that got no answer")                   \
    X(UPLINK, "uplink", "packets forwarded from UEs")                                          \
    X(DOWNLINK, "downlink", "packets forwarded to UEs")                                        \
    X(BUFFERED, "buffered", "packets kept for a FAR that buffers")                             \
    X(FRAGMENTED, "fragmented", "packets cut to N6's MTU")                                     \
    X(ECHOES, "echoes", "GTP-U echo requests answered")                                        \
    X(END_MARKERS, "end_markers", "sent down a path that has been left, or passed on")         \
    X(ERROR_INDICATIONS, "error_indications", "a tunnel's other end does not know its TEID")   \
    X(FROM_N6, "drop_from_n6", "PFCP or GTP-U from the data network, or from outside `peers`") \
    X(GTPU_MALFORMED, "drop_gtpu_malformed", "not GTP-U")                                      \
    X(GTPU_IGNORED, "drop_gtpu_ignored", "GTP-U signalling that concerns no tunnel of ours")   \
    X(GTPU_EXTENSION, "drop_gtpu_extension",                                                   \
      "an unknown extension header that must be understood")                                   \
    X(IP_MALFORMED, "drop_ip_malformed", "not a valid IP packet")                              \
    X(UNKNOWN_TEID, "drop_unknown_teid", "for a TEID of no session")                           \
    X(UNKNOWN_UE, "drop_unknown_ue", "for an address in ue_pool that no session has")          \
    X(SPOOFED, "drop_spoofed", "from another address than its session's")                      \
    X(FORBIDDEN, "drop_forbidden",                                                             \
      "for the UPF, `peers`, another network instance, or no one host")                        \
    X(NO_RULE, "drop_no_rule", "no PDR of its session matches")                                \
    X(FAR, "drop_far", "its FAR says so, or lacks the tunnel that it needs")                   \
    X(GATE, "drop_gate", "a QER's gate is closed")                                             \
    X(RATE, "drop_rate", "over a QER's maximum rate")                                          \
    X(QUOTA, "drop_quota", "a URR's quota is used up")                                         \
    X(BUFFER, "drop_buffer", "no room to buffer it, or its session's buffer was emptied")      \
    X(TOO_BIG, "drop_too_big", "over N6's MTU; the UE is told by ICMP")                        \
    X(NO_ROUTE, "drop_no_route", "there is no route for it")                                   \
    X(UNSENT, "drop_unsent", "its port was full or down")

enum counter {
#define X(id, name, meaning) COUNT_##id,
    COUNTERS(X)
#undef X
        COUNTER_COUNT
};

/* All from this one on are drops. */
#define FIRST_DROP COUNT_FROM_N6

extern const struct counter_text {
    const char *name;
    const char *meaning;
} counter_texts[COUNTER_COUNT];

/* One thread writes them, and any reads. */
struct counters {
    _Atomic uint64_t of[COUNTER_COUNT];
};

static inline uint64_t counter_read(const struct counters *counters, enum counter which)
{
    return atomic_load_explicit(&counters->of[which], memory_order_relaxed);
}

static inline void counter_add(struct counters *counters, enum counter which, uint64_t amount)
{
    atomic_store_explicit(&counters->of[which], counter_read(counters, which) + amount,
                          memory_order_relaxed);
}
