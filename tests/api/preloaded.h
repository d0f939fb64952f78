/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * For tests that know nothing of udpdk, and run under `udpdk-run -i eth0`. A Linux peer echoes on
 * 192.0.2.2, port 10001.
 */
#pragma once

#include "tests/check.h"

#include <arpa/inet.h>
#include <poll.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PATIENCE_MS = 20000 };

static inline struct sockaddr_in address_of(const char *host, int port)
{
    return (struct sockaddr_in){AF_INET, htons((uint16_t)port), {inet_addr(host)}, {0}};
}

static inline int open_connected(void)
{
    struct sockaddr_in peer = address_of("192.0.2.2", 10001);
    int fd = socket(AF_INET, SOCK_DGRAM, 0);

    assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO,
                                &(struct timeval){PATIENCE_MS / 1000, 0}, sizeof(struct timeval)),
                     0);
    assert_int_equal(connect(fd, (struct sockaddr *)&peer, sizeof(peer)), 0);
    return fd;
}

/* Returns when the echo waits. True if it does so in udpdk: the preload leaves this call alone. */
static inline bool fetch_echo(int fd)
{
    int in_kernel = -1;

    assert_int_equal(send(fd, "echo", 4, 0), 4);
    assert_int_equal(poll(&(struct pollfd){fd, POLLIN, 0}, 1, PATIENCE_MS), 1);
    assert_int_equal(syscall(SYS_ioctl, fd, FIONREAD, &in_kernel), 0);
    return in_kernel == 0;
}

static inline bool takes_echo(int fd, int flags)
{
    char data[8];

    return recv(fd, data, sizeof(data), flags) == 4;
}

static inline bool echoes_by_udpdk(int fd)
{
    bool is_by_udpdk = fetch_echo(fd);

    assert_true(takes_echo(fd, MSG_DONTWAIT));
    return is_by_udpdk;
}
