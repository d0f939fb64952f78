/* SPDX-License-Identifier: BSD-3-Clause */
/* The UPF's side of PFCP. It has no clock, and does I/O only through `struct n4_io`. */
#pragma once

#include "apps/upf/answers.h"
#include "apps/upf/counters.h"
#include "apps/upf/edit.h"
#include "apps/upf/requests.h"

enum { MAX_ASSOCIATIONS = 16, ASSOCIATION_SHIFT = 20, MAX_NODE_ID = 256, LOG_LINE_SIZE = 512 };

struct n4_io {
    void (*send)(struct ip_addr smf, const void *request, size_t length);
    void (*send_echo)(struct ip_addr peer);
    void (*log)(const char *line);
    /* Changes a session's guaranteed rates. Either may be NULL. Records a fault if it cannot. */
    void (*guarantee)(const struct session *old, const struct session *new, struct pfcp_ie request);
};

struct node_id {
    size_t length;
    uint8_t bytes[MAX_NODE_ID]; /* its kind first */
};

struct association {
    struct node_id node; /* empty in an unused one */
    struct ip_addr peer;
    uint32_t started_at; /* the SMF's recovery time stamp */
    size_t session_count;
    uint64_t heartbeat_at; /* NEVER while one is unanswered */
    bool is_silent;
    struct requests requests; /* their sequence numbers start with its index */
};

struct n4 {
    const struct settings *settings;
    const struct n4_io *io;
    struct counters *counters;
    struct table table;
    struct answers *answers;
    struct session *draft;
    struct usage draft_usages[MAX_RULES];
    uint32_t started_at;
    uint64_t now; /* as the latest call has given it */
    struct association associations[MAX_ASSOCIATIONS];

    uint64_t log_due_at;
    unsigned unlogged;
    char last_refusal[LOG_LINE_SIZE];
};

#define EACH_ASSOCIATION(one, n4)                         \
    for (struct association * (one) = (n4)->associations; \
         (one) < (n4)->associations + MAX_ASSOCIATIONS; (one)++)

/* What is left to do after a message. */
struct outcome {
    struct session *modified; /* its held packets may now be forwarded */
    unsigned left_count;
    struct tunnel left[MAX_RULES]; /* each needs an end marker */
    struct pfcp_writer answer;     /* none if it is empty */
};

/* False if memory is short. Call n4_stop() either way. */
bool n4_start(struct n4 *n4, const struct settings *settings, const struct n4_io *io,
              struct counters *counters, struct answers *answers);
void n4_stop(struct n4 *n4);

/* No other thread may use the table during these two. The second sends the reports that are due. */
void n4_handle(struct n4 *n4, const union ip_sockaddr *peer, const void *datagram, size_t length,
               uint64_t now_ns, struct outcome *outcome);
void n4_report(struct n4 *n4, uint64_t now);

/* Heartbeats, retransmissions and echo requests. Call it about ten times a second. */
void n4_supervise(struct n4 *n4, uint64_t now);

/* One line for the log. A flood is cut to ten lines a second. */
void n4_log(struct n4 *n4, uint64_t now, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* ---- Among N4's own files ---- */

/* Starts a response, up to its cause. Returns whether that is acceptance. */
bool n4_begin_answer(const struct n4 *n4, const struct pfcp_message *request, uint64_t seid,
                     struct pfcp_writer *out);

void n4_log_refusal(struct n4 *n4, struct ip_addr sender, const struct pfcp_message *request);
void n4_log_association(struct n4 *n4, const struct association *association, const char *event);

/* NULL after refusing the request, as for another host's. */
struct association *association_need(struct n4 *n4, struct ip_addr sender,
                                     const struct pfcp_message *request);
void association_set_up(struct n4 *n4, struct ip_addr sender, struct pfcp_message *request,
                        struct pfcp_writer *out);

/* With its sessions. `event` is for the log, or NULL. */
void association_end(struct n4 *n4, struct association *association, const char *event);

/* For a heartbeat in either direction. A later time stamp means that the SMF has restarted. */
void association_hear(struct n4 *n4, struct ip_addr sender, struct pfcp_ie body);

void association_schedule_heartbeat(const struct n4 *n4, struct association *association);

/* Sends a request from requests_begin(), and keeps it. */
void association_send(struct n4 *n4, struct association *association, struct request *request,
                      const struct pfcp_writer *message);

/* Takes a response to one of our requests, and returns the counter for it. */
enum counter association_take_response(struct n4 *n4, struct ip_addr sender,
                                       struct pfcp_message *response);

void n4_establish(struct n4 *n4, struct ip_addr sender, struct pfcp_message *request,
                  struct outcome *outcome);
void n4_modify(struct n4 *n4, struct ip_addr sender, struct pfcp_message *request,
               struct outcome *outcome);
void n4_delete(struct n4 *n4, struct ip_addr sender, struct pfcp_message *request,
               struct outcome *outcome);
void n4_end_session(struct n4 *n4, struct session *session);

/* Sets the session's timer for its next report. */
void n4_schedule(struct n4 *n4, struct session *session);
