/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/ctl/fields.h"

#include <stdlib.h>
#include <string.h>

const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "?";
}

long long number_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

const char *endpoint_of(const json_t *socket, const char *address_key, const char *port_key,
                        char text[ENDPOINT_TEXT_SIZE])
{
    const char *address = json_string_value(json_object_get(socket, address_key));

    if (!address)
        return "*";
    snprintf(text, ENDPOINT_TEXT_SIZE, strchr(address, ':') ? "[%s]:%lld" : "%s:%lld", address,
             number_of(socket, port_key));
    return text;
}

void make_printable(json_t *value)
{
    char *text = json_is_string(value) ? strdup(json_string_value(value)) : NULL;
    const char *key;
    json_t *member;
    size_t i;

    for (char *c = text; c && *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\x7f')
            *c = '?';
    if (text)
        json_string_set(value, text);
    free(text);
    json_object_foreach (value, key, member)
        make_printable(member);
    json_array_foreach (value, i, member)
        make_printable(member);
}

const char *socket_name(const json_t *socket, char text[ENDPOINT_TEXT_SIZE])
{
    if (json_is_integer(json_object_get(socket, "prefix_length")))
        snprintf(text, ENDPOINT_TEXT_SIZE, "%s/%lld raw", text_of(socket, "address"),
                 number_of(socket, "prefix_length"));
    else if (number_of(socket, "raw_protocol"))
        snprintf(text, ENDPOINT_TEXT_SIZE, "%s raw %lld", text_of(socket, "address"),
                 number_of(socket, "raw_protocol"));
    else
        return endpoint_of(socket, "address", "port", text);
    return text;
}
