/* SPDX-License-Identifier: BSD-3-Clause */
#include "wire/ndp.h"

enum { FLAG_SOLICITED = 0x40, FLAG_OVERRIDE = 0x20 };

enum { OPTION_SOURCE_MAC = 1, OPTION_TARGET_MAC = 2, OPTION_UNIT = 8 };

struct ndp_layout {
    uint8_t type;
    uint8_t code;
    uint16_t checksum;
    uint8_t flags;
    uint8_t reserved[3];
    uint8_t target[16];
} WIRE_LAYOUT;

struct mac_option {
    uint8_t type;
    uint8_t units;
    struct mac_address mac;
} WIRE_LAYOUT;

_Static_assert(sizeof(struct ndp_layout) + sizeof(struct mac_option) == NDP_LENGTH, "no padding");

static uint8_t option_for(enum ndp_type type)
{
    return type == NDP_SOLICITATION ? OPTION_SOURCE_MAC : OPTION_TARGET_MAC;
}

bool ndp_parse(const void *data, size_t length, struct ndp_message *message)
{
    const struct ndp_layout *ndp = data;

    if (length < sizeof(*ndp) || ndp->code != 0 || length % OPTION_UNIT != 0)
        return false;
    *message = (struct ndp_message){
        .type = ndp->type,
        .target = ip_from_v6(ndp->target),
        .solicited = ndp->flags & FLAG_SOLICITED,
        .overrides = ndp->flags & FLAG_OVERRIDE,
    };
    for (size_t at = sizeof(*ndp); at < length;) {
        const struct mac_option *option = (const void *)((const char *)data + at);

        at += (size_t)option->units * OPTION_UNIT;
        if (option->units == 0 || at > length)
            return false;
        if (option->type != option_for(message->type))
            continue;
        if (option->units != 1 || !mac_is_station(&option->mac))
            return false;
        message->mac = option->mac;
    }
    return !ip_is_v4(&message->target) && ip_is_host(&message->target);
}

void ndp_write(void *data, const struct ndp_message *message)
{
    struct ndp_layout *ndp = data;

    *ndp = (struct ndp_layout){
        .type = (uint8_t)message->type,
        .flags =
            (message->solicited ? FLAG_SOLICITED : 0) | (message->overrides ? FLAG_OVERRIDE : 0),
    };
    ip_write(ndp->target, &message->target);
    *(struct mac_option *)(ndp + 1) =
        (struct mac_option){option_for(message->type), 1, message->mac};
}
