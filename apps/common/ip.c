/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/common/ip.h"

#include "apps/common/cli.h"

#include <arpa/inet.h>

/* The bits of an address's byte that lie within a prefix. */
static uint8_t mask_of(unsigned length, unsigned byte)
{
    return length <= byte * 8 ? 0 : length >= byte * 8 + 8 ? 0xff : (uint8_t)(0xff00 >> length % 8);
}

bool prefix_read(const char *text, struct prefix *prefix)
{
    char address[INET6_ADDRSTRLEN] = "";
    size_t size = strcspn(text, "/");
    bool is_ipv6 = memchr(text, ':', size);
    uint64_t length = is_ipv6 ? 128 : 32;

    if (size >= sizeof(address) ||
        (text[size] && number_read(text + size + 1, 0, length, &length) < 0))
        return false;
    *prefix = (struct prefix){.length = (uint8_t)length, .family = is_ipv6 ? AF_INET6 : AF_INET};
    if (inet_pton(prefix->family, memcpy(address, text, size), prefix->bytes) != 1)
        return false;
    *prefix = prefix_make(prefix->family, prefix->bytes, prefix->length);
    return true;
}

struct prefix prefix_make(int family, const void *address, unsigned length)
{
    struct prefix prefix = {.length = (uint8_t)length, .family = (uint8_t)family};

    for (unsigned i = 0; i * 8 < length; i++)
        prefix.bytes[i] = ((const uint8_t *)address)[i] & mask_of(length, i);
    return prefix;
}

const char *prefix_text(const struct prefix *prefix, char text[PREFIX_TEXT_SIZE])
{
    char address[INET6_ADDRSTRLEN];

    snprintf(text, PREFIX_TEXT_SIZE, "%s/%u",
             inet_ntop(prefix->family, prefix->bytes, address, sizeof(address)), prefix->length);
    return text;
}

const char *ip_addr_text(struct ip_addr address, char text[INET6_ADDRSTRLEN])
{
    return inet_ntop(ip_addr_family(address), ip_addr_bytes(&address), text, INET6_ADDRSTRLEN);
}
