/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/common/pfcp.h"

#include <string.h>
#include <time.h>

enum { VERSION_SHIFT = 5, HEADER_HAS_SEID = 0x01, UNCOUNTED = 4 /* bytes up to a length's end */ };

bool pfcp_read(const void *datagram, size_t length, struct pfcp_message *message)
{
    struct pfcp_ie *body = &message->body;

    *message = (struct pfcp_message){.body = {datagram, length, 0, &message->fault}};

    uint8_t flags = (uint8_t)pfcp_take(body, 1);

    message->version = flags >> VERSION_SHIFT;
    message->type = (uint8_t)pfcp_take(body, 1);

    size_t claimed = pfcp_take(body, 2) + UNCOUNTED;

    message->seid = flags & HEADER_HAS_SEID ? pfcp_take(body, 8) : 0;
    message->sequence = (uint32_t)(pfcp_take(body, 4) >> 8);
    if (message->fault.cause)
        return false;
    if (claimed != length)
        pfcp_refuse(*body, CAUSE_INVALID_LENGTH);
    return true;
}

void pfcp_refuse_since(struct pfcp_ie ie, enum pfcp_cause cause, const char *why)
{
    if (!ie.fault->cause)
        *ie.fault = (struct pfcp_fault){.cause = cause, .ie = ie.type, .why = why};
}

void pfcp_refuse(struct pfcp_ie ie, enum pfcp_cause cause)
{
    pfcp_refuse_since(ie, cause, NULL);
}

const uint8_t *pfcp_take_bytes(struct pfcp_ie *ie, size_t size)
{
    if (!ie->at)
        return NULL;
    if (size > ie->left) {
        pfcp_refuse(*ie, CAUSE_INVALID_LENGTH);
        ie->left = 0;
        return NULL;
    }
    ie->left -= size;
    ie->at += size;
    return ie->at - size;
}

uint64_t pfcp_take(struct pfcp_ie *ie, size_t size)
{
    const uint8_t *bytes = pfcp_take_bytes(ie, size);
    uint64_t number = 0;

    for (size_t i = 0; bytes && i < size; i++)
        number = number << 8 | bytes[i];
    return number;
}

in_addr_t pfcp_take_ipv4(struct pfcp_ie *ie)
{
    return htonl((uint32_t)pfcp_take(ie, sizeof(in_addr_t)));
}

struct ip_addr pfcp_take_address(struct pfcp_ie *ie, int family)
{
    size_t size = family == AF_INET ? sizeof(in_addr_t) : sizeof(struct in6_addr);

    return ip_addr_make(family, pfcp_take_bytes(ie, size));
}

/* Of any type. False at the group's end, or at a broken element. */
static inline bool take_element(struct pfcp_ie *group, struct pfcp_ie *ie)
{
    const uint8_t *head = group->left > 0 ? pfcp_take_bytes(group, UNCOUNTED) : NULL;

    if (!head)
        return false;
    *ie = (struct pfcp_ie){group->at, (size_t)head[2] << 8 | head[3],
                           (uint16_t)(head[0] << 8 | head[1]), group->fault};
    if (ie->left > group->left)
        pfcp_refuse(*ie, CAUSE_INVALID_LENGTH);
    return pfcp_take_bytes(group, ie->left) != NULL;
}

void pfcp_refuse_any(struct pfcp_ie group, const uint16_t *types)
{
    for (struct pfcp_ie ie; take_element(&group, &ie);)
        for (const uint16_t *type = types; *type; type++)
            for (size_t i = 0; *type == ie.type && i < ie.left; i++)
                if (ie.at[i])
                    pfcp_refuse(ie, CAUSE_NOT_SUPPORTED);
}

bool pfcp_next(struct pfcp_ie *group, uint16_t type, struct pfcp_ie *ie)
{
    while (take_element(group, ie))
        if (ie->type == type)
            return true;
    *ie = (struct pfcp_ie){.type = type, .fault = group->fault};
    return false;
}

struct pfcp_ie pfcp_find(struct pfcp_ie group, uint16_t type)
{
    struct pfcp_ie first;

    pfcp_next(&group, type, &first);
    /* Repeats are ignored (clause 7.6.10), but a broken tail is a fault wherever it is. */
    for (struct pfcp_ie repeat; pfcp_next(&group, type, &repeat);)
        continue;
    return first;
}

struct pfcp_ie pfcp_need(struct pfcp_ie group, uint16_t type)
{
    struct pfcp_ie ie = pfcp_find(group, type);

    if (group.at && !ie.at)
        pfcp_refuse(ie, CAUSE_MANDATORY_MISSING);
    return ie;
}

void pfcp_put_bytes(struct pfcp_writer *out, const void *bytes, size_t size)
{
    if (size > sizeof(out->bytes) - out->length)
        return;
    memcpy(out->bytes + out->length, bytes, size);
    out->length += size;
}

