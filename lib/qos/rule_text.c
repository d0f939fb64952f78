/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/qos/rule_text.h"

#include "lib/base/scan.h"
#include "lib/qos/slices.h"

#include <errno.h>
#include <stdarg.h>

enum kind {
    KIND_ADDRESS,
    KIND_PORT,
    KIND_PROTOCOL,
    KIND_NUMBER,
    KIND_DIRECTION,
    KIND_PRIORITY,
    KIND_ACTION
};

#define AT(member) offsetof(struct flow_key, member), RTE_SIZEOF_FIELD(struct flow_key, member)
#define AT_LEVEL(level, member) \
    (offsetof(struct flow_key, level) + offsetof(struct flow_level, member))
#define IN(level, member, bits) \
    AT_LEVEL(level, member), RTE_SIZEOF_FIELD(struct flow_level, member), AT_LEVEL(level, has), bits
#define TOP(member, bits) AT(member), offsetof(struct flow_key, has), bits
#define ACTION(member, which) \
    offsetof(struct rule_actions, member), RTE_SIZEOF_FIELD(struct rule_actions, member), 0, which

/* A packet has a field if it has its `bits` at `has_offset`. An action's `bits` are its own bit. */
static const struct field {
    const char *name;
    enum kind kind;
    uint32_t max;
    uint8_t offset;
    uint8_t size;
    uint8_t has_offset;
    uint8_t bits;
} fields[] = {
    /* The ports come first, in the order of a rule's ranges. */
    {"src_port", KIND_PORT, UINT16_MAX, IN(outer, source_port, 0)},
    {"dst_port", KIND_PORT, UINT16_MAX, IN(outer, destination_port, 0)},
    {"inner_src_port", KIND_PORT, UINT16_MAX, IN(inner, source_port, LEVEL_PORTS)},
    {"inner_dst_port", KIND_PORT, UINT16_MAX, IN(inner, destination_port, LEVEL_PORTS)},
    {"dir", KIND_DIRECTION, 0, TOP(has, KEY_IS_SENT)},
    {"vlan", KIND_NUMBER, 0xfff, TOP(vlan, 0)},
    {"src_ip", KIND_ADDRESS, 0, IN(outer, source, 0)},
    {"dst_ip", KIND_ADDRESS, 0, IN(outer, destination, 0)},
    {"proto", KIND_PROTOCOL, UINT8_MAX, IN(outer, protocol, 0)},
    {"dscp", KIND_NUMBER, 0x3f, IN(outer, dscp, 0)},
    {"vni", KIND_NUMBER, 0xffffff, TOP(vni, KEY_VNI)},
    {"teid", KIND_NUMBER, UINT32_MAX, TOP(teid, KEY_GTPU)},
    {"gtp_type", KIND_NUMBER, UINT8_MAX, TOP(gtp_type, KEY_GTPU)},
    {"qfi", KIND_NUMBER, 0x3f, TOP(qfi, KEY_QFI)},
    {"inner_src_ip", KIND_ADDRESS, 0, IN(inner, source, LEVEL_IP)},
    {"inner_dst_ip", KIND_ADDRESS, 0, IN(inner, destination, LEVEL_IP)},
    {"inner_proto", KIND_PROTOCOL, UINT8_MAX, IN(inner, protocol, LEVEL_IP)},
    {"inner_dscp", KIND_NUMBER, 0x3f, IN(inner, dscp, LEVEL_IP)},
    {"priority", KIND_PRIORITY, UINT16_MAX, 0, 0, 0, 0},
    {"drop", KIND_ACTION, 0, 0, 0, 0, ACTION_DROP},
    {"count", KIND_ACTION, 0, 0, 0, 0, ACTION_COUNT},
    {"slice", KIND_ACTION, 0, 0, 0, 0, ACTION_SLICE},
    {"lane", KIND_ACTION, LANES - 1, ACTION(lane, ACTION_LANE)},
    {"socket", KIND_ACTION, MAX_SOCKETS - 1, ACTION(socket, ACTION_SOCKET)},
    {"set_dscp", KIND_ACTION, 0x3f, ACTION(dscp, ACTION_DSCP)},
};

