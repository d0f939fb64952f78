/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What udpdk-monitor and the library tell each other, over a stream socket that is the monitor's
 * descriptor 3. It ends when that closes.
 */
#pragma once

#include "poller/base/limits.h"
#include "poller/bpf/host_table.h"

#include <stdint.h>

enum {
    MONITOR_FD = 3,
    REPORT_LOOPBACK = MAX_PORTS, /* the place of the table for datagrams within the host */
    ORDER_FLOWS = 256,
    REPORT_REASONS = 64,
    REASON_SIZE = 200,
};

struct monitor_request {
    uint32_t indexes[MAX_PORTS]; /* of the interfaces to survey, or zero */
    uint32_t has_loopback;
    uint32_t own_ports; /* a bit for each that may have raw sockets */
};

/* All that the monitor takes from the library, which may have less privilege. */
struct monitor_order {
    struct monitor_request request;
    uint64_t count; /* so many follow: udpdk has sent on them, and conntrack should know */
    struct host_flow flows[ORDER_FLOWS];
};

struct monitor_report {
    struct monitor_request request;
    struct host_table tables[REPORT_LOOPBACK + 1];
    struct host_table raw_tables[MAX_PORTS]; /* for any protocol */
    /* Each completes "... goes through the kernel: ". */
    char reasons[REPORT_REASONS][REASON_SIZE];
    uint8_t translated[HOST_FLOW_SLOTS]; /* flows that conntrack applies NAT to */
};

enum monitor_news {
    MONITOR_REPORT,     /* which follows */
    MONITOR_BUSY,       /* the last one is out of date, and the next will take a while */
    MONITOR_TRANSLATED, /* one more flow is */
};

struct monitor_message {
    uint32_t news;
    struct host_flow flow; /* for the last */
};
