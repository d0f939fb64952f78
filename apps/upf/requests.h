/* SPDX-License-Identifier: BSD-3-Clause */
/* The requests that the UPF has sent to one SMF, until they are answered (TS 29.244, clause 6.4).
 */
#pragma once

#include "apps/common/pfcp.h"

enum { REQUEST_WINDOW = 1024 };

struct request {
    struct ip_addr to;
    uint64_t seid; /* ours, or zero */
    uint64_t due_at;
    uint32_t sequence;
    uint8_t type;
    uint8_t tries;
    bool is_persistent; /* sent until it is answered, and not just four times */
    size_t length;
    uint8_t bytes[];
};

/* Start from all zeros, but for `sequence`, whose top four bits stay as they are. */
struct requests {
    uint32_t sequence;
    unsigned count;
    struct request *window[REQUEST_WINDOW];
};

/* Allocates the next request, with room for any message. NULL if the window or memory is full. */
struct request *requests_begin(struct requests *requests, uint8_t type, struct ip_addr to);

/* Keeps it, with its message. Returns it, perhaps at another address. */
struct request *requests_keep(struct requests *requests, struct request *request,
                              const struct pfcp_writer *message);

/* Counts a transmission, and sets `due_at`. False if it has had its last. */
bool request_try(struct request *request, uint64_t now);

/* The one that a response answers, or NULL. */
struct request *requests_find(const struct requests *requests, const struct pfcp_message *response);

void requests_end(struct requests *requests, struct request *request);
void requests_end_all(struct requests *requests);