static const char *const protocols[] = {
    [IPPROTO_ICMP] = "icmp", [IPPROTO_TCP] = "tcp", [IPPROTO_UDP] = "udp",
    [IPPROTO_GRE] = "gre",   [IPPROTO_ESP] = "esp", [IPPROTO_ICMPV6] = "icmpv6",
    [IPPROTO_SCTP] = "sctp",
};

static uint8_t *bytes_of(const void *object, size_t offset)
{
    return (uint8_t *)object + offset;
}

static void put(void *object, const struct field *field, uint32_t number)
{
    const void *narrow =
        field->size == 1 ? (void *)&(uint8_t){(uint8_t)number} : &(uint16_t){(uint16_t)number};

    memcpy(bytes_of(object, field->offset), field->size == sizeof(number) ? &number : narrow,
           field->size);
}

static uint32_t get(const void *object, const struct field *field)
{
    union {
        uint8_t one;
        uint16_t two;
        uint32_t four;
    } number = {.four = 0};

    memcpy(&number, bytes_of(object, field->offset), field->size);
    return field->size == 1 ? number.one : field->size == 2 ? number.two : number.four;
}

static void require(struct rule_spec *spec, const struct field *field, uint8_t bits, uint8_t set)
{
    *bytes_of(&spec->mask, field->has_offset) |= bits;
    *bytes_of(&spec->value, field->has_offset) |= set;
}

void rule_spec_init(struct rule_spec *spec)
{
    memset(spec, 0, sizeof(*spec));
    for (unsigned i = 0; i < RULE_RANGES; i++)
        spec->ranges[i].span = UINT16_MAX;
}

static int read_address(struct rule_spec *spec, const struct field *field, const char *text)
{
    struct ip_prefix prefix;

    if (scan_prefix(&text, 32, 128, &prefix) < 0 || *text)
        return -EINVAL;

    uint8_t version = ip_is_v4(&prefix.address) ? 0 : LEVEL_IPV6;
    bool has_family = *bytes_of(&spec->mask, field->has_offset) & LEVEL_IPV6;
    struct ip_address mask = prefix_mask(&prefix);
    struct ip_address value = {prefix.address.high & mask.high, prefix.address.low & mask.low};

    if (has_family && (*bytes_of(&spec->value, field->has_offset) & LEVEL_IPV6) != version)
        return -EINVAL;
    memcpy(bytes_of(&spec->value, field->offset), &value, sizeof(value));
    memcpy(bytes_of(&spec->mask, field->offset), &mask, sizeof(mask));
    require(spec, field, LEVEL_IPV6, version);
    return 0;
}

/* VALUE or VALUE/MASK; for a port also FIRST-LAST, and for a protocol its name. */
static int read_number(struct rule_spec *spec, const struct field *field, const char *text)
{
    uint32_t number = 0;
    uint32_t mask = field->max;
    uint32_t last;

    while (number < RTE_DIM(protocols) &&
           (!protocols[number] || strcmp(text, protocols[number]) != 0))
        number++;
    if (field->kind == KIND_PROTOCOL && number < RTE_DIM(protocols))
        text = "";
    else if (scan_number(&text, field->max, &number) < 0)
        return -EINVAL;
    if (scan_skip(&text, "/")) {
        if (scan_number(&text, field->max, &mask) < 0)
            return -EINVAL;
    } else if (field->kind == KIND_PORT && scan_skip(&text, "-")) {
        if (scan_number(&text, field->max, &last) < 0 || last < number)
            return -EINVAL;
        spec->ranges[field - fields] =
            (struct port_range){(uint16_t)number, (uint16_t)(last - number)};
        number = mask = 0;
    }
    put(&spec->value, field, number);
    put(&spec->mask, field, mask);
    return *text || (number & ~mask) ? -EINVAL : 0;
}

