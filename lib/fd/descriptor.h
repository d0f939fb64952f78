/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The table from descriptors to what they stand for: a socket or an epoll set.
 *
 * Locks are taken in this order: the table, a set's or a socket's, a socket end's, the engine's.
 * A call in progress never takes the table's, since its holder may be waiting for that call.
 */
#pragma once

#include "poller/base/atomic.h"

#include <stdbool.h>
#include <sys/types.h>

enum object_kind { OBJECT_NONE, OBJECT_SOCKET, OBJECT_SET };

/* The first member of both. Their memory is static, so a call that races with a close may read. */
struct object {
    _Atomic enum object_kind kind;
    _Atomic bool is_orphan;  /* closed under a blocked call; the last such call destroys it */
    bool is_down;            /* calls fail with ENETDOWN; it changes only in a pause */
    _Atomic uint64_t serial; /* never the same for two, and zero once closed */

    /* Under the table's lock. */
    unsigned descriptors;
    void (*destroy)(struct object *object);
    /* Before `fd` ceases to name an object that lives on, which may be using it. May be NULL. */
    void (*vacate)(struct object *object, int fd);
    /* An epoll set's UDPDK_POLLABLE: changes it unless `on` is NULL, and returns it. */
    int (*pollable)(struct object *object, const int *on);
};

typedef _Atomic(struct object *) table_entry;

/* May be NULL if `fd` is not ours. While a close is under way, it names an OBJECT_NONE. */
table_entry *descriptor_entry(int fd);

/* NULL for any descriptor but ours. It waits for a close that is under way. */
struct object *descriptor_find(int fd);

enum object_kind descriptor_kind(int fd);

/*
 * The library's own descriptors are hidden: they have high numbers, and the application cannot
 * close them. The first makes a hidden copy. The second also closes `fd`, which may be a failed
 * call's -1.
 */
int descriptor_hide(int fd);
int descriptor_move_to_hiding(int fd);
bool descriptor_is_hidden(int fd);
void descriptor_close_hidden(int *fd);
int descriptor_next_hidden(int fd); /* the lowest that is at least `fd`, or -1 */

/* Zero unless `fd` is a socket of the kernel's. */
ino_t descriptor_inode(int fd);

/* In the child of a fork that cannot be a client: its sockets fail from now on. */
void descriptors_disown(void);
bool descriptors_are_disowned(void);

/* The holder cannot be cancelled. For the application's calls, see call_lock_table(). */
void table_lock(void);
void table_unlock(void);
bool table_is_mine(void);

/* Destroys an orphan unless a call still uses it. Takes the table's lock. */
void object_reap(struct object *object);

/* ---- With the table's lock held. ---- */

void object_open(struct object *object, enum object_kind kind, void (*destroy)(struct object *));

/* Returns when each call that was running on the object has ended or gone to sleep. */
void object_await_calls(const struct object *object);

/* Enters a descriptor that the kernel has just made. Returns it, or a negative errno. */
int descriptor_add(int fd, struct object *object);

/* Takes it out of the table, if it is there. The descriptor itself is left alone. */
void descriptor_remove(int fd);

/* The same for all of an object's. */
void descriptors_remove(const struct object *object);

/* close() and dup3(), with the table and the kernel changing as one. */
int descriptor_close(int fd);
int descriptor_copy_onto(int from, int fd, int flags);

/* The lowest of ours that is at least `fd`, or -1. */
int descriptor_next(int fd);
