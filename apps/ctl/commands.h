/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-ctl's commands. Each is false, after complaining, if it has failed. */
#pragma once

#include "apps/common/cli.h"

struct options {
    const char *name; /* NULL: the only instance */
    bool json;
    bool all;
    bool watches;
    double interval_s;
    uint64_t count; /* zero: no end */

    const char *output;
    int port;             /* -1: all */
    uint32_t snap_length; /* zero: whole frames */
    bool with_drops;
    bool only_drops;
    char **words; /* after the command; ends with NULL */

    const char *config;
    bool replaces;
};

/* show.c */
bool show_list(const struct options *options);
bool show_stats(const struct options *options);
bool show_sockets(const struct options *options);
bool show_ports(const struct options *options);
bool show_neighbours(const struct options *options);
bool show_routes(const struct options *options);

bool show_sessions(const struct options *options);
bool show_peers(const struct options *options);
bool watch_rates(const struct options *options);
bool show_metrics(const struct options *options);
bool run_capture(const struct options *options);
bool run_doctor(const struct options *options);

/* policy.c, and policy_show.c */
bool run_rule(const struct options *options);
bool run_slice(const struct options *options);
bool run_intent(const struct options *options);
bool run_overflow(const struct options *options);
bool show_rules(const struct options *options);
bool show_slices(const struct options *options);

/* Joins the words with spaces. The caller frees the result. */
char *join_words(char **words);

/* Has SIGINT and SIGTERM set `interrupted`, and end the system call at hand. */
extern _Atomic bool interrupted;
void catch_interrupts(void);
