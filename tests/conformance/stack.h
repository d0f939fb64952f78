/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls under test, as a table: udpdk's, or libc's if ON_KERNEL is defined. */
#pragma once

#include <udpdk/udpdk.h>

// clang-format off
#define CALLS(X)                                                                                \
    X(socket) X(bind) X(connect) X(shutdown) X(getsockname) X(getpeername) X(getsockopt)        \
    X(setsockopt) X(send) X(sendto) X(sendmsg) X(sendmmsg) X(write) X(writev) X(recv)           \
    X(recvfrom) X(recvmsg) X(recvmmsg) X(read) X(readv) X(close) X(dup) X(dup2) X(dup3)         \
    X(fcntl) X(ioctl) X(poll) X(ppoll) X(select) X(pselect) X(epoll_create) X(epoll_create1)    \
    X(epoll_ctl) X(epoll_wait) X(epoll_pwait) X(if_nametoindex) X(if_indextoname)
// clang-format on

/* Going through pointers also sheds libc's nonnull attributes, so that a case may pass NULL. */
struct stack {
#define MEMBER(name) __typeof__(udpdk_##name) *(name);
    CALLS(MEMBER)
#undef MEMBER
};

extern const struct stack api, kernel;

int start_stack(void);
void stop_stack(void);
