/* SPDX-License-Identifier: BSD-3-Clause */
/* Relaying memif's control messages between the peer and the driver. See memif.h for why. */
#include "poller/base/clock.h"
#include "poller/base/dpdk.h"
#include "poller/base/dpdk_log.h"
#include "poller/base/heap.h"
#include "poller/port/memif.h"

#include <rte_alarm.h>
#include <rte_ethdev.h>
#include <semaphore.h>
#include <unistd.h>

/* From the memif protocol, version 2.0: a message is 128 bytes, and starts with its type. */
struct message {
    uint16_t type;
    union {
        char hello_name[32]; /* of the server's program */
        struct {
            uint8_t settings[31];
            char name[32]; /* of the client's program */
        } init;
        struct {
            uint16_t flags;
            uint16_t index;
        } ring;
        uint8_t body[126];
    };
};

enum {
    MESSAGE_HELLO = 2,
    MESSAGE_INIT = 3,
    MESSAGE_ADD_RING = 5,
    MESSAGE_CONNECT = 6,
    MESSAGE_CONNECTED = 7,
};

enum { DRIVER_TIMEOUT_MS = 1000, LINK_CHECK_US = 100, CONNECT_INTERVAL_MS = TIMER_PERIOD_MS / 2 };

enum { HANDSHAKE_BYTES = 64 << 10 };

static void take_reserve(struct memif_link *link)
{
    if (!link->reserve)
        link->reserve = heap_alloc(HANDSHAKE_BYTES);
}

static void begin_handshake(struct memif_link *link)
{
    heap_free(link->reserve);
    link->reserve = NULL;
    log_forget_cause();
}

/*
 * Whether a client's message suits a server with our queues. The driver accepts too few rings, and
 * then works the queues that have none on the memory of others.
 */
static bool matches_our_queues(struct device *device, const struct message *message)
{
    struct memif_link *link = device->memif;
    unsigned queues = device->settings->queues;

    link->rings += message->type == MESSAGE_ADD_RING;
    if (message->type == MESSAGE_ADD_RING
            ? message->ring.index < queues
            : message->type != MESSAGE_CONNECT || link->rings == 2 * queues)
        return true;
    if (!link->has_warned)
        log_warning(
            "[port%u] has %u queue%s and its peer has %s; set queues to the same on both sides",
            device->index, queues, queues == 1 ? "" : "s",
            message->type == MESSAGE_ADD_RING ? "more" : "fewer");
    link->has_warned = true;
    return false;
}

/* The port is detached, so no engine reads `io`. See memif.h for the reason. */
static void choose_io(struct port *port, const struct message *from_peer)
{
    static const char prefix[] = "DPDK ";
    const char *name =
        from_peer->type == MESSAGE_INIT ? from_peer->init.name : from_peer->hello_name;
    bool is_dpdk = strncmp(name, prefix, strlen(prefix)) == 0;

    if (from_peer->type == MESSAGE_HELLO || from_peer->type == MESSAGE_INIT)
        store_relaxed(&port->io, is_dpdk ? PORT_IO_CANCELLABLE_UNTIL_RX : PORT_IO_CANCELLABLE);
}

/* Passes on one message and its descriptor. Returns its type, or 0 if none has come. */
static int relay(struct device *device, int from, int to)
{
    struct message message;
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
    } control;
    struct msghdr header = {
        .msg_iov = &(struct iovec){&message, sizeof(message)},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = CMSG_LEN(sizeof(int)),
    };
    ssize_t size = recvmsg(from, &header, MSG_CMSG_CLOEXEC);

    if (size <= 0)
        return size < 0 && errno == EAGAIN ? 0 : -ECONNRESET;

    bool passed = size == sizeof(message) &&
                  (!device->memif->is_server || matches_our_queues(device, &message)) &&
                  sendmsg(to, &header, MSG_NOSIGNAL) == size;

    if (header.msg_controllen > 0) {
        int fd;

        memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
        close(fd);
    }
    if (passed && from == device->memif->peer)
        choose_io(device->port, &message);
    return passed ? message.type : -EPROTO;
}

static void post(void *semaphore)
{
    sem_post(semaphore);
}

/* Returns once DPDK's interrupt thread has finished whatever it was doing. */
static void await_interrupt_thread(void)
{
    sem_t done;

    sem_init(&done, 0, 0);
    if (dpdk.rte_eal_alarm_set(1, post, &done) == 0)
        while (sem_wait(&done) < 0 && errno == EINTR)
            continue;
    sem_destroy(&done);
}

