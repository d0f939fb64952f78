/* SPDX-License-Identifier: BSD-3-Clause */
/* More unread datagrams than udpdk has buffers, all within SO_RCVBUF. */
#include "tests/conformance/conformance.h"

enum { BATCH = 50 };

static int roomy(int bytes)
{
    int fd = bound(ip->any, PORT);

    MUST(set(fd, SOL_SOCKET, SO_RCVBUFFORCE, bytes));
    SHOW(get(fd, SOL_SOCKET, SO_RCVBUF));
    return fd;
}

static void send_numbered(int fd, int port, uint32_t count, size_t size)
{
    for (uint32_t number = 0; number < count; number++) {
        memcpy(scratch, &number, sizeof(number));
        MUST(api.sendto(fd, scratch, size, 0, AT(ip->loopback, port)));
    }
}

/* Takes up to `most`, and returns how many are numbered 0, 1, 2 and so on. */
static int count_in_order(int fd, uint32_t most)
{
    uint32_t numbers[BATCH], next = 0;
    struct iovec parts[BATCH];
    struct mmsghdr batch[BATCH];

    for (int i = 0; i < BATCH; i++) {
        parts[i] = (struct iovec){&numbers[i], sizeof(numbers[i])};
        batch[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &parts[i], .msg_iovlen = 1}};
    }
    for (unsigned round_number = 0; next < most; round_number++) {
        unsigned wanted = round_number % 2 || most - next < BATCH ? 1 : BATCH;
        int count = api.recvmmsg(fd, batch, wanted, MSG_DONTWAIT, NULL);

        for (int i = 0; i < count && numbers[i] == next; i++, wanted--)
            next++;
        if (wanted > 0)
            break;
    }
    return (int)next;
}

CASE(many_small_ones_and_then_all_kinds, V4)
{
    enum { COUNT = 30000 };
    int fd = roomy(32 << 20), sender = bound(ip->any, OTHER_PORT);

    MUST(set(fd, ip->level, ip->recv_pktinfo, 1));
    MUST(set(fd, SOL_UDP, UDP_GRO, 1));
    send_numbered(sender, PORT, COUNT, 20);
    SHOW_EACH(put_to(sender, n, ip->loopback, PORT), 0, 1, 16300, ip->largest, 3000);
    SHOW(put_with(sender, 3000, ip->loopback, PORT, segment_message(1000)));
    SHOW(count_in_order(fd, COUNT));
    do {
        SHOW(ready(fd));
        SHOW(queued(fd));
        SHOW(take_with(fd, MSG_PEEK, 100, CONTROL_ROOM));
    } while (SHOW(take(fd)) >= 0);
}

CASE(many_large_ones, V6)
{
    enum { COUNT = 480 };
    int fd = roomy(16 << 20);

    send_numbered(udp(), PORT, COUNT, 64000);
    SHOW(count_in_order(fd, COUNT));
}

CASE(many_sockets_with_default_buffers, V4)
{
    enum { SOCKETS = 100, EACH = 150 };
    int fds[SOCKETS], sender = udp(), kept = 0;

    for (int i = 0; i < SOCKETS; i++) {
        fds[i] = bound(ip->any, PORT + i);
        send_numbered(sender, PORT + i, EACH, 20);
    }
    for (int i = 0; i < SOCKETS; i++)
        kept += count_in_order(fds[i], EACH);
    SHOW(kept);
}
