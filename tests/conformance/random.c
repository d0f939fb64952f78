/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Random calls on a few sockets. In a seed's first part they send to each other, and a datagram is
 * delivered before its call returns. In the second they exchange datagrams with the peer, and each
 * step waits for the link to settle. The parts do not mix, since on a shared interface datagrams
 * from the link and from this host may pass each other.
 */
#include "tests/conformance/conformance.h"

#define ONE_OF(...) ((const int[]){__VA_ARGS__})[below(COUNT_OF(((const int[]){__VA_ARGS__})))]

/* No queue can hold more than BUDGET, which is far from full on either stack. */
enum { SLOTS = 6, PORTS = 3, BUDGET = 80000, OVERHEAD = 1500, SEGMENT = 500, BATCH = 3 };

/* The peer listens on all of the PORTS but the last. A burst is longer than any batch of udpdk's.
 */
enum { OPEN_PORTS = PORTS - 1, BURST = 40, LINK_SHARE = 4 };

static struct slot {
    int fd;
    const struct family *family;
} slots[SLOTS];

static uint64_t state;
static int epoll;
static size_t spent;
static unsigned next_tag;

static bool is_over_link;
static int peers[2][OPEN_PORTS]; /* IPv4's, and IPv6's */
static struct sentinels sentinels;
static int loopback_sentinel;

/* Knuth's linear congruential generator, of which the high bits are good. */
static unsigned below(unsigned limit)
{
    state = state * 6364136223846793005 + 1442695040888963407;
    return (unsigned)(state >> 33) % limit;
}

static bool one_in(unsigned count)
{
    return below(count) == 0;
}

static int noted(const char *name, int value)
{
    note("%s=%d", name, value);
    return value;
}

/* Mostly one that suits the socket. */
static const struct family *some_family(const struct slot *slot)
{
    if (one_in(25))
        return slot->family == &ipv4 ? &ipv6 : &ipv4;
    return slot->family == &ipv6 && one_in(3) ? &mapped : slot->family;
}

static const char *some_host(const struct slot *slot, bool to_bind)
{
    const struct family *family = some_family(slot);
    const char *hosts[] = {family->any, family->loopback, family->own, family->group,
                           family->unroutable};
    const char *host = hosts[to_bind ? ONE_OF(0, 0, 0, 0, 0, 0, 1, 1, 2, 3, 4)
                                     : ONE_OF(0, 1, 1, 1, 1, 1, 2, 2, 2, 3, 4)];

    if (is_over_link && !to_bind)
        host = one_in(30) ? family->unroutable : family->peer;
    else if (is_over_link && host == family->loopback)
        host = family->own;
    note("%s", host);
    return host;
}

static int some_port(void)
{
    return noted("port", one_in(40) ? 0 : PORT + (int)below(PORTS));
}

/* For all but the last of several sends: only Linux has the ICMP error before the next one. */
static int some_open_port(void)
{
    return is_over_link ? noted("port", PORT + (int)below(OPEN_PORTS)) : some_port();
}

static size_t some_size(void)
{
    int size = one_in(60) ? ROOM : ONE_OF(0, 1, 17, 100, 100, 600, 1400, 3000);

    if (size != ROOM)
        spent += size + (size / SEGMENT + 1) * OVERHEAD;
    return noted("size", size);
}

static void reopen(struct slot *slot)
{
    if (slot->fd >= 0)
        SHOW(release(slot->fd));
    slot->family = one_in(2) ? &ipv4 : &ipv6;
    slot->fd = keep(MUST(api.socket(slot->family->domain, SOCK_DGRAM | SOCK_NONBLOCK, 0)));
    SHOW(slot->family->domain);
}

/*
 * SO_REUSEADDR is never left on a socket that may yet get an ephemeral port: it could then share
 * that port with another, by chance.
 */
static void do_bind(struct slot *slot)
{
    const char *host = some_host(slot, true);
    int port = some_port();

    set(slot->fd, SOL_SOCKET, SO_REUSEADDR, noted("reuse", port && one_in(3)));
    if (SHOW(bind_to(slot->fd, host, port)) < 0)
        set(slot->fd, SOL_SOCKET, SO_REUSEADDR, 0);
}

static void do_reopen(struct slot *slot)
{
    reopen(slot);
    if (!one_in(4))
        do_bind(slot);
}

