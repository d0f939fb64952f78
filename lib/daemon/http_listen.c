/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/daemon/http_listen.h"

#include "lib/socket/address.h"
#include "poller/base/unix_socket.h"

enum { BACKLOG = 128 };

int http_listen(const struct http_address *at, struct problem *problem)
{
    union socket_address address;
    bool is_ipv6 = !ip_is_v4(&at->address);
    socklen_t size = address_make(&address, is_ipv6, &at->address, htons((uint16_t)at->port), 0);
    int fd = socket(is_ipv6 ? AF_INET6 : AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd >= 0) {
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
        if (is_ipv6)
            setsockopt(fd, SOL_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
        if (bind(fd, (struct sockaddr *)&address, size) == 0 && listen(fd, BACKLOG) == 0)
            return fd;
    }

    int error = errno;

    close_fd(&fd);
    return PROBLEM(problem, error, "http", "cannot listen there (%s); %s", strerror(error),
                   error == EACCES       ? "choose a port from 1024 up"
                   : error == EADDRINUSE ? "choose another port"
                                         : "choose an address that the kernel has");
}
