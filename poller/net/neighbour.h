/* SPDX-License-Identifier: BSD-3-Clause */
/* The neighbour cache: next hops' MAC addresses, their ageing, and the frames that wait for one. */
#pragma once

#include "poller/shm/engine.h"

void neighbour_table_init(struct neighbour_table *table);

/* After a death. Held frames are kept, and every neighbour that has any is asked again. */
void neighbour_table_repair(struct neighbour_table *table);

/* The entry to send through, which may be unresolved. Asks as needed. NULL: table full. */
struct neighbour *neighbour_use(struct engine *engine, uint8_t interface,
                                const struct ip_address *address);

/* For our own ICMP: a flood from forged sources must leave the sockets room to wait. */
bool neighbour_admits_reply(struct engine *engine, uint8_t interface,
                            const struct ip_address *address);

/* Of an unresolved one: it has only just been asked for the first time. */
bool neighbour_may_answer(const struct engine *engine, const struct neighbour *neighbour);

/*
 * Zero if an unresolved neighbour can hold one more datagram. -EAGAIN if that should wait in its
 * socket, and -ENOBUFS if it should be dropped.
 */
int neighbour_check_room(const struct engine *engine, const struct neighbour *neighbour);

void neighbour_hold(struct engine *engine, struct neighbour *neighbour, struct rte_mbuf *frame);

enum learning {
    LEARN_CONFIRM, /* a known neighbour, unless that has another MAC address */
    LEARN_UPDATE,  /* a known neighbour */
    LEARN_ADD,
};

/* Records an answer in every engine, and sends what waited for it. False if this one has not. */
bool neighbour_learn(struct engine *engine, uint8_t interface, const struct ip_address *address,
                     const struct mac_address *mac, enum learning how);

/* The same for this engine alone. */
struct neighbour_news {
    struct neighbour_key key;
    struct mac_address mac;
    enum learning how;
};

bool neighbour_take_news(struct engine *engine, const struct neighbour_news *news);

/* Consumes a frame that has waited in vain, and tells its socket. For the first engine. */
void neighbour_report_silence(struct engine *engine, struct rte_mbuf *frame);

void neighbour_run_timers(struct engine *engine);

/* Somebody else may be at the other end now: asks again for all who were known or wanted. */
void neighbour_link_came_up(struct engine *engine, uint8_t interface);
