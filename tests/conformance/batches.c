/* SPDX-License-Identifier: BSD-3-Clause */
/* sendmmsg and recvmmsg. */
#include "tests/conformance/conformance.h"

enum { BATCH = 6, SLOT = 100, UNTOUCHED = 7777 };

static struct mmsghdr batch[BATCH];
static struct iovec parts[BATCH];
static struct sockaddr_storage names[BATCH];
static struct control controls[BATCH];

static void prepare_sends(void)
{
    for (int i = 0; i < BATCH; i++) {
        parts[i] = (struct iovec){payload(), 10 + 40 * i};
        batch[i] = (struct mmsghdr){{AT(ip->loopback, PORT), &parts[i], 1, NULL, 0, 0}, UNTOUCHED};
    }
}

static int send_batch(int fd, unsigned count, int flags)
{
    int result = api.sendmmsg(fd, batch, count, flags);

    for (int i = 0; i < BATCH; i++)
        note("%u", batch[i].msg_len);
    prepare_sends();
    return result;
}

static int receive_batch(int fd, unsigned count, int flags, struct timespec *timeout)
{
    struct mmsghdr slots[BATCH];
    struct iovec room[BATCH];

    for (int i = 0; i < BATCH; i++) {
        room[i] = (struct iovec){&scratch[i * SLOT], SLOT};
        slots[i] = (struct mmsghdr){
            {&names[i], sizeof(names[i]), &room[i], 1, controls[i].bytes, CONTROL_ROOM, 0},
            UNTOUCHED};
    }

    int result = api.recvmmsg(fd, slots, count, flags, timeout);

    for (int i = 0; i < BATCH; i++) {
        note("| %u", slots[i].msg_len);
        if (i >= result)
            continue;
        note("flags=%#x", slots[i].msg_hdr.msg_flags);
        note_bytes(room[i].iov_base, slots[i].msg_len < SLOT ? slots[i].msg_len : SLOT);
        note_address(fd, &names[i], slots[i].msg_hdr.msg_namelen);
        note_control(fd, &slots[i].msg_hdr);
    }
    return result;
}

CASE(whole_and_partial, ALL)
{
    int receiver = bound(ip->any, PORT), fd = udp();

    prepare_sends();
    SHOW(set(receiver, ip->level, ip->recv_ttl, 1));
    SHOW_EACH(send_batch(fd, n, 0), 0, 1, BATCH);
    SHOW_EACH(receive_batch(receiver, 3, n, NULL), MSG_PEEK, 0);
    SHOW(receive_batch(receiver, 0, 0, NULL));
    SHOW(receive_batch(receiver, 2, MSG_TRUNC, NULL));
    SHOW_EACH(receive_batch(receiver, BATCH, n, NULL), MSG_WAITFORONE, MSG_DONTWAIT);
    SHOW(send_batch(fd, 2, 0));
    SHOW(receive_batch(receiver, BATCH, MSG_DONTWAIT, NULL));
    SHOW(get(receiver, SOL_SOCKET, SO_ERROR));
    SHOW_EACH(api.sendmmsg(fd, NULL, n, 0), 0, 1);
    SHOW_EACH(api.recvmmsg(receiver, NULL, n, MSG_DONTWAIT, NULL), 0, 1);
}

CASE(a_bad_message_ends_the_batch, ALL)
{
    int receiver = bound(ip->any, PORT), fd = udp();

    prepare_sends();
    for (int bad = 0; bad < 3; bad += 2) {
        parts[bad].iov_len = ROOM;
        SHOW(send_batch(fd, BATCH, 0));
        batch[bad].msg_hdr.msg_name = at(ip->unroutable, PORT);
        SHOW(send_batch(fd, BATCH, 0));
        parts[bad].iov_base = NULL;
        SHOW(send_batch(fd, BATCH, 0));
        SHOW(get(fd, SOL_SOCKET, SO_ERROR));
        SHOW(drain(receiver));
    }
}

CASE(each_message_has_its_own_route, ALL)
{
    int receiver = bound(ip->any, PORT), remote = peer(), fd = udp();
    struct control ttl = int_message(ip->level, ip->ttl_message, 5);

    prepare_sends();
    SHOW(set(receiver, ip->level, ip->recv_ttl, 1));
    batch[1].msg_hdr.msg_name = batch[4].msg_hdr.msg_name = at(ip->peer, PEER_PORT);
    batch[2].msg_hdr.msg_control = ttl.bytes;
    batch[2].msg_hdr.msg_controllen = ttl.size;
    SHOW(send_batch(fd, BATCH, 0));
    SHOW(drain(receiver));
    SHOW(await(remote));
    SHOW(await(remote));
    SHOW(send_batch(fd, 3, MSG_MORE));
    SHOW(send_batch(fd, 2, 0));
    SHOW(drain(receiver));
}

CASE(refusals, ALL)
{
    int fd = connected(ip->loopback, PORT);

    prepare_sends();
    SHOW(send_batch(fd, BATCH, 0));
    SHOW(get(fd, SOL_SOCKET, SO_ERROR));
    SHOW(send_batch(fd, 1, 0));
    SHOW(receive_batch(fd, BATCH, MSG_DONTWAIT, NULL));
    SHOW(set(fd, ip->domain == AF_INET ? SOL_IP : SOL_IPV6,
             ip->domain == AF_INET ? IP_RECVERR : IPV6_RECVERR, 1));
    SHOW_EACH(send_batch(fd, n, 0), 2, 2);
    SHOW(receive_batch(fd, BATCH, MSG_ERRQUEUE, NULL));
}

CASE(no_more_than_1024, V4)
{
    static struct mmsghdr many[1100];
    int receiver = bound(ip->any, PORT);

    SHOW(set(receiver, SOL_SOCKET, SO_RCVBUF, 4096));
    SHOW(api.sendmmsg(connected(ip->loopback, PORT), many, COUNT_OF(many), 0));
}

/* Linux looks at the timeout only after each datagram. */
CASE(timeouts, V4)
{
    int receiver = bound(ip->any, PORT), fd = udp();
    struct timespec long_enough = {5, 0};

    prepare_sends();
    SHOW(send_batch(fd, 5, 0));
    SHOW_EACH(receive_batch(receiver, 1, 0, &(struct timespec){0, n}), -1, 1000000000);
    SHOW(receive_batch(receiver, 1, 0, &(struct timespec){-1, 0}));
    SHOW(receive_batch(receiver, BATCH, 0, &(struct timespec){0, 0}));
    SHOW(receive_batch(receiver, 2, 0, &long_enough));
    SHOW(long_enough.tv_sec);
    SHOW(set_timeout(receiver, SO_RCVTIMEO, 0, 10000));
    SHOW(receive_batch(receiver, BATCH, 0, NULL));
    SHOW(receive_batch(receiver, BATCH, MSG_WAITFORONE, NULL));
    SHOW(get(receiver, SOL_SOCKET, SO_ERROR));
}
