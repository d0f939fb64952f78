/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/owner/identity.h"

#include <errno.h>
#include <grp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { GROUP_ENTRY_SIZE = 1 << 20 };

int identity_read_trust(struct trust *trust, const char *group, struct problem *problem)
{
    char *end;
    unsigned long number = strtoul(group, &end, 10);

    *trust = (struct trust){.uid = geteuid(), .has_group = group[0] != '\0'};
    if (!trust->has_group)
        return 0;
    if (!*end && number < UINT32_MAX) {
        trust->gid = (gid_t)number;
        return 0;
    }

    char *room = malloc(GROUP_ENTRY_SIZE);
    struct group *found = NULL;
    struct group entry;

    if (room)
        getgrnam_r(group, &entry, room, GROUP_ENTRY_SIZE, &found);
    trust->gid = found ? entry.gr_gid : 0;
    free(room);
    return found ? 0
                 : PROBLEM(problem, EINVAL, "group",
                           "there is no such group; make it with groupadd, or give its number");
}

static bool is_trusted(const struct trust *trust, uid_t uid, gid_t gid)
{
    return uid == 0 || uid == trust->uid || (trust->has_group && gid == trust->gid);
}

static bool peer_has_group(int socket, gid_t wanted)
{
    socklen_t size = 0;
    bool has_it = false;

    getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);

    gid_t *groups = size > 0 ? malloc(size) : NULL;

    if (groups && getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups, &size) == 0)
        for (size_t i = 0; i < size / sizeof(*groups); i++)
            has_it |= groups[i] == wanted;
    free(groups);
    return has_it;
}

int identity_of_peer(struct party *party, int socket, const struct trust *trust)
{
    struct ucred peer;

    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) < 0 ||
        peer.uid == (uid_t)-1)
        return -EINVAL;
    party->pid = peer.pid;
    party->uid = peer.uid;
    party->is_trusted = is_trusted(trust, peer.uid, peer.gid) ||
                        (trust->has_group && peer_has_group(socket, trust->gid));
    return 0;
}

bool identity_is_of_pair(int socket)
{
    struct sockaddr name;
    socklen_t own_size = sizeof(name);
    socklen_t peer_size = sizeof(name);

    return getsockname(socket, &name, &own_size) == 0 && own_size == sizeof(sa_family_t) &&
           getpeername(socket, &name, &peer_size) == 0 && peer_size == sizeof(sa_family_t);
}

/* In a line such as "Uid:\t0\t0\t0\t0", the second number is the effective id. */
static unsigned effective_id(char *numbers)
{
    strtoul(numbers, &numbers, 10);
    return (unsigned)strtoul(numbers, NULL, 10);
}

static bool lists(const char *numbers, gid_t wanted)
{
    for (char *end;; numbers = end) {
        unsigned long number = strtoul(numbers, &end, 10);

        if (end == numbers || number == wanted)
            return end != numbers;
    }
}

bool identity_of_process(struct party *party, const struct trust *trust)
{
    char path[sizeof("/proc/4294967295/status")];
    uid_t uid = (uid_t)-1;
    gid_t gid = (gid_t)-1;
    bool is_known = false;
    char *line = NULL;
    size_t size = 0;

    snprintf(path, sizeof(path), "/proc/%d/status", party->pid);

    FILE *status = party->pid > 0 ? fopen(path, "re") : NULL;

    while (status && !is_known && getline(&line, &size, status) > 0) {
        if (strncmp(line, "Uid:", 4) == 0)
            uid = effective_id(line + 4);
        if (strncmp(line, "Gid:", 4) == 0)
            gid = effective_id(line + 4);
        is_known = strncmp(line, "Groups:", 7) == 0;
    }
    if (is_known) {
        party->uid = uid;
        party->is_trusted =
            is_trusted(trust, uid, gid) || (trust->has_group && lists(line + 7, trust->gid));
    }
    free(line);
    if (status)
        fclose(status);
    return is_known;
}
