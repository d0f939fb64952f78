/* SPDX-License-Identifier: BSD-3-Clause */
/* One row of the table of socket options. docs/sockets.md lists them for users. */
#pragma once

#include "lib/socket/socket.h"

struct socket_option;

/* A call of udpdk_getsockopt() or udpdk_setsockopt(). */
struct option_call {
    struct call call;
    int fd;
    const struct socket_option *option;
};

/* All of these return a negative errno on failure. A getter otherwise returns the value. */
typedef int number_getter(struct option_call *at);
typedef int number_setter(struct option_call *at, int value);
/* These do their own checking and copying. */
typedef int bytes_getter(struct option_call *at, void *data, socklen_t *size);
typedef int bytes_setter(struct option_call *at, const void *data, socklen_t size);

struct socket_option {
    int level;
    int name;
    /* An option has at most one getter and one setter. */
    number_getter *get;
    number_setter *set;
    bytes_getter *get_bytes;
    bytes_setter *set_bytes;

    uint32_t flag; /* for the flag functions: its enum socket_flag */
    size_t offset; /* for the setting functions: its place in struct socket_settings */
    int least;     /* the values that may be set, unless both are zero */
    int most;
    int fallback;      /* what -1 stands for, if `least` is that */
    bool may_be_empty; /* a value that is too short counts as zero */
    bool names_an_interface;
    bool is_own;    /* a client runs the setter itself */
    bool asks_both; /* the getter asks the socket's kernel socket itself */
};

/* NULL if there is none. */
const struct socket_option *option_find(int level, int name);

/* udpdk_setsockopt(), short of the socket's kernel socket. The second has a client's owner do it.
 */
int option_set(struct option_call *at, int level, const void *data, socklen_t size);
int option_forward(struct option_call *at, const void *data, socklen_t size);

/* multicast.c */
bytes_setter multicast_set_membership;
bytes_setter multicast_set_ipv4_interface;
bytes_getter multicast_get_ipv4_interface;
number_setter multicast_set_ipv6_interface;

/* Copies as much of a value as there is room for. */
int option_export(const void *value, socklen_t size, void *data, socklen_t *room);

/* 0, -EINVAL if it is shorter than `size`, or -EFAULT. */
int option_import(void *value, socklen_t size, const void *data, socklen_t given);