static void do_dup(struct slot *slot)
{
    const struct slot *original = &slots[noted("from", (int)below(SLOTS))];

    SHOW(api.dup2(original->fd, slot->fd) == slot->fd);
    slot->family = original->family;
}

/*
 * On a busy core Linux may put off what goes by loopback. All namespaces share the core's queue, so
 * the first trip follows the datagram, and the second its ICMP error.
 */
static void settle_loopback(void)
{
    char byte = 0;

    for (int trip = 0; trip < 2; trip++) {
        MUST(kernel.sendto(loopback_sentinel, &byte, 1, 0, AT(ipv4.loopback, PORT)));
        MUST(kernel.recv(loopback_sentinel, &byte, 1, 0));
    }
}

/* Shows what has reached the peer. */
static void after_sending(void)
{
    if (!is_over_link) {
        settle_loopback();
        return;
    }
    settle_with(sentinels);
    for (int v6 = 0; v6 < 2; v6++)
        for (int i = 0; i < OPEN_PORTS; i++)
            for (ssize_t size; (size = take(peers[v6][i])) >= 0;)
                show(PORT + i, "at the peer", size);
}

/*
 * Some kernels keep a connection's IPv4 flow and a corked datagram's in one place, so that either
 * redirects the other. So no socket here has both with different destinations.
 */
static void finish_cork(const struct slot *slot)
{
    SHOW(set(slot->fd, SOL_UDP, UDP_CORK, 0));
    after_sending();
}

static bool is_connected(const struct slot *slot)
{
    struct sockaddr_in6 peer;

    return api.getpeername(slot->fd, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)}) == 0;
}

static void do_connect(struct slot *slot)
{
    if (one_in(2)) {
        SHOW(disconnect(slot->fd));
        return;
    }

    finish_cork(slot);

    const char *host = some_host(slot, false);

    SHOW(connect_to(slot->fd, host, some_port()));
}

static void do_shutdown(struct slot *slot)
{
    SHOW(api.shutdown(slot->fd, noted("how", ONE_OF(SHUT_RD, SHUT_RD, SHUT_WR, SHUT_RDWR, 3))));
}

static struct control some_control(const struct slot *slot)
{
    const struct family *family = some_family(slot);
    int value = noted("value", ONE_OF(1, 8, 64, 255, 256));

    switch (noted("control", (int)below(6))) {
    case 0:
        return int_message(family->level, family->ttl_message, value);
    case 1:
        return int_message(family->level, family->tos, value);
    case 2:
        return segment_message(SEGMENT);
    case 3:
        return pktinfo_message(family->own, 0);
    default:
        return no_control();
    }
}

static void do_send(struct slot *slot)
{
    const char *host = one_in(5) ? NULL : some_host(slot, false);
    int port = host ? some_port() : 0;
    int flags = one_in(8) ? ONE_OF(MSG_MORE, MSG_DONTWAIT, MSG_NOSIGNAL, MSG_OOB) : 0;
    size_t size = some_size();

    if (flags == MSG_MORE && is_connected(slot))
        host = NULL;
    if (flags)
        SHOW(put_flags(slot->fd, size, noted("flags", flags), host, port));
    else if (one_in(3))
        SHOW(put_with(slot->fd, size, host, port, some_control(slot)));
    else if (host)
        SHOW(put_to(slot->fd, size, host, port));
    else if (one_in(2))
        SHOW(api.write(slot->fd, payload(), size));
    else
        SHOW(api.writev(slot->fd, &(struct iovec){payload(), size}, 1));
    after_sending();
}

static void do_send_batch(struct slot *slot)
{
    struct mmsghdr batch[BATCH];
    struct iovec parts[BATCH];

    for (int i = 0; i < BATCH; i++) {
        const char *host = some_host(slot, false);
        int port = some_open_port();

        parts[i] = (struct iovec){payload(), some_size()};
        batch[i] = (struct mmsghdr){{AT(host, port), &parts[i], 1, NULL, 0, 0}, 0};
    }
    SHOW(api.sendmmsg(slot->fd, batch, BATCH, 0));
    after_sending();
}

