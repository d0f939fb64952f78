/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-ran's command line. */
#pragma once

#include "apps/common/ip.h"

enum { MAX_SIZES = 32, MAX_DNN = 63 };

enum format { FORMAT_TABLE, FORMAT_CSV, FORMAT_JSON };

/* The sizes of IP packets, which are used round robin. */
struct sizes {
    uint16_t of[MAX_SIZES];
    unsigned count;
};

struct plan {
    const char *config;
    bool loads;
    bool mirrors;
    enum format format;

    struct sockaddr_in upf;
    in_addr_t n3; /* the UPF's; these two are zero if they are to be found out */
    in_addr_t gnb;
    struct prefix ues;
    struct prefix dn;
    const char *dnn;
    uint64_t mbr_kbps;

    uint32_t sessions;
    double churn; /* rates are a second's */
    double hold;  /* times are in seconds */

    double uplink;
    double downlink;
    double step;
    unsigned heavy_users; /* per cent */
    unsigned heavy_share;
    struct sizes uplink_sizes;
    struct sizes downlink_sizes;
    double duration;
    double interval;
};

/* Ends the program if the command line is wrong. */
struct plan plan_read(int argc, char *argv[]);

/* How many UEs the prefix has room for, and the address of each. */
uint32_t plan_ue_count(const struct plan *plan);
in_addr_t plan_ue_address(const struct plan *plan, uint32_t ue);

in_addr_t plan_dn_address(const struct plan *plan);
