/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of socket options. docs/sockets.md lists them for users. */
#pragma once

#include "lib/socket/control.h"

/* A call of udpdk_getsockopt() or udpdk_setsockopt(), which holds the socket's lock. */
struct option_call {
    struct socket *socket;
    int fd;
    int level;
    int name;
    const struct socket_option *option; /* NULL if udpdk lacks it */
    const void *data;                   /* these two are setsockopt()'s, unchecked */
    socklen_t size;
};

/* It has at most one getter and one setter. All of them return a negative errno on failure. */
struct socket_option {
    int level;
    int name;

    /* For a number. get() returns it. store() runs under engine_lock(), and set() does not. */
    int (*get)(const struct option_call *at);
    int (*set)(const struct option_call *at, int value);
    int (*store)(const struct option_call *at, int value);

    /* For anything else. These do their own checking and copying. */
    int (*get_bytes)(const struct option_call *at, void *data, socklen_t *room);
    int (*set_bytes)(const struct option_call *at);

    uint32_t flag; /* its enum socket_flag, or */
    size_t offset; /* its place in struct sock */
    int least;     /* the values that may be set, unless both are zero */
    int most;
    int fallback;      /* what -1 stands for, if `least` is that */
    int mcast_name;    /* of a membership option: the MCAST_ option that does the same */
    bool may_be_empty; /* a value that is too short counts as zero */
    bool names_an_interface;
    bool is_local; /* it is kept in this process, so the instance gets no command */
};

/* NULL if there is none. */
const struct socket_option *option_find(int level, int name);

/* The two calls, short of the kernel socket. */
int option_get(const struct option_call *at, void *data, socklen_t *room);
int option_set(const struct option_call *at);

/* The instance's part of option_set(): reads the value and runs the setter. */
int option_apply(const struct option_call *at);

/* Copies as much of a value as there is room for. */
int option_export(const void *value, socklen_t size, void *data, socklen_t *room);

/* 0, -EINVAL if it is shorter than `size`, or -EFAULT. */
int option_import(void *value, socklen_t size, const void *data, socklen_t given);

/* Adds udpdk's part to the figures of SO_MEMINFO. */
void socket_add_meminfo(const struct socket *socket, uint32_t *figures);

/* multicast.c */
int multicast_set_membership(const struct option_call *at);
int multicast_set_ipv4_interface(const struct option_call *at);
int multicast_get_ipv4_interface(const struct option_call *at, void *data, socklen_t *room);
int multicast_set_ipv6_interface(const struct option_call *at, int value);
