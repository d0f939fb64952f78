/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The sockets are in other processes, which the owner may not look into. So it puts each in an
 * epoll set, which does not keep it open. The kernel lists the set's members in /proc.
 */
#include "lib/socket/released.h"

#include "lib/socket/kernel_calls.h"
#include "poller/base/mutex.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

enum { MAX_RELEASED = 1024 };

static struct mutex lock = MUTEX_INITIALIZER;
static struct released entries[MAX_RELEASED]; /* the newest replaces the oldest */
static unsigned added;
static int set = -1;

void released_add(int fd, struct socket_owner owner, const char *reason)
{
    mutex_lock(&lock);
    if (set < 0)
        set = descriptor_move_to_hiding((int)syscall(SYS_epoll_create1, EPOLL_CLOEXEC));
    if (kernel_udp_domain(fd) &&
        KERNEL_CALL(epoll_ctl, set, EPOLL_CTL_ADD, fd,
                    &(struct epoll_event){EPOLLONESHOT, {.u64 = added}}) == 0)
        entries[added++ % MAX_RELEASED] =
            (struct released){owner, reason, kernel_socket_name(fd, false),
                              kernel_socket_name(fd, true), descriptor_inode(fd)};
    mutex_unlock(&lock);
}

/* As /proc/net/udp has it: words of the address in the host's byte order, a colon, and the port. */
static struct endpoint read_endpoint(const char *text)
{
    enum { WORD_DIGITS = 8 };
    uint32_t words[4] = {0};
    size_t count = RTE_MIN(strcspn(text, ":") / WORD_DIGITS, RTE_DIM(words));

    for (size_t i = 0; i < count; i++, text += WORD_DIGITS) {
        char digits[WORD_DIGITS + 1] = "";

        words[i] = (uint32_t)strtoul(memcpy(digits, text, WORD_DIGITS), NULL, 16);
    }
    return (struct endpoint){count == 1 ? ip_from_v4(words[0]) : ip_from_v6((const void *)words),
                             htons((uint16_t)strtoul(text + (*text == ':'), NULL, 16))};
}

/* A socket may have been bound or connected since. */
static void update_names(const char *path)
{
    FILE *file = fopen(path, "re");
    char line[256], local[48], remote[48], inode[24];

    while (file && fgets(line, sizeof(line), file)) {
        if (sscanf(line, "%*s %47s %47s %*s %*s %*s %*s %*s %*s %23s", local, remote, inode) != 3)
            continue;

        ino_t number = strtoul(inode, NULL, 10);

        for (struct released *one = entries; one < entries + RTE_MIN(added, (unsigned)MAX_RELEASED);
             one++) {
            if (one->inode == number) {
                one->local = read_endpoint(local);
                one->remote = read_endpoint(remote);
            }
        }
    }
    if (file)
        fclose(file);
}

void released_visit(void (*visit)(const struct released *released, void *context), void *context)
{
    char line[256];

    mutex_lock(&lock);
    snprintf(line, sizeof(line), "/proc/self/fdinfo/%d", set);

    FILE *members = set >= 0 ? fopen(line, "re") : NULL;

    if (members) {
        update_names("/proc/net/udp");
        update_names("/proc/net/udp6");
    }
    while (members && fgets(line, sizeof(line), members)) {
        const char *data = strstr(line, "data:");
        unsigned long number = data ? strtoul(data + strlen("data:"), NULL, 16) : 0;

        if (data && added - number <= MAX_RELEASED)
            visit(&entries[number % MAX_RELEASED], context);
    }
    if (members)
        fclose(members);
    mutex_unlock(&lock);
}

void released_clear(void)
{
    mutex_lock(&lock);
    descriptor_close_hidden(&set);
    added = 0;
    mutex_unlock(&lock);
}
