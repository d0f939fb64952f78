/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Reading and writing PFCP (3GPP TS 29.244). Nothing here fails: a read that cannot be made yields
 * zeros, and the message keeps its first fault. So a reader checks once, at its end.
 */
#pragma once

#include "apps/common/ip.h"
#include "apps/common/pfcp_numbers.h"

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct pfcp_fault {
    uint8_t cause;     /* zero: none */
    uint16_t ie;       /* the offending one, or zero */
    uint8_t rule_kind; /* these two are for CAUSE_RULE_FAILURE */
    uint32_t rule_id;
    const char *why; /* for the log, or NULL */
};

/* What is left to read of an information element's value, or of a message's elements. */
struct pfcp_ie {
    const uint8_t *at; /* NULL if it is absent */
    size_t left;
    uint16_t type;
    struct pfcp_fault *fault;
};

struct pfcp_message {
    uint8_t version;
    uint8_t type;
    uint32_t sequence;
    uint64_t seid;
    struct pfcp_ie body;
    struct pfcp_fault fault;
};

/* False if the datagram has no whole header. `message` must then stay where it is. */
bool pfcp_read(const void *datagram, size_t length, struct pfcp_message *message);

/* Records `ie` as the offending element, unless the message has a fault already. */
void pfcp_refuse(struct pfcp_ie ie, enum pfcp_cause cause);

/* The same with a reason. */
void pfcp_refuse_since(struct pfcp_ie ie, enum pfcp_cause cause, const char *why);

/* Refuses as unsupported any element of `types`, which end with 0, unless it is all zeros. */
void pfcp_refuse_any(struct pfcp_ie group, const uint16_t *types);

/* Takes elements from `group` up to the next of `type`. False if there is none. */
bool pfcp_next(struct pfcp_ie *group, uint16_t type, struct pfcp_ie *ie);

/* Both find the first element of `type`. The second records a fault if a present group lacks it. */
struct pfcp_ie pfcp_find(struct pfcp_ie group, uint16_t type);
struct pfcp_ie pfcp_need(struct pfcp_ie group, uint16_t type);

/* Take from the start of a value: bytes, or NULL; a number of up to 8 bytes; an address. */
const uint8_t *pfcp_take_bytes(struct pfcp_ie *ie, size_t size);
uint64_t pfcp_take(struct pfcp_ie *ie, size_t size);
in_addr_t pfcp_take_ipv4(struct pfcp_ie *ie);
struct ip_addr pfcp_take_address(struct pfcp_ie *ie, int family);

/* For a value of which only the first number counts. */
static inline uint64_t pfcp_number(struct pfcp_ie ie, size_t size)
{
    return pfcp_take(&ie, size);
}

/* Room for a usage report on each rule of a session. */
enum { PFCP_WRITER_SIZE = 16384 };

struct pfcp_writer {
    size_t length;
    uint8_t bytes[PFCP_WRITER_SIZE];
};

/* Starts a message. Its length is right after each whole element. */
void pfcp_begin(struct pfcp_writer *out, uint8_t type, uint64_t seid, uint32_t sequence);

/* Write an element's value between these two. The first returns the second's argument. */
size_t pfcp_open(struct pfcp_writer *out, uint16_t type);
void pfcp_close(struct pfcp_writer *out, size_t opened);

void pfcp_put_bytes(struct pfcp_writer *out, const void *bytes, size_t size);
void pfcp_put(struct pfcp_writer *out, uint64_t number, size_t size);

/* These write an element with its value. */
void pfcp_add(struct pfcp_writer *out, uint16_t type, uint64_t number, size_t size);
void pfcp_add_node_id(struct pfcp_writer *out, struct ip_addr address);
void pfcp_add_f_seid(struct pfcp_writer *out, uint64_t seid, struct ip_addr address);

/* Either address may be none. */
void pfcp_add_f_teid(struct pfcp_writer *out, uint32_t teid, struct ip_addr first,
                     struct ip_addr second);

/* Writes nothing for none. */
void pfcp_put_address(struct pfcp_writer *out, struct ip_addr address);

/* The time of day in PFCP's seconds, which are NTP's. */
uint32_t pfcp_now(void);

const char *pfcp_cause_text(unsigned cause);

/* Such as "CREATE_PDR". NULL for one that pfcp_numbers.h lacks. */
const char *pfcp_ie_name(unsigned type);