/* Sends back to back, now and then to another flow. Showing each result would slow that down. */
static void do_send_burst(struct slot *slot)
{
    struct sockaddr_in6 flows[2];
    socklen_t sizes[2];
    int sent = 0;

    for (int i = 0; i < 2; i++) {
        const char *host = some_host(slot, false);

        sizes[i] = size_at(host);
        memcpy(&flows[i], at(host, some_open_port()), sizes[i]);
    }
    for (int i = 0, flow = 0, count = (int)below(BURST) + 1; i < count; i++, flow ^= one_in(8))
        sent += api.sendto(slot->fd, payload(), ONE_OF(0, 17, 17, 17, 1400), 0,
                           (struct sockaddr *)&flows[flow], sizes[flow]) >= 0;
    SHOW(sent);
    after_sending();
}

/* Mostly of one flow, with the header fields that control messages show changing within it. */
static void do_peer_sends(struct slot *slot)
{
    const struct family *family = some_family(slot)->wire;
    int port = some_port(), from = 0;

    for (int count = ONE_OF(1, 1, 1, 2, 5); count--; from ^= one_in(4)) {
        struct control control = no_control();

        if (one_in(3)) {
            int type = one_in(2) ? family->tos : family->ttl_message;

            control = int_message(family->level, type, noted("value", ONE_OF(1, 8, 255)));
        }
        SHOW(put_with(peers[family == &ipv6][from], some_size(), family->own, port, control));
    }
    settle_with(sentinels);
}

static void do_receive(struct slot *slot)
{
    int size = noted("size", ONE_OF(0, 10, 1000, ROOM, ROOM));
    int flags = noted("flags", ONE_OF(0, 0, 0, 0, MSG_PEEK, MSG_TRUNC, MSG_ERRQUEUE));
    int room = noted("room", one_in(3) ? (int)below(100) : CONTROL_ROOM);

    if (flags || !one_in(4))
        SHOW(take_with(slot->fd, flags, size, room));
    else if (one_in(2))
        SHOW(scratched(api.read(slot->fd, scratch, size)));
    else
        SHOW(scratched(api.recv(slot->fd, scratch, size, 0)));
}

static void do_receive_batch(struct slot *slot)
{
    struct mmsghdr batch[BATCH] = {0};
    int count = api.recvmmsg(slot->fd, batch, BATCH, MSG_TRUNC, NULL);

    for (int i = 0; i < count; i++)
        note("%u/%#x", batch[i].msg_len, batch[i].msg_hdr.msg_flags);
    SHOW(count);
}

static void do_option(struct slot *slot)
{
    const struct family *f = some_family(slot);
    const int options[][2] = {
        {f->level, f->ttl},           {f->level, f->tos},
        {f->level, f->recv_ttl},      {f->level, f->recv_tos},
        {f->level, f->recv_pktinfo},  {f->level, f->recverr},
        {f->level, f->recverr},       {f->level, f->multicast_loop},
        {f->level, f->multicast_all}, {f->level, f->multicast_ttl},
        {SOL_IPV6, IPV6_V6ONLY},      {SOL_SOCKET, SO_TIMESTAMP},
        {SOL_SOCKET, SO_TIMESTAMPNS}, {SOL_SOCKET, SO_BROADCAST},
        {SOL_UDP, UDP_GRO},           {f->level, UNKNOWN},
    };
    const int *option = options[below(COUNT_OF(options))];

    if (is_over_link && option[0] == SOL_UDP) /* what UDP_GRO joins there depends on timing */
        return;
    note("%d/%d", option[0], option[1]);
    if (one_in(4))
        SHOW(get(slot->fd, option[0], option[1]));
    else
        SHOW(set(slot->fd, option[0], option[1], noted("value", ONE_OF(0, 1, 1, 1, 40, -1, 300))));
}

static void do_membership(struct slot *slot)
{
    const struct family *family = some_family(slot)->wire;
    int option = ONE_OF(MCAST_JOIN_GROUP, MCAST_JOIN_GROUP, MCAST_LEAVE_GROUP, MCAST_BLOCK_SOURCE,
                        MCAST_UNBLOCK_SOURCE, MCAST_JOIN_SOURCE_GROUP, MCAST_LEAVE_SOURCE_GROUP);
    const char *source = one_in(2) ? family->own : family->peer;

    if (option == MCAST_JOIN_GROUP || option == MCAST_LEAVE_GROUP)
        source = NULL;
    note("%s option=%d source=%s", family->name, option, source ?: "none");
    SHOW(membership(slot->fd, option, family->group, source));
}

