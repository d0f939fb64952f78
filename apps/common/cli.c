/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/common/cli.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static __attribute__((format(printf, 1, 0))) void complain_with(const char *format,
                                                                va_list arguments)
{
    char line[1024];

    vsnprintf(line, sizeof(line), format, arguments);
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
}

void complain(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    complain_with(format, arguments);
    va_end(arguments);
}

void usage_error(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    complain_with(format, arguments);
    va_end(arguments);
    bad_option();
}

void bad_option(void)
{
    fprintf(stderr, "Try '%s --help'.\n", program_invocation_short_name);
    exit(EXIT_USAGE);
}

void print_version(void)
{
    printf("%s " UDPDK_VERSION "\n", program_invocation_short_name);
    exit(outputs_close(NULL, NULL) ? EXIT_SUCCESS : EXIT_FAILURE);
}

int number_read(const char *text, uint64_t min, uint64_t max, uint64_t *number)
{
    char *end;

    *number = strtoull(text, &end, 10);
    return text[0] < '0' || text[0] > '9' || *end || *number < min || *number > max ? -EINVAL : 0;
}

uint64_t parse_count(const char *option, const char *text, uint64_t min, uint64_t max)
{
    uint64_t value;

    if (number_read(text, min, max, &value) < 0)
        usage_error("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", option,
                    min, max, text);
    return value;
}

double parse_seconds(const char *option, const char *text)
{
    const double max = 1e9;
    char *end;
    double value = strtod(text, &end);

    if (end == text || *end || !(value >= 0 && value <= max))
        usage_error("%s takes a number of seconds, not '%s'", option, text);
    return value;
}

void parse_address(const char *option, const char *text, struct sockaddr_in *address)
{
    size_t host_length = strchr(text, '.') ? strcspn(text, ":") : 0;
    const char *port = text + host_length + (text[host_length] == ':');
    char host[2 * INET_ADDRSTRLEN];

    snprintf(host, sizeof(host), "%.*s", (int)host_length, text);
    address->sin_family = AF_INET;
    if (!text[0] || (host_length > 0 && inet_pton(AF_INET, host, &address->sin_addr) != 1) ||
        port[strspn(port, "0123456789")])
        usage_error("%s takes an IPv4 address and port, such as 192.0.2.1:10001, not '%s'", option,
                    text);
    if (port[0])
        address->sin_port = htons((uint16_t)parse_count("a port", port, 1, UINT16_MAX));
}

const char *format_address(const struct sockaddr_in *address, char text[ADDRESS_TEXT_SIZE])
{
    char host[INET_ADDRSTRLEN];

    snprintf(text, ADDRESS_TEXT_SIZE, "%s:%u",
             inet_ntop(AF_INET, &address->sin_addr, host, sizeof(host)), ntohs(address->sin_port));
    return text;
}

void add_interface(char config[INTERFACES_TEXT_SIZE], const char *name)
{
    size_t used = strlen(config);
    size_t room = INTERFACES_TEXT_SIZE - used;

    const char *earlier = config;

    while ((earlier = strstr(earlier, "xdp:")) != NULL) {
        earlier += strlen("xdp:");
        if (strcspn(earlier, ",") == strlen(name) && strncmp(earlier, name, strlen(name)) == 0)
            return;
    }
    if (strchr(name, ','))
        usage_error("give -i once for each interface, with its name");
    if ((size_t)snprintf(config + used, room, "%sxdp:%s", used ? "," : "", name) >= room)
        usage_error("-i %s: too many interfaces, or too long a name", name);
}

void print_json(FILE *file, json_t *value)
{
    json_dumpf(value, file, JSON_REAL_PRECISION(9));
    fputc('\n', file);
    json_decref(value);
}

FILE *log_open(const char *path)
{
    FILE *log = path ? fopen(path, "we") : NULL;

    if (path && !log) {
        complain("cannot write %s: %s", path, strerror(errno));
        exit(EXIT_FAILURE);
    }
    return log;
}

static bool written(FILE *file, const char *name)
{
    if (fflush(file) == 0 && !ferror(file))
        return true;
    complain("cannot write %s: %s", name, strerror(errno));
    return false;
}

bool outputs_close(FILE *log, const char *path)
{
    bool logged = !log || written(log, path);

    if (log)
        fclose(log);
    return written(stdout, "standard output") && logged;
}
