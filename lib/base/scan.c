/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/base/scan.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <stdlib.h>

#define MIN_RATE UINT64_C(8000)
#define MAX_RATE UINT64_C(1000000000000)

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " ");
}

bool scan_skip(const char **text, const char *word)
{
    if (strncasecmp(*text, word, strlen(word)) != 0)
        return false;
    *text += strlen(word);
    return true;
}

static int scan_in_base(const char **text, int base, uint32_t max, uint32_t *number)
{
    const char *start = skip_spaces(*text);
    char *end;
    unsigned long long value = strtoull(start, &end, base);

    if (!isdigit((unsigned char)*start) || value > max)
        return -EINVAL;
    *text = skip_spaces(end);
    *number = (uint32_t)value;
    return 0;
}

int scan_decimal(const char **text, uint32_t min, uint32_t max, uint32_t *number)
{
    return scan_in_base(text, 10, max, number) < 0 || *number < min ? -EINVAL : 0;
}

/* Not strtoull()'s base 0, which takes 010 for 8. */
int scan_number(const char **text, uint32_t max, uint32_t *number)
{
    return scan_in_base(text, strncasecmp(skip_spaces(*text), "0x", 2) == 0 ? 16 : 10, max, number);
}

int parse_number(const char *text, uint32_t max, uint32_t *number)
{
    return scan_number(&text, max, number) < 0 || *text ? -EINVAL : 0;
}

int scan_address(const char **text, struct ip_address *address)
{
    const char *start = skip_spaces(*text);
    size_t length = strspn(start, "0123456789abcdefABCDEF.:");
    enum ip_family family = memchr(start, ':', length) ? FAMILY_IPV6 : FAMILY_IPV4;
    char word[INET6_ADDRSTRLEN] = "";
    struct in6_addr bytes;

    if (length >= sizeof(word) || inet_pton(family == FAMILY_IPV4 ? AF_INET : AF_INET6,
                                            memcpy(word, start, length), &bytes) != 1)
        return -EINVAL;
    *text = skip_spaces(start + length);
    *address = ip_read(family, &bytes);
    return ip_family_of(address) == family ? 0 : -EINVAL;
}

int scan_prefix(const char **text, unsigned default_v4, unsigned default_v6,
                struct ip_prefix *prefix)
{
    if (scan_address(text, &prefix->address) < 0)
        return -EINVAL;

    uint32_t length = ip_is_v4(&prefix->address) ? default_v4 : default_v6;
    int result = scan_skip(text, "/") ? scan_number(text, prefix_max_length(prefix), &length) : 0;

    prefix->length = (uint8_t)length;
    return result;
}

int parse_rate(const char *text, uint64_t *rate)
{
    /* The application's locale may have a decimal comma. glibc's "C" locale is static. */
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", NULL);
    char *end;
    double value = strtod_l(text, &end, c_locale);
    const char *unit = skip_spaces(end);

    freelocale(c_locale);
    value *= scan_skip(&unit, "k")   ? 1e3
             : scan_skip(&unit, "m") ? 1e6
             : scan_skip(&unit, "g") ? 1e9
                                     : 1;
    if (!scan_skip(&unit, "bit/s") && !scan_skip(&unit, "bit"))
        scan_skip(&unit, "bps");
    if (end == text || *unit || !(value >= 0 && value <= (double)MAX_RATE))
        return -EINVAL;
    *rate = (uint64_t)(value + 1e-3); /* 4.1M is a little under 4,100,000 in binary */
    return value == 0 || *rate >= MIN_RATE ? 0 : -EINVAL;
}