static int read_action(struct rule_spec *spec, const struct field *field, const char *text)
{
    uint32_t number;

    spec->actions.which |= field->bits;
    if (field->bits == ACTION_SLICE)
        return text && slice_name_is_valid(text) && stpcpy(spec->slice, text) ? 0 : -EINVAL;
    if (field->max == 0)
        return text ? -EINVAL : 0;
    if (!text || parse_number(text, field->max, &number) < 0)
        return -EINVAL;
    if (field->kind == KIND_PRIORITY)
        spec->priority = (uint16_t)number;
    else
        put(&spec->actions, field, number);
    return 0;
}

static int read_value(struct rule_spec *spec, const struct field *field, const char *text)
{
    if (field->kind >= KIND_PRIORITY)
        return read_action(spec, field, text);
    if (!text)
        return -EINVAL;
    require(spec, field, field->bits,
            field->kind == KIND_DIRECTION && text[0] == 'i' ? 0 : field->bits);
    if (field->kind == KIND_DIRECTION)
        return strcmp(text, "in") == 0 || strcmp(text, "out") == 0 ? 0 : -EINVAL;
    return (field->kind == KIND_ADDRESS ? read_address : read_number)(spec, field, text);
}

static int refuse_value(const struct field *field, const struct word *word, struct problem *problem)
{
    static const char *const forms[] = {
        [KIND_PORT] = ", FIRST-LAST, or VALUE/MASK with no bit outside the mask",
        [KIND_PROTOCOL] = ", or a name such as tcp",
        [KIND_NUMBER] = ", or VALUE/MASK with no bit outside the mask",
        [KIND_PRIORITY] = "",
        [KIND_ACTION] = "",
    };
    const char *expected = field->kind == KIND_ADDRESS
                               ? "an address or ADDRESS/LENGTH, of one family for both ends"
                           : field->kind == KIND_DIRECTION ? "in or out"
                           : field->bits == ACTION_SLICE   ? "a slice's name"
                                                           : "it without a value";
    const char *value = word->value ? word->value : "";

    if (field->max)
        return PROBLEM(problem, EINVAL, NULL, "%s=%.60s: write a number from 0 to %u%s",
                       field->name, value, field->max, forms[field->kind]);
    return PROBLEM(problem, EINVAL, NULL, "%s=%.60s: write %s", field->name, value, expected);
}

int rule_take_word(void *rule, const struct word *word, struct problem *problem)
{
    struct rule_spec *spec = rule;

    for (const struct field *field = fields; field < fields + RTE_DIM(fields); field++) {
        if (strcmp(word->name, field->name) != 0)
            continue;
        if (spec->given & 1U << (field - fields))
            return PROBLEM(problem, EINVAL, NULL, "%s: it is given twice; write two rules",
                           field->name);
        spec->given |= 1U << (field - fields);
        return read_value(spec, field, word->value) < 0 ? refuse_value(field, word, problem) : 0;
    }

    char known[RTE_DIM(fields) * 16] = "";

    for (size_t i = 0, used = 0; i < RTE_DIM(fields); i++)
        used += (size_t)sprintf(known + used, " %s", fields[i].name);
    return PROBLEM(problem, EINVAL, NULL, "%.40s: unknown field; use%s", word->name, known);
}

int rule_read(struct rule_spec *spec, char *line, struct problem *problem)
{
    rule_spec_init(spec);
    return words_read(line, rule_take_word, spec, problem);
}

int rule_check_actions(struct rule_spec *spec, struct problem *problem)
{
    uint8_t *which = &spec->actions.which;

    if (*which != ACTION_COUNT)
        *which &= (uint8_t)~ACTION_COUNT; /* every rule counts */
    if (*which == 0)
        return PROBLEM(
            problem, EINVAL, NULL,
            "the rule has no action; add drop, count, slice=, lane=, socket= or set_dscp=");
    if ((*which & ACTION_DROP) && *which != ACTION_DROP)
        return PROBLEM(problem, EINVAL, NULL, "drop: it goes with no other action");
    return 0;
}

static __attribute__((format(printf, 2, 3))) void append(char *text, const char *format, ...)
{
    size_t used = strlen(text);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text + used, RULE_TEXT_SIZE - used, format, arguments);
    va_end(arguments);
}