static void do_ask(struct slot *slot)
{
    if (one_in(4))
        SHOW(get(slot->fd, SOL_SOCKET, SO_ERROR));
    SHOW(name_of(slot->fd));
    SHOW(peer_of(slot->fd));
    SHOW(queued(slot->fd));
}

static void do_poll(struct slot *slot)
{
    if (one_in(3))
        SHOW(selected(slot->fd));
    else
        SHOW(ready(slot->fd));
}

static void do_watch(struct slot *slot)
{
    int operation = noted("op", ONE_OF(EPOLL_CTL_ADD, EPOLL_CTL_ADD, EPOLL_CTL_MOD, EPOLL_CTL_DEL));
    int events = ONE_OF(0, EPOLLIN, EPOLLIN | EPOLLOUT, EPOLLIN | EPOLLRDHUP,
                        EPOLLIN | EPOLLONESHOT, (int)(EPOLLIN | EPOLLET));

    note("events=%#x tag=%u", events, ++next_tag);
    SHOW(watch(epoll, operation, slot->fd, events, next_tag));
}

static void do_wait(struct slot *slot)
{
    (void)slot;
    SHOW(events_of(epoll, SLOTS * SLOTS));
}

static void empty_all_queues(void)
{
    for (int i = 0; i < SLOTS; i++) {
        note("slot=%d", i);
        while (SHOW(take_error(slots[i].fd)) >= 0)
            continue;
        SHOW(get(slots[i].fd, SOL_SOCKET, SO_ERROR));
        SHOW(drain(slots[i].fd));
    }
    spent = 0;
}

static void open_peers(void)
{
    for (int v6 = 0; v6 < 2; v6++) {
        const struct family *family = v6 ? &ipv6 : &ipv4;

        for (int i = 0; i < OPEN_PORTS; i++) {
            peers[v6][i] = peer_at(family->peer, PORT + i);
            MUST(set(peers[v6][i], family->level, family->recv_ttl, 1));
            MUST(set(peers[v6][i], family->level, family->recv_tos, 1));
        }
    }
    /* Both neighbours are known from here on. */
    for (int v6 = 1; v6 >= 0; v6--) {
        ip = v6 ? &ipv6 : &ipv4;
        settle();
    }
    sentinels = open_sentinels();
}

static void play_part(unsigned steps)
{
    static const struct {
        unsigned percent[2]; /* within this host, and over the link */
        void (*run)(struct slot *);
    } actions[] = {
        {{4, 4}, do_reopen},     {{1, 1}, do_dup},         {{3, 2}, do_bind},
        {{4, 4}, do_connect},    {{1, 1}, do_shutdown},    {{28, 20}, do_send},
        {{3, 4}, do_send_batch}, {{20, 18}, do_receive},   {{2, 3}, do_receive_batch},
        {{12, 14}, do_option},   {{3, 0}, do_membership},  {{4, 3}, do_ask},
        {{5, 3}, do_poll},       {{5, 3}, do_watch},       {{5, 3}, do_wait},
        {{0, 2}, do_send_burst}, {{0, 15}, do_peer_sends},
    };

    spent = next_tag = 0;
    epoll = new_set();
    for (int i = 0; i < SLOTS; i++) {
        slots[i].fd = -1;
        do_reopen(&slots[noted("slot", i)]);
    }
    while (steps--) {
        size_t action = 0;

        alarm(WATCHDOG_SECONDS);
        for (unsigned lot = below(100); lot >= actions[action].percent[is_over_link]; action++)
            lot -= actions[action].percent[is_over_link];
        actions[action].run(&slots[noted("slot", (int)below(SLOTS))]);
        if (spent > BUDGET)
            empty_all_queues();
    }
    release_all();
}

void play_random(unsigned seed, unsigned steps)
{
    state = seed * 0x9e3779b97f4a7c15;
    is_over_link = false;
    loopback_sentinel = peer_socket(AF_INET, SOCK_DGRAM, 0);
    MUST(bind_to(loopback_sentinel, ipv4.loopback, PORT));
    play_part(steps);
    is_over_link = true;
    open_peers();
    play_part(steps / LINK_SHARE);
}
