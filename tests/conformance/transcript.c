/* SPDX-License-Identifier: BSD-3-Clause */
/* Puts results into words that are the same on every run. */
#include "tests/conformance/conformance.h"

#include <linux/errqueue.h>
#include <net/if.h>
#include <stdarg.h>
#include <stdio.h>

static char notes[1 << 16];
static size_t noted;

long show(int line, const char *text, long result)
{
    if (result == -1)
        printf("%3d %s = %s%s\n", line, text, strerrorname_np(errno) ?: "?", notes);
    else
        printf("%3d %s = %ld%s\n", line, text, result, notes);
    notes[noted = 0] = '\0';
    errno = 0;
    return result;
}

int must(const char *file, int line, const char *text, long result)
{
    if (result < 0) {
        fprintf(stderr, "%s:%d: %s: %s\n", basename(file), line, text, strerror(errno));
        exit(EXIT_FAILURE);
    }
    return (int)result;
}

void note(const char *format, ...)
{
    int error = errno;
    char text[256];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    if (noted + sizeof(text) + 1 < sizeof(notes))
        noted += sprintf(notes + noted, " %s", text);
    errno = error;
}

void note_bytes(const void *bytes, size_t size)
{
    uint32_t digest = 2166136261; /* FNV-1a */

    for (size_t i = 0; i < size; i++)
        digest = (digest ^ ((const uint8_t *)bytes)[i]) * 16777619;
    note("data=%zu#%08x", size, digest);
}

static void note_interface(int fd, unsigned index)
{
    int error = errno;
    char name[IF_NAMESIZE];

    if (index == 0)
        note("if=0");
    else if (is_peers(fd))
        note("if=%s", (int)index == peer_link() ? "peer" : "?");
    else
        note("if=%s", (int)index == eth0() ? "eth0" : api.if_indextoname(index, name) ?: "?");
    errno = error;
}

static void note_host(int family, const void *host)
{
    char text[INET6_ADDRSTRLEN];

    note("%s", inet_ntop(family, host, text, sizeof(text)));
}

static void note_port(uint16_t port)
{
    if (port >= 32768 && port <= 60999)
        note("port=ephemeral");
    else
        note("port=%u", port);
}

void note_address(int fd, const void *address, socklen_t size)
{
    union {
        struct sockaddr_in6 v6;
        struct sockaddr_in v4;
    } copy = {0};

    memcpy(&copy, address, size < sizeof(copy) ? size : sizeof(copy));
    note("<%u", size);
    if (copy.v4.sin_family == AF_INET) {
        note_host(AF_INET, &copy.v4.sin_addr);
        note_port(ntohs(copy.v4.sin_port));
        if (memcmp(copy.v4.sin_zero, (char[8]){0}, 8) != 0)
            note("dirty-padding");
    } else if (copy.v6.sin6_family == AF_INET6) {
        note_host(AF_INET6, &copy.v6.sin6_addr);
        note_port(ntohs(copy.v6.sin6_port));
        if (copy.v6.sin6_scope_id)
            note_interface(fd, copy.v6.sin6_scope_id);
        if (copy.v6.sin6_flowinfo)
            note("flowinfo=%#x", ntohl(copy.v6.sin6_flowinfo));
    } else if (size) {
        note("family=%u", copy.v4.sin_family);
    }
    note(">");
}

static void note_time(time_t seconds, long fraction, long per_second)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);

    double age = (double)(now.tv_sec - seconds) + (double)now.tv_nsec / 1e9 -
                 (double)fraction / (double)per_second;

    note(fraction >= 0 && fraction < per_second && age > -0.01 && age < 5 ? "recent" : "wrong");
}

union contents {
    char bytes[64];
    int number;
    struct timeval microseconds;
    struct timespec nanoseconds;
    struct in_pktinfo v4;
    struct in6_pktinfo v6;
    struct sock_extended_err error;
};

static void note_contents(int fd, int level, int type, const union contents *data, size_t size)
{
    const struct sock_extended_err *error = &data->error;

    if (level == SOL_SOCKET && type == SCM_TIMESTAMP) {
        if (size == sizeof(data->microseconds))
            note_time(data->microseconds.tv_sec, data->microseconds.tv_usec, 1000000);
    } else if (level == SOL_SOCKET && type == SCM_TIMESTAMPNS) {
        if (size == sizeof(data->nanoseconds))
            note_time(data->nanoseconds.tv_sec, data->nanoseconds.tv_nsec, 1000000000);
    } else if (level == SOL_IP && type == IP_PKTINFO) {
        note_interface(fd, data->v4.ipi_ifindex);
        note_host(AF_INET, &data->v4.ipi_spec_dst);
        note_host(AF_INET, &data->v4.ipi_addr);
    } else if (level == SOL_IPV6 && type == IPV6_PKTINFO) {
        note_interface(fd, data->v6.ipi6_ifindex);
        note_host(AF_INET6, &data->v6.ipi6_addr);
    } else if ((level == SOL_IP && type == IP_RECVERR) ||
               (level == SOL_IPV6 && type == IPV6_RECVERR)) {
        note("%s origin=%u icmp=%u/%u info=%u data=%u",
             strerrorname_np((int)error->ee_errno) ?: "?", error->ee_origin, error->ee_type,
             error->ee_code, error->ee_info, error->ee_data);
        if (size > sizeof(*error))
            note_address(fd, data->bytes + sizeof(*error), size - sizeof(*error));
    } else {
        note("%d", data->number);
    }
}

void note_control(int fd, const struct msghdr *message)
{
    const char *control = message->msg_control;
    size_t total = message->msg_controllen;

    if (total)
        note("control=%zu", total);
    for (size_t offset = 0; control && offset + CMSG_LEN(0) <= total;) {
        const struct cmsghdr *header = (const struct cmsghdr *)(control + offset);
        size_t size = header->cmsg_len - CMSG_LEN(0);
        union contents data = {{0}};

        note("{%d/%d len=%zu", header->cmsg_level, header->cmsg_type, header->cmsg_len);
        if (size > sizeof(data) || header->cmsg_len > total - offset)
            return;
        memcpy(&data, CMSG_DATA(header), size);
        note_contents(fd, header->cmsg_level, header->cmsg_type, &data, size);
        note("}");
        offset += CMSG_ALIGN(header->cmsg_len);
    }
}
