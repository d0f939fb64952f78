/* SPDX-License-Identifier: BSD-3-Clause */
/* Which user a process is, in the kernel's word. */
#pragma once

#include "lib/owner/parties.h"
#include "poller/base/log.h"

/* Those whom an instance trusts, beside root. */
struct trust {
    uid_t uid;
    bool has_group;
    gid_t gid;
};

/* This process's user, and a group by name or number, unless that is empty. */
int identity_read_trust(struct trust *trust, const char *group, struct problem *problem);

/* Sets `pid`, `uid` and `is_trusted` from a Unix socket's peer, as it was when it connected. */
int identity_of_peer(struct party *party, int socket, const struct trust *trust);

/* Whether socketpair() has made it. Anybody can connect a socket to one of root's. */
bool identity_is_of_pair(int socket);

/* Sets `uid` and `is_trusted` from /proc. False if that does not show the process. */
bool identity_of_process(struct party *party, const struct trust *trust);
