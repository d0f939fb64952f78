/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Forced into OAI's gtp_itf.cpp, ahead of its first line, to give its socket calls to udpdk.
 *
 * A socket starts as the kernel's, and bind() moves it to udpdk if the address is udpdk's. The
 * other calls need no glue, since udpdk passes on a descriptor that is not its own.
 */
#pragma once

/* Whatever declares these names must be read before they are redefined. */
#include <sys/socket.h>
#include <unistd.h>
#ifdef __cplusplus
#include <fstream>
#include <functional>
#endif

#include <udpdk/udpdk.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `pollable`: the caller will wait for the socket in an epoll set of the kernel's. */
int udpdk_oai_bind(int fd, const struct sockaddr *address, socklen_t size, int pollable);

#ifdef __cplusplus
}
#endif

#ifdef UDPDK_OAI_POLLABLE /* 0 or 1, and defined for gtp_itf.cpp alone */
#define bind(...) udpdk_oai_bind(__VA_ARGS__, UDPDK_OAI_POLLABLE)
#define close(...) udpdk_close(__VA_ARGS__)
#define connect(...) udpdk_connect(__VA_ARGS__)
#define getsockname(...) udpdk_getsockname(__VA_ARGS__)
#define getsockopt(...) udpdk_getsockopt(__VA_ARGS__)
#define recvfrom(...) udpdk_recvfrom(__VA_ARGS__)
#define recvmmsg(...) udpdk_recvmmsg(__VA_ARGS__)
#define recvmsg(...) udpdk_recvmsg(__VA_ARGS__)
#define sendmmsg(...) udpdk_sendmmsg(__VA_ARGS__)
#define sendmsg(...) udpdk_sendmsg(__VA_ARGS__)
#define sendto(...) udpdk_sendto(__VA_ARGS__)
#define setsockopt(...) udpdk_setsockopt(__VA_ARGS__)
#define shutdown(...) udpdk_shutdown(__VA_ARGS__)
#endif
