/* SPDX-License-Identifier: BSD-3-Clause */
/* The UPF's side of PFCP: from a request's bytes to its answer's. It does no I/O. */
#pragma once

#include "apps/upf/answers.h"
#include "apps/upf/counters.h"
#include "apps/upf/edit.h"

enum { MAX_ASSOCIATIONS = 16, MAX_NODE_ID = 256 };

struct n4 {
    const struct settings *settings;
    struct counters *counters;
    struct table table;
    struct answers *answers;
    struct session *draft;
    uint32_t started_at;
    struct association {
        size_t length; /* zero in an unused one */
        uint8_t node_id[MAX_NODE_ID];
    } associations[MAX_ASSOCIATIONS];
};

/* What is left to do after a message. */
struct outcome {
    struct session *modified; /* its held packets may now be forwarded */
    unsigned left_count;
    struct tunnel left[MAX_RULES]; /* each needs an end marker */
    struct pfcp_writer answer;     /* none if it is empty */
};

/* False if memory is short. Call n4_stop() either way. */
bool n4_start(struct n4 *n4, const struct settings *settings, struct counters *counters,
              struct answers *answers);
void n4_stop(struct n4 *n4);

/* No other thread may use the table meanwhile. */
void n4_handle(struct n4 *n4, const struct sockaddr_in *peer, const void *datagram, size_t length,
               uint64_t now_ns, struct outcome *outcome);

/* ---- Between n4.c and n4_session.c ---- */

/* Starts a response, up to its cause. Returns whether that is acceptance. */
bool n4_begin_answer(const struct n4 *n4, const struct pfcp_message *request, uint64_t seid,
                     struct pfcp_writer *out);

void n4_establish(struct n4 *n4, const struct association *association,
                  const struct sockaddr_in *peer, struct pfcp_message *request,
                  struct outcome *outcome);
void n4_modify(struct n4 *n4, in_addr_t sender, struct pfcp_message *request,
               struct outcome *outcome);
void n4_delete(struct n4 *n4, in_addr_t sender, struct pfcp_message *request,
               struct outcome *outcome);

void n4_end_session(struct n4 *n4, struct session *session);
