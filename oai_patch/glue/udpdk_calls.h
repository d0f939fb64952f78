/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Forced into OAI's gtp_itf.cpp, ahead of its first line, to give its socket calls to udpdk. udpdk
 * passes on a descriptor that is not its own.
 */
#pragma once

/* Whatever declares these names must be read before they are redefined. */
#include <sys/socket.h>
#include <unistd.h>
#ifdef __cplusplus
#include <fstream>
#include <functional>
#endif

#include "udpdk_oai.h"

#define bind(...) udpdk_oai_bind(__VA_ARGS__)
#define getaddrinfo(...) udpdk_oai_getaddrinfo(__VA_ARGS__)
#define recvfrom(...) udpdk_oai_recvfrom(__VA_ARGS__)
#define recvmmsg(...) udpdk_oai_recvmmsg(__VA_ARGS__)
#define recvmsg(...) udpdk_oai_recvmsg(__VA_ARGS__)
#define socket(...) udpdk_oai_socket(__VA_ARGS__)

#define close(...) udpdk_close(__VA_ARGS__)
#define connect(...) udpdk_connect(__VA_ARGS__)
#define getsockname(...) udpdk_getsockname(__VA_ARGS__)
#define getsockopt(...) udpdk_getsockopt(__VA_ARGS__)
#define sendmmsg(...) udpdk_sendmmsg(__VA_ARGS__)
#define sendmsg(...) udpdk_sendmsg(__VA_ARGS__)
#define sendto(...) udpdk_sendto(__VA_ARGS__)
#define setsockopt(...) udpdk_setsockopt(__VA_ARGS__)
#define shutdown(...) udpdk_shutdown(__VA_ARGS__)

/* OAI's own header then declares it; see udpdk_itti.c. */
#define itti_subscribe_event_fd udpdk_oai_subscribe
