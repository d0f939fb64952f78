/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/owner/occupancy.h"

#include "lib/owner/identity.h"

#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define HOW_TO_JOIN "; to share it, run udpdk-daemon with a [dpdk] group that both users are in"

/* A daemon that was started on demand waits this many ticks for its first client. */
enum { TICK_S = 1, FIRST_CLIENT_TICKS = 5, TAG_TIMER = MAX_PARTIES };

static struct {
    const struct service *service;
    struct trust trust;
    struct parties *parties;
    struct parties own_parties; /* an application's */
    int fds[MAX_PARTIES];       /* a client's connection, which is not ours; a holder's pidfd */
    int events;
    int timer;
    bool is_ticking;
    unsigned ticks;
    bool is_closing;
    bool has_splits;
    const char *group;
    /* The last untrusted client. Having gone, it may still have the memory mapped. */
    bool has_had_guest;
    struct party guest;
} house;

static bool is_on_demand(void)
{
    return house.service && house.service->is_on_demand;
}

/* Nothing announces that a process has changed its user. */
static bool has_several_programs(void)
{
    const struct party *first = NULL;

    for (unsigned i = 0; i < MAX_PARTIES; i++) {
        const struct party_entry *entry = &house.parties->entries[i];

        if (entry->state != PARTY_CLIENT)
            continue;
        if (first && !parties_are_one_program(first, &entry->party))
            return true;
        first = &entry->party;
    }
    return false;
}

static void follow_change(void)
{
    bool awaits_first =
        is_on_demand() && !house.parties->has_had_any && house.ticks < FIRST_CLIENT_TICKS;
    bool ticks = awaits_first || has_several_programs();
    struct timespec period = {.tv_sec = ticks ? TICK_S : 0};

    if (ticks != house.is_ticking)
        timerfd_settime(house.timer, 0, &(struct itimerspec){period, period}, NULL);
    house.is_ticking = ticks;
    if (is_on_demand() && !awaits_first && !house.is_closing &&
        parties_count(house.parties, PARTY_NONE) == MAX_PARTIES) {
        house.is_closing = true;
        house.service->end();
    }
}

static void vacate(unsigned index)
{
    if (house.parties->entries[index].state == PARTY_HOLDER)
        close_fd(&house.fds[index]);
    house.parties->entries[index].state = PARTY_NONE;
    house.fds[index] = -1;
}

/* Makes the entry last until its process ends, or clears it. */
static void hold(unsigned index)
{
    struct party_entry *entry = &house.parties->entries[index];
    struct epoll_event event = {.events = EPOLLIN, .data.u32 = index};

    entry->state = PARTY_HOLDER;
    house.fds[index] = house.service ? (int)syscall(SYS_pidfd_open, entry->party.pid, 0) : -1;
    if (epoll_ctl(house.events, EPOLL_CTL_ADD, house.fds[index], &event) < 0)
        vacate(index);
}

/* A process that comes back takes the entry that has been held for it. */
static int add(const struct party *party, int connection)
{
    int place = -EUSERS;

    for (unsigned i = MAX_PARTIES; i-- > 0;) {
        const struct party_entry *entry = &house.parties->entries[i];

        if (entry->state == PARTY_HOLDER && entry->party.pid == party->pid)
            vacate(i);
        if (entry->state == PARTY_NONE)
            place = (int)i;
    }
    if (place < 0)
        return place;
    house.parties->entries[place] = (struct party_entry){PARTY_CLIENT, *party};
    house.parties->has_had_any = true;
    house.fds[place] = connection;
    if (connection < 0)
        hold((unsigned)place);
    follow_change();
    return 0;
}

static struct party *client_on(int connection, unsigned *index)
{
    for (*index = 0; *index < MAX_PARTIES; ++*index)
        if (house.parties->entries[*index].state == PARTY_CLIENT && house.fds[*index] == connection)
            return &house.parties->entries[*index].party;
    return NULL;
}

static void note_guest(const struct party *party)
{
    if (party->is_trusted)
        return;
    house.has_had_guest = true;
    house.guest = *party;
}

/* Of two that may no longer share, the one that has changed goes. */
static int change_user(struct party *party, const struct party *changed)
{
    if (changed->uid == party->uid && changed->is_trusted == party->is_trusted)
        return 0;

    const struct party *other = parties_find_conflict(house.parties, changed);

    if (other) {
        log_notice("process %d has become user %u, and must leave, since process %d of user %u has "
                   "joined too" HOW_TO_JOIN,
                   party->pid, changed->uid, other->pid, other->uid);
        party->is_split = house.has_splits = true;
        return -EACCES;
    }
    *party = *changed;
    note_guest(party);
    return 0;
}

static void look_for_changed_users(void)
{
    for (unsigned i = MAX_PARTIES; i-- > 0;) {
        struct party *party = &house.parties->entries[i].party;
        struct party now = *party;

        if (house.parties->entries[i].state == PARTY_CLIENT &&
            identity_of_process(&now, &house.trust) && change_user(party, &now) < 0)
            shutdown(house.fds[i],
                     SHUT_WR); /* it closes the connection once it has left the memory */
    }
}

int occupancy_open(const struct config *config, const struct service *service,
                   struct problem *problem)
{
    struct epoll_event event = {.events = EPOLLIN, .data.u32 = TAG_TIMER};

