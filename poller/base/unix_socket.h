/* SPDX-License-Identifier: BSD-3-Clause */
/* Unix sockets. All are non-blocking and close-on-exec. Errors are negative errno values. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

struct unix_address {
    struct sockaddr_un name;
    socklen_t size;
};

int unix_address_set(struct unix_address *address, const char *path, bool abstract);

int unix_listen(const struct unix_address *address, int type);
int unix_connect(const struct unix_address *address, int type);
int unix_accept(int listener);

/* One message, with a descriptor unless `fd` is -1. */
int unix_send(int socket, const void *data, size_t size, int fd);
ssize_t unix_receive(int socket, void *data, size_t size, int *fd);

/* The same with several. The second stores `*count` at most, and sets it to how many have come. */
enum { UNIX_MAX_FDS = 128 };
int unix_send_fds(int socket, const void *data, size_t size, const int *fds, unsigned count);
ssize_t unix_receive_fds(int socket, void *data, size_t size, int *fds, unsigned *count);

/* The next two are not cancellation points. */

/* Closes `*fd` unless it is negative, and leaves it -1. */
void close_fd(int *fd);

/* Whether `fd` becomes ready for `events`, or is hung up, within the time. */
bool wait_for_fd(int fd, short events, int timeout_ms);
