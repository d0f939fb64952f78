/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/base/json.h"

#include <limits.h>
#include <rte_ether.h>
#include <stdlib.h>

json_t *json_text(const char *text)
{
    json_t *string = json_string(text);
    char *ascii = string ? NULL : strdup(text);

    if (!ascii)
        return string;
    for (char *c = ascii; *c; c++)
        if ((unsigned char)*c > SCHAR_MAX)
            *c = '?';
    string = json_string(ascii);
    free(ascii);
    return string;
}

json_t *json_address(const struct ip_address *address)
{
    char text[INET6_ADDRSTRLEN];

    if (!ip_is_v4(address))
        return json_string(inet_ntop(AF_INET6, address, text, sizeof(text)));
    return json_string(inet_ntop(AF_INET, &(in_addr_t){ip_to_v4(address)}, text, sizeof(text)));
}

void json_set_count(json_t *object, const char *key, uint64_t count)
{
    json_object_set_new(object, key, json_integer((json_int_t)count));
}

json_t *json_mac(const struct mac_address *mac)
{
    const uint8_t *bytes = mac->bytes;

    return json_sprintf(RTE_ETHER_ADDR_PRT_FMT, bytes[0], bytes[1], bytes[2], bytes[3], bytes[4],
                        bytes[5]);
}