    memset(&house, 0, sizeof(house));
    memset(house.fds, -1, sizeof(house.fds));
    house.service = service;
    house.group = config->group;
    house.parties = &house.own_parties;
    house.events = epoll_create1(EPOLL_CLOEXEC);
    house.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (epoll_ctl(house.events, EPOLL_CTL_ADD, house.timer, &event) < 0)
        return PROBLEM(problem, EMFILE, NULL, "too few descriptors are free; raise ulimit -n");
    return identity_read_trust(&house.trust, config->group, problem);
}

void occupancy_close(void)
{
    for (unsigned i = 0; i < MAX_PARTIES; i++)
        if (house.parties->entries[i].state == PARTY_HOLDER)
            close_fd(&house.fds[i]);
    close_fd(&house.timer);
    close_fd(&house.events);
}

void occupancy_begin(void)
{
    if (house.service)
        house.parties = house.service->parties;
    for (unsigned i = 0; i < MAX_PARTIES; i++)
        if (house.parties->entries[i].state != PARTY_NONE)
            hold(i);
    follow_change();
}

int occupancy_event_fd(void)
{
    return house.events;
}

void occupancy_update(void)
{
    struct epoll_event event;
    uint64_t expirations;

    while (epoll_wait(house.events, &event, 1, 0) == 1) {
        if (event.data.u32 != TAG_TIMER) {
            vacate(event.data.u32);
        } else if (read(house.timer, &expirations, sizeof(expirations)) > 0) {
            house.ticks++;
            look_for_changed_users();
        }
        follow_change();
    }
}

bool occupancy_is_closing(void)
{
    return house.is_closing;
}

/* Has the daemon start afresh, if one who has gone might still read this party's packets. */
static int shake_off_guest(const struct party *party)
{
    if (!house.service || !house.has_had_guest || parties_may_share(&house.guest, party) ||
        parties_count(house.parties, PARTY_CLIENT) > 0)
        return 0;
    log_notice("user %u may still have the packet memory, so user %u gets a new instance",
               house.guest.uid, party->uid);
    house.is_closing = true;
    house.service->restart();
    return -EAGAIN;
}

/* Whether it may join at all, and with those who have. */
static int judge(struct party *party, int connection, bool is_by_name, bool has_pass,
                 struct problem *problem)
{
    if (identity_of_peer(party, connection, &house.trust) < 0 ||
        !(has_pass || parties_allow(house.parties, party)))
        return house.trust.has_group ? PROBLEM(problem, EACCES, NULL,
                                               "user %u may not join it; add the user to group %s",
                                               party->uid, house.group)
                                     : PROBLEM(problem, EACCES, NULL,
                                               "user %u may not join it" HOW_TO_JOIN, party->uid);
    /* With several programs the timer has done it, and a crowd must not slow each newcomer. */
    if (!house.is_ticking)
        look_for_changed_users();

    const struct party *other = parties_find_conflict(house.parties, party);

    /* Root that names the instance has chosen its company. */
    if (other && !(is_by_name && party->uid == 0))
        return PROBLEM(problem, EACCES, NULL, "process %d of user %u has joined it" HOW_TO_JOIN,
                       other->pid, other->uid);
    return 0;
}

int occupancy_enter(int connection, const struct hello *hello, bool is_by_name, bool has_pass,
                    struct problem *problem)
{
    struct party party = {.run = hello->run, .outlasts = hello->outlasts};
    int result = judge(&party, connection, is_by_name, has_pass, problem);

    for (unsigned i = 0; result < 0 && hello->shares_sockets && i < MAX_PARTIES; i++)
        if (parties_are_one_program(&house.parties->entries[i].party, &party))
            house.parties->entries[i].party.is_split = house.has_splits = true;
    if (result < 0 || hello->purpose == PURPOSE_ASK)
        return result;
    if (shake_off_guest(&party) < 0)
        return -EAGAIN;
    if (add(&party, hello->purpose == PURPOSE_JOIN ? connection : -1) < 0)
        return PROBLEM(problem, EUSERS, NULL, "it has as many members as it can have; stop one");
    note_guest(&party);
    return 0;
}

int occupancy_inherit(int parent, int child)
{
    const struct party *known = client_on(parent, &(unsigned){0});
    struct party party =
        known ? *known
              : (struct party){.uid = geteuid(), .is_trusted = true, .run = rendezvous_run_id()};

    party.pid = 0;
    return add(&party, child);
}

int occupancy_review(int connection, int proof, pid_t *pid)
{
    struct party *party = client_on(connection, &(unsigned){0});
    struct party changed = party ? *party : (struct party){0};

    if (!party || !identity_is_of_pair(proof) ||
        identity_of_peer(&changed, proof, &house.trust) < 0 ||
        (party->pid && changed.pid != party->pid))
        return -EINVAL;
    *pid = party->pid = changed.pid;
    return change_user(party, &changed);
}

int occupancy_take_split(void)
{
    for (unsigned i = 0; house.has_splits && i < MAX_PARTIES; i++) {
        struct party_entry *entry = &house.parties->entries[i];

        if (entry->state == PARTY_CLIENT && entry->party.is_split) {
            entry->party.is_split = false;
            return house.fds[i];
        }
    }
    house.has_splits = false;
    return -1;
}

void occupancy_depart(int connection)
{
    unsigned index;
    struct party *party = client_on(connection, &index);

    if (!party)
        return;
    if (party->outlasts)
        hold(index);
    else
        vacate(index);
    follow_change();
}
