/* SPDX-License-Identifier: BSD-3-Clause */
/* The socket calls of OAI's that need more than udpdk's own. Each has its namesake's signature. */
#pragma once

#include <netdb.h>
#include <udpdk/udpdk.h>

#ifdef __cplusplus
extern "C" {
#endif

int udpdk_oai_getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
                          struct addrinfo **found);
int udpdk_oai_socket(int domain, int type, int protocol);
int udpdk_oai_bind(int fd, const struct sockaddr *address, socklen_t size);

/* These wait out a restart of udpdk, since any error ends OAI's receiver for good. */
ssize_t udpdk_oai_recvfrom(int fd, void *data, size_t room, int flags, struct sockaddr *address,
                           socklen_t *size);
ssize_t udpdk_oai_recvmsg(int fd, struct msghdr *message, int flags);
int udpdk_oai_recvmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags,
                       struct timespec *timeout);

#ifdef __cplusplus
}
#endif