void pfcp_put(struct pfcp_writer *out, uint64_t number, size_t size)
{
    while (size > 0 && out->length < sizeof(out->bytes))
        out->bytes[out->length++] = (uint8_t)(number >> --size * 8);
}

static void set_length(struct pfcp_writer *out, size_t opened)
{
    out->bytes[opened - 2] = (uint8_t)((out->length - opened) >> 8);
    out->bytes[opened - 1] = (uint8_t)(out->length - opened);
}

void pfcp_begin(struct pfcp_writer *out, uint8_t type, uint64_t seid, uint32_t sequence)
{
    bool has_seid = type >= PFCP_ESTABLISHMENT;

    out->length = 0;
    pfcp_open(out, (uint16_t)((PFCP_VERSION << VERSION_SHIFT | has_seid) << 8 | type));
    pfcp_put(out, seid, has_seid ? 8 : 0);
    pfcp_put(out, sequence << 8, 4);
    set_length(out, UNCOUNTED);
}

size_t pfcp_open(struct pfcp_writer *out, uint16_t type)
{
    pfcp_put(out, (uint32_t)type << 16, UNCOUNTED);
    return out->length;
}

void pfcp_close(struct pfcp_writer *out, size_t opened)
{
    set_length(out, opened);
    set_length(out, UNCOUNTED);
}

void pfcp_add(struct pfcp_writer *out, uint16_t type, uint64_t number, size_t size)
{
    size_t opened = pfcp_open(out, type);

    pfcp_put(out, number, size);
    pfcp_close(out, opened);
}

void pfcp_put_address(struct pfcp_writer *out, struct ip_addr address)
{
    if (ip_addr_is_set(address))
        pfcp_put_bytes(out, ip_addr_bytes(&address), ip_addr_size(address));
}

void pfcp_add_node_id(struct pfcp_writer *out, struct ip_addr address)
{
    size_t opened = pfcp_open(out, IE_NODE_ID);

    pfcp_put(out, ip_addr_is_v6(address) ? NODE_IPV6 : NODE_IPV4, 1);
    pfcp_put_address(out, address);
    pfcp_close(out, opened);
}

void pfcp_add_f_seid(struct pfcp_writer *out, uint64_t seid, struct ip_addr address)
{
    size_t opened = pfcp_open(out, IE_F_SEID);

    pfcp_put(out, ip_addr_is_v6(address) ? HAS_V6 : HAS_V4, 1);
    pfcp_put(out, seid, sizeof(seid));
    pfcp_put_address(out, address);
    pfcp_close(out, opened);
}

static unsigned f_teid_flag(struct ip_addr address)
{
    return !ip_addr_is_set(address) ? 0 : ip_addr_is_v6(address) ? F_TEID_V6 : F_TEID_V4;
}

void pfcp_add_f_teid(struct pfcp_writer *out, uint32_t teid, struct ip_addr first,
                     struct ip_addr second)
{
    size_t opened = pfcp_open(out, IE_F_TEID);

    pfcp_put(out, f_teid_flag(first) | f_teid_flag(second), 1);
    pfcp_put(out, teid, sizeof(teid));
    pfcp_put_address(out, first);
    pfcp_put_address(out, second);
    pfcp_close(out, opened);
}

uint32_t pfcp_now(void)
{
    return (uint32_t)(time(NULL) + INT64_C(2208988800)); /* from 1900 */
}

const char *pfcp_cause_text(unsigned cause)
{
    static const char *const texts[] = {
        [CAUSE_NO_SESSION] = "session context not found",
        [CAUSE_MANDATORY_MISSING] = "mandatory IE missing",
        [CAUSE_CONDITIONAL_MISSING] = "conditional IE missing",
        [CAUSE_INVALID_LENGTH] = "invalid length",
        [CAUSE_MANDATORY_INCORRECT] = "mandatory IE incorrect",
        [CAUSE_INVALID_POLICY] = "invalid forwarding policy",
        [CAUSE_INVALID_ALLOCATION] = "invalid F-TEID allocation option",
        [CAUSE_NO_ASSOCIATION] = "no established association",
        [CAUSE_RULE_FAILURE] = "rule creation or modification failure",
        [CAUSE_NO_RESOURCES] = "no resources available",
        [CAUSE_NOT_SUPPORTED] = "service not supported",
        [CAUSE_NO_ADDRESS] = "all dynamic addresses are occupied",
        [CAUSE_UNKNOWN_RULE] = "unknown predefined rule",
    };

    return cause < sizeof(texts) / sizeof(texts[0]) && texts[cause] ? texts[cause]
                                                                    : "request rejected";
}

const char *pfcp_ie_name(unsigned type)
{
    static const char *const names[] = {
#define X(name, number) [number] = #name,
        PFCP_IES(X)
#undef X
    };

    return type < sizeof(names) / sizeof(names[0]) ? names[type] : NULL;
}
