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

void pfcp_refuse(struct pfcp_ie ie, enum pfcp_cause cause)
{
    if (!ie.fault->cause)
        *ie.fault = (struct pfcp_fault){.cause = cause, .ie = ie.type};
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

bool pfcp_next(struct pfcp_ie *group, uint16_t type, struct pfcp_ie *ie)
{
    while (group->left > 0) {
        uint32_t head = (uint32_t)pfcp_take(group, UNCOUNTED);

        *ie = (struct pfcp_ie){group->at, head & UINT16_MAX, (uint16_t)(head >> 16), group->fault};
        if (ie->left > group->left)
            pfcp_refuse(*ie, CAUSE_INVALID_LENGTH);
        if (pfcp_take_bytes(group, ie->left) && ie->type == type)
            return true;
    }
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

void pfcp_add_node_id(struct pfcp_writer *out, in_addr_t address)
{
    pfcp_add(out, IE_NODE_ID, (uint64_t)NODE_IPV4 << 32 | ntohl(address), 5);
}

static void add_endpoint(struct pfcp_writer *out, uint16_t type, uint8_t flags, uint64_t id,
                         size_t id_size, in_addr_t address)
{
    size_t opened = pfcp_open(out, type);

    pfcp_put(out, flags, 1);
    pfcp_put(out, id, id_size);
    pfcp_put_bytes(out, &address, sizeof(address));
    pfcp_close(out, opened);
}

void pfcp_add_f_seid(struct pfcp_writer *out, uint64_t seid, in_addr_t address)
{
    add_endpoint(out, IE_F_SEID, HAS_V4, seid, sizeof(seid), address);
}

void pfcp_add_f_teid(struct pfcp_writer *out, uint32_t teid, in_addr_t address)
{
    add_endpoint(out, IE_F_TEID, F_TEID_V4, teid, sizeof(teid), address);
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
    };

    return cause < sizeof(texts) / sizeof(texts[0]) && texts[cause] ? texts[cause]
                                                                    : "request rejected";
}
