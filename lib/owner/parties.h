/* SPDX-License-Identifier: BSD-3-Clause */
/* Who uses an instance, and the rule of who may share its memory. See docs/daemon.md. */
#pragma once

#include "lib/client/run_id.h"
#include "poller/base/limits.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct party {
    pid_t pid; /* zero if it is in another PID namespace */
    uid_t uid;
    bool is_trusted; /* root, the instance's user, or in its group */
    bool outlasts;   /* it keeps the daemon until its process ends, with or without a connection */
    bool is_split;   /* see occupancy_take_split() */
    struct run_id run;
};

enum party_state { PARTY_NONE, PARTY_CLIENT, PARTY_HOLDER };
enum { MAX_PARTIES = 2 * MAX_CLIENTS };

/* A client has the memory. A holder is a process that is between two connections, as in exec(). */
struct parties {
    bool has_had_any;
    struct party_entry {
        enum party_state state;
        struct party party;
    } entries[MAX_PARTIES];
};

bool parties_are_one_program(const struct party *one, const struct party *other);

/* Whether the two may read each other's packets. */
bool parties_may_share(const struct party *one, const struct party *other);

/* Whether it is trusted, or belongs to a program that was when it came. */
bool parties_allow(const struct parties *parties, const struct party *party);

/* A client with which it may not share, or NULL. */
const struct party *parties_find_conflict(const struct parties *parties, const struct party *party);

unsigned parties_count(const struct parties *parties, enum party_state state);