void memif_disconnect(struct device *device)
{
    struct memif_link *link = device->memif;
    struct message unread;

    close_fd(&link->peer);
    link->connected = false;
    link->rings = 0;
    if (link->driver < 0 && !link->is_server)
        link->driver = unix_accept(link->listener); /* it may have connected already */
    if (link->driver < 0)
        return;

    /* The driver closes its end after it has unmapped the rings. */
    shutdown(link->driver, SHUT_WR);
    while (wait_for_fd(link->driver, POLLIN, DRIVER_TIMEOUT_MS) &&
           recv(link->driver, &unread, sizeof(unread), 0) > 0)
        continue;
    close_fd(&link->driver);
    await_interrupt_thread();
    take_reserve(link);
}

static void accept_client(struct memif_link *link)
{
    int peer = unix_accept(link->listener);

    if (link->peer >= 0) {
        close_fd(&peer); /* a link has two ends; it will try again */
        return;
    }
    link->peer = peer;
    if (link->peer < 0)
        return;
    begin_handshake(link);
    link->driver = unix_connect(&link->driver_address, SOCK_SEQPACKET);
}

static void connect_to_server(struct memif_link *link, uint16_t port)
{
    uint64_t now = clock_monotonic_ns();

    if (link->peer < 0 &&
        now - link->tried_at_ns >= (uint64_t)CONNECT_INTERVAL_MS * US_PER_MS * NS_PER_US) {
        link->tried_at_ns = now;
        link->peer = unix_connect(&link->public_address, SOCK_SEQPACKET);
    }
    if (link->peer < 0 || link->driver >= 0)
        return;
    begin_handshake(link);

    /* As a client the driver connects once, when its port starts. */
    link->driver = unix_accept(link->listener);
    if (link->driver < 0 && dpdk.rte_eth_dev_stop(port) == 0 && dpdk.rte_eth_dev_start(port) == 0)
        link->driver = unix_accept(link->listener);
}

static int await_driver_link(uint16_t port)
{
    struct rte_eth_link status;

    for (int i = 0; i < DRIVER_TIMEOUT_MS * US_PER_MS / LINK_CHECK_US; i++) {
        if (dpdk.rte_eth_link_get_nowait(port, &status) == 0 &&
            status.link_status == RTE_ETH_LINK_UP)
            return 0;
        sleep_us(LINK_CHECK_US);
    }
    return -ETIMEDOUT;
}

static int continue_handshake(struct device *device)
{
    struct memif_link *link = device->memif;

    if (link->driver < 0)
        return -ENOTCONN;

    int from_driver = relay(device, link->driver, link->peer);
    int from_peer = from_driver == MESSAGE_CONNECTED ? 0 : relay(device, link->peer, link->driver);

    if (from_driver < 0 || from_peer < 0)
        return RTE_MIN(from_driver, from_peer);
    if (from_driver != MESSAGE_CONNECTED && from_peer != MESSAGE_CONNECTED)
        return 0;

    int result = await_driver_link(device->port->id);

    link->connected = result == 0;
    link->has_warned &= !link->connected;
    return result;
}

static void abort_handshake(struct device *device)
{
    if (!device->memif->has_warned)
        log_warning("[port%u] cannot connect to its peer (%s); see that the peer has no other, and "
                    "that neither is out of hugepages or descriptors",
                    device->index, log_cause(ECONNRESET));
    device->memif->has_warned = true;
    memif_disconnect(device);
}

bool memif_link_is_up(struct device *device)
{
    struct memif_link *link = device->memif;

    if (!link->has_begun)
        take_reserve(link);
    link->has_begun = true;

    /* On a live link the only message is its end, which memif_disconnect() passes on. */
    if (link->connected && wait_for_fd(link->peer, POLLIN, 0))
        return false;

    if (link->is_server)
        accept_client(link);
    else
        connect_to_server(link, device->port->id);
    if (link->peer >= 0 && !link->connected && continue_handshake(device) < 0)
        abort_handshake(device);
    return link->connected;
}

unsigned memif_link_fds(const struct device *device, struct pollfd fds[DEVICE_MAX_FDS])
{
    const struct memif_link *link = device->memif;

    /* poll() skips negative descriptors. */
    fds[0] = (struct pollfd){.fd = link->is_server ? link->listener : -1, .events = POLLIN};
    fds[1] = (struct pollfd){.fd = link->peer, .events = POLLIN};
    fds[2] = (struct pollfd){.fd = link->connected ? -1 : link->driver, .events = POLLIN};
    return 3;
}
