/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading an instance's answers. A field that an older instance lacks is "?" or zero. */
#pragma once

#include <jansson.h>
#include <netinet/in.h>

enum { ENDPOINT_TEXT_SIZE = INET6_ADDRSTRLEN + sizeof("[]:65535") };

const char *text_of(const json_t *object, const char *key);
long long number_of(const json_t *object, const char *key);

/* "ADDRESS:PORT", or "*" if the address is null. */
const char *endpoint_of(const json_t *socket, const char *address_key, const char *port_key,
                        char text[ENDPOINT_TEXT_SIZE]);

/* A socket's local endpoint; for a raw socket, its protocol or prefix. */
const char *socket_name(const json_t *socket, char text[ENDPOINT_TEXT_SIZE]);

/* Replaces the control characters in all strings, so that none drives the terminal. */
void make_printable(json_t *value);
