/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * `udpdk-steering FIRST MOST [leave] -c FILE`: receives udpdk-pktgen's GTP-U on a group that
 * spreads by TEID, a thread to a socket. It grows from FIRST sockets to MOST as datagrams come, and
 * with `leave` shrinks again. Once they stop coming it prints what it has seen.
 */
#include "apps/common/cli.h"
#include "apps/pktgen/users.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <udpdk/gtpu.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

enum { MOST_SOCKETS = 64, TEIDS = 1 << 16, STEP_DATAGRAMS = 2000, QUIET_MS = 500 };

static struct member {
    pthread_t thread;
    int fd;
    atomic_bool must_leave;
    atomic_ulong received;
} members[MOST_SOCKETS];

static atomic_ulong next_number[TEIDS];
static atomic_ulong received, reordered;

static void *receive(void *argument)
{
    struct member *self = argument;
    struct udpdk_gtpu header;
    struct trailer trailer;
    uint8_t data[2048];

    while (!self->must_leave) {
        ssize_t length = udpdk_recv(self->fd, data, sizeof(data), 0);

        if (length < 0 || udpdk_gtpu_read(data, (size_t)length, &header) < 0 ||
            !trailer_read(&trailer, data, (size_t)length))
            continue;
        reordered +=
            atomic_exchange(&next_number[header.teid % TEIDS], trailer.number + 1) > trailer.number;
        self->received++;
        received++;
    }
    udpdk_close(self->fd);
    return NULL;
}

static void join(struct member *member)
{
    struct sockaddr_in local = {.sin_family = AF_INET, .sin_port = htons(UDPDK_GTPU_PORT)};
    int fd = member->fd = udpdk_socket(AF_INET, SOCK_DGRAM, 0);

    udpdk_setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &(int){1}, sizeof(int));
    udpdk_setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){4 << 20}, sizeof(int));
    udpdk_setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 50000},
                     sizeof(struct timeval));
    if (udpdk_setsockopt(fd, SOL_UDPDK, UDPDK_STEERING, &(int){UDPDK_STEER_TEID}, sizeof(int)) <
            0 ||
        udpdk_bind(fd, (struct sockaddr *)&local, sizeof(local)) < 0 ||
        pthread_create(&member->thread, NULL, receive, member) != 0)
        usage_error("cannot add a socket");
}

static void leave(struct member *member)
{
    if (!atomic_exchange(&member->must_leave, true))
        pthread_join(member->thread, NULL);
}

/* False if they have stopped coming before so many more have. */
static bool await_datagrams(unsigned long count)
{
    unsigned long last = received;

    for (unsigned long goal = last + count, quiet_ms = 0; last < goal; usleep(1000)) {
        quiet_ms = received == last && last > 0 ? quiet_ms + 1 : 0;
        last = received;
        if (quiet_ms == QUIET_MS)
            return false;
    }
    return true;
}

/* Of the next datagrams, how many each member gets. */
static json_t *measure_shares(unsigned count)
{
    json_t *shares = json_array();

    await_datagrams(10 * STEP_DATAGRAMS);
    for (unsigned i = 0; i < count; i++)
        members[i].received = 0;
    await_datagrams(10 * STEP_DATAGRAMS);
    for (unsigned i = 0; i < count; i++)
        json_array_append_new(shares, json_integer((json_int_t)members[i].received));
    return shares;
}

int main(int argc, char **argv)
{
    if (argc < 4 || udpdk_init(argc, argv) < 0)
        usage_error("give FIRST MOST [leave] -c FILE");

    unsigned first = (unsigned)parse_count("FIRST", argv[1], 1, MOST_SOCKETS);
    unsigned most = (unsigned)parse_count("MOST", argv[2], first, MOST_SOCKETS);
    bool has_had_traffic = true;

    for (unsigned i = 0; i < most; i++) {
        if (i == first)
            complain("listening");
        has_had_traffic &= i < first || await_datagrams(STEP_DATAGRAMS);
        join(&members[i]);
    }

    json_t *shares = measure_shares(most);

    for (unsigned i = 0; strcmp(argv[3], "leave") == 0 && i < most - first; i++) {
        has_had_traffic &= await_datagrams(STEP_DATAGRAMS);
        leave(&members[i]);
    }
    complain("done");
    await_datagrams(ULONG_MAX / 2);
    print_json(stdout,
               json_pack("{s:I, s:I, s:b, s:o}", "received", (json_int_t)received, "reordered",
                         (json_int_t)reordered, "under_load", has_had_traffic, "shares", shares));
    for (unsigned i = 0; i < most; i++)
        leave(&members[i]);
    udpdk_cleanup();
    return EXIT_SUCCESS;
}