static unsigned prefix_bits(const struct rule_spec *spec, const struct field *field)
{
    unsigned bits = 0;

    for (unsigned i = 0; i < field->size; i++)
        bits += (unsigned)__builtin_popcount(*bytes_of(&spec->mask, field->offset + i));
    return bits;
}

static void write_address(const struct rule_spec *spec, const struct field *field, char *text)
{
    const uint8_t *address = bytes_of(&spec->value, field->offset);
    bool is_v6 = *bytes_of(&spec->value, field->has_offset) & LEVEL_IPV6;
    const unsigned mapped = 12;
    char word[INET6_ADDRSTRLEN];
    unsigned bits = prefix_bits(spec, field);

    /* Both ends of a level are of one family. If neither has bits, the source names it. */
    if (bits == 0 && (!is_v6 || field[1].kind != KIND_ADDRESS || prefix_bits(spec, field + 1) > 0))
        return;
    append(
        text, " %s=%s", field->name,
        inet_ntop(is_v6 ? AF_INET6 : AF_INET, address + (is_v6 ? 0 : mapped), word, sizeof(word)));
    if (bits < 128)
        append(text, "/%u", is_v6 ? bits : bits - mapped * 8);
}

static void write_number(const struct rule_spec *spec, const struct field *field, char *text)
{
    const struct port_range *range =
        field->kind == KIND_PORT ? &spec->ranges[field - fields] : NULL;
    uint32_t number = get(&spec->value, field);
    uint32_t mask = get(&spec->mask, field);

    if (range && range->span != UINT16_MAX)
        append(text, " %s=%u-%u", field->name, range->first, range->first + range->span);
    else if (mask == field->max && field->kind == KIND_PROTOCOL && number < RTE_DIM(protocols) &&
             protocols[number])
        append(text, " %s=%s", field->name, protocols[number]);
    else if (mask == field->max)
        append(text, " %s=%u", field->name, number);
    else if (mask != 0)
        append(text, " %s=0x%x/0x%x", field->name, number, mask);
}

/* For a rule that asks only that the field be there. */
static void write_presence(const struct rule_spec *spec, const struct field *field, char *text)
{
    uint8_t wanted = *bytes_of(&spec->mask, field->has_offset) & field->bits;

    for (const struct field *other = fields; wanted && other->kind < KIND_PRIORITY; other++) {
        bool is_alike = other->has_offset == field->has_offset && other->bits == field->bits;
        bool is_written =
            other->kind == KIND_ADDRESS
                ? *bytes_of(&spec->mask, other->has_offset) & LEVEL_IPV6
                : get(&spec->mask, other) ||
                      (other->kind == KIND_PORT && spec->ranges[other - fields].span != UINT16_MAX);

        if (is_alike && (is_written || (other < field && other->kind != KIND_ADDRESS)))
            return;
    }
    if (wanted)
        append(text, " %s=0/0", field->name);
}

void rule_write(const struct rule_spec *spec, char text[RULE_TEXT_SIZE])
{
    text[0] = '\0';
    for (const struct field *field = fields; field < fields + RTE_DIM(fields); field++) {
        if (field->kind == KIND_ADDRESS) {
            write_address(spec, field, text);
        } else if (field->kind < KIND_DIRECTION) {
            write_number(spec, field, text);
            write_presence(spec, field, text);
        } else if (field->kind == KIND_DIRECTION && (spec->mask.key.has & KEY_IS_SENT)) {
            append(text, " dir=%s", spec->value.key.has & KEY_IS_SENT ? "out" : "in");
        } else if (field->kind == KIND_PRIORITY && spec->priority) {
            append(text, " priority=%u", spec->priority);
        } else if (field->kind == KIND_ACTION && (spec->actions.which & field->bits)) {
            append(text, field->size ? " %s=%u" : " %s", field->name, get(&spec->actions, field));
            append(text, "%s%s", field->bits == ACTION_SLICE ? "=" : "",
                   field->bits == ACTION_SLICE ? spec->slice : "");
        }
    }
    memmove(text, text + (text[0] == ' '), strlen(text));
}
