/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The messages between udpdk-monitor and the library, on a stream socket that is the monitor's
 * descriptor 3. The monitor exits when the socket closes.
 */
#pragma once

#include "poller/base/limits.h"
#include "poller/bpf/host_table.h"
#include "wire/address.h"

#include <stdint.h>

enum {
    MONITOR_FD = 3,
    REPORT_LOOPBACK = MAX_PORTS, /* the index of the table for datagrams within the host */
    COMMAND_FLOWS = 256,
    REPORT_REASONS = 64,
    REASON_SIZE = 200,
};

struct monitor_request {
    uint32_t indexes[MAX_PORTS]; /* of the interfaces to survey, or zero */
    uint32_t has_loopback;
    uint32_t is_for_peers; /* what cannot be read is left to their proof; see lib/peer/policy.c */
    uint32_t unused;
    uint32_t own_ports; /* a bit for each that may have raw sockets */
};

/* All that the monitor takes from the library, which may have less privilege. */
struct monitor_command {
    struct monitor_request request;
    struct monitor_neighbour {
        struct ip_address address;
        int64_t index; /* of its interface; zero: none */
    } neighbour;       /* that udpdk sends to, for the kernel to confirm */
    struct monitor_client {
        uint32_t number; /* zero: none */
        int32_t pid;     /* zero: it has gone */
    } client;
    uint64_t count; /* of the flows that follow, which udpdk has sent on, for conntrack */
    struct host_flow flows[COMMAND_FLOWS];
};

struct monitor_report {
    struct monitor_request request;
    struct host_table tables[REPORT_LOOPBACK + 1];
    struct host_table raw_tables[MAX_PORTS]; /* for any protocol */
    /* Each completes "... goes through the kernel: ". */
    char reasons[REPORT_REASONS][REASON_SIZE];
    uint8_t translated[HOST_FLOW_SLOTS]; /* flows that conntrack applies NAT to */
};

enum monitor_message_type {
    MONITOR_REPORT,     /* a struct monitor_report follows */
    MONITOR_BUSY,       /* the last report is out of date, and the next will take a while */
    MONITOR_FOLLOWING,  /* the last report holds for one more client */
    MONITOR_TRANSLATED, /* conntrack applies NAT to one more flow */
};

struct monitor_message {
    uint32_t type;
    struct host_flow flow; /* for MONITOR_TRANSLATED */
};
