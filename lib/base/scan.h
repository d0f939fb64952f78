/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The one reader of numbers, addresses and rates, for the configuration, rules and intents.
 *
 * A scan_ function reads from `*text`, and moves it past the value and the spaces around it. A
 * parse_ function takes a whole text. Those that return an int give 0 or -EINVAL.
 */
#pragma once

#include "wire/address.h"

/* Whether `word` comes next, in either letter case. If so, it is consumed. */
bool scan_skip(const char **text, const char *word);

int scan_decimal(const char **text, uint32_t min, uint32_t max, uint32_t *number);

/* Decimal, or hexadecimal after 0x. */
int scan_number(const char **text, uint32_t max, uint32_t *number);
int parse_number(const char *text, uint32_t max, uint32_t *number);

/* Of either family. An IPv4 address in IPv6's notation is refused. */
int scan_address(const char **text, struct ip_address *address);

/* ADDRESS/LENGTH, or ADDRESS with the default length of its family. */
int scan_prefix(const char **text, unsigned default_v4, unsigned default_v6,
                struct ip_prefix *prefix);

/* Bits a second, such as 2.5M or 100mbit. Zero is allowed. */
int parse_rate(const char *text, uint64_t *rate);

#define RATE_EXPECTED "bits a second from 8k to 1000G, such as 500k, 2.5M or 10G"
