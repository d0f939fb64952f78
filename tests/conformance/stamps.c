/* SPDX-License-Identifier: BSD-3-Clause */
/* SIOCGSTAMP and SIOCGSTAMPNS. */
#include "tests/conformance/conformance.h"

#include <linux/sockios.h>

static int64_t ns_of(struct timespec time)
{
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static int64_t now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_REALTIME, &time);
    return ns_of(time);
}

/* Notes whether it is between `since` and now, and whether both forms agree. */
static int stamp(int fd, int64_t since)
{
    struct timespec fine;
    struct timeval coarse;

    if (api.ioctl(fd, SIOCGSTAMPNS, &fine) < 0 || api.ioctl(fd, SIOCGSTAMP, &coarse) < 0)
        return -1;
    note("recent=%d alike=%d", ns_of(fine) >= since && ns_of(fine) <= now(),
         coarse.tv_sec == fine.tv_sec && coarse.tv_usec == fine.tv_nsec / 1000);
    return 0;
}

CASE(after_each_receive, ALL)
{
    int fd = bound(ip->any, PORT), unasked = bound(ip->any, OTHER_PORT), remote = peer();
    int64_t since = now();

    SHOW(api.ioctl(fd, SIOCGSTAMP, NULL));
    SHOW(put_to(fd, 1, ip->loopback, PORT));
    SHOW(stamp(fd, since));
    SHOW(take_with(fd, MSG_PEEK, 1, 0));
    SHOW(stamp(fd, since));
    SHOW(api.ioctl(fd, SIOCGSTAMP, NULL));
    SHOW(take(fd));
    for (int round = 0; round < 2; round++) {
        since = now();
        SHOW(put_to(remote, 2, ip->wire->own, OTHER_PORT));
        SHOW(await(unasked));
        SHOW(stamp(unasked, since));
    }
}

CASE(it_is_the_time_of_arrival, BOTH)
{
    int fd = bound(ip->any, PORT), tries = PATIENCE_MS;
    struct timespec time = {0};
    int64_t sent_at;

    /* Linux turns its clock on some time after the first request. */
    SHOW(stamp(fd, 0));
    do {
        usleep(1000);
        MUST(put_to(fd, 1, ip->loopback, PORT));
        sent_at = now();
        MUST(api.recv(fd, scratch, 1, 0));
        MUST(api.ioctl(fd, SIOCGSTAMPNS, &time));
    } while (ns_of(time) > sent_at && --tries > 0);
    SHOW(ns_of(time) <= sent_at);
}

CASE(a_control_message_takes_its_place, BOTH)
{
    int fd = bound(ip->any, PORT);

    SHOW(set(fd, SOL_SOCKET, SO_TIMESTAMP, 1));
    SHOW(put_to(fd, 1, ip->loopback, PORT));
    SHOW(take(fd));
    SHOW(stamp(fd, 0));
}
