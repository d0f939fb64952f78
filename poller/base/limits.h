/* SPDX-License-Identifier: BSD-3-Clause */
/* Sizes and times that more than one file depends on. The docs explain them. */
#pragma once

enum {
    MAX_PORTS = 4,
    MAX_PORT_SECTIONS = 8, /* a port has one for each of its VLANs */
    MAX_OVERLAYS = 8,
    MAX_INTERFACES = MAX_PORT_SECTIONS + MAX_OVERLAYS,
    MAX_FAMILY_ADDRESSES = 4, /* these two are for each interface */
    MAX_STATIC_ROUTES = 16,
    MAX_ENGINES = 16, /* one for each queue */
    MAX_SOCKETS = 4096,
    MAX_EPOLL_SETS = 1024,          /* in each process */
    MAX_CLIENTS_POLLED_SETS = 4096, /* epoll sets of all clients that have a readiness descriptor */
    MAX_CLIENTS = 1024,

    MIN_MTU = 576,
    DEFAULT_MTU = 1500,
    MAX_MTU = 9216,

    BURST = 32,

    /* The longest that a queued datagram waits for the poller to send it. */
    SEND_DEADLINE_US = 200,
    /* How often neighbours, fragments and links are looked after. */
    TIMER_PERIOD_MS = 100,
};
