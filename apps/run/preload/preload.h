/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * libudpdk-preload.so interposes libc's calls, and passes those on udpdk's descriptors to the
 * library. The library's own calls to libc come through here too.
 */
#pragma once

#include "apps/run/preload/settings.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <udpdk/observe.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define FAST_TLS _Thread_local __attribute__((tls_model("initial-exec")))
#define unlikely(condition) __builtin_expect(!!(condition), 0)

enum { MS_PER_S = 1000, NS_PER_MS = 1000000, NS_PER_S = MS_PER_S * NS_PER_MS };

// clang-format off
/* The calls that both libc and udpdk have. */
#define COMMON_CALLS(X)                                                                         \
    X(bind) X(connect) X(shutdown) X(getsockname) X(getpeername) X(getsockopt) X(setsockopt)    \
    X(send) X(sendto) X(sendmsg) X(sendmmsg) X(write) X(writev) X(recv) X(recvfrom) X(recvmsg)  \
    X(recvmmsg) X(read) X(readv) X(close) X(dup) X(dup2) X(dup3) X(fcntl) X(ioctl) X(poll)      \
    X(ppoll) X(select) X(pselect) X(epoll_create1) X(epoll_ctl) X(epoll_wait) X(epoll_pwait)
#define LIBC_CALLS(X) X(socket) X(syscall) X(fdopen) X(close_range) X(closefrom) X(epoll_pwait2) \
    X(execve) X(execvpe) X(execveat) X(fexecve) X(posix_spawn) X(posix_spawnp)                  \
    X(posix_spawn_file_actions_adddup2) X(system) X(popen) X(splice) X(sendfile) X(preadv2)     \
    X(pwritev2) X(setuid) X(seteuid) X(setreuid) X(setresuid) X(_Fork) X(clone)
#define UDPDK_CALLS(X) X(init_file) X(user_changed) X(log_to) X(adopt) X(release_for) X(owner)  \
    X(next_descriptor) X(kernel_datagrams) X(peer_datagrams)
// clang-format on

#define AS_IN_LIBC(name) __typeof__(name) *(name);
#define AS_IN_UDPDK(name) __typeof__(udpdk_##name) *(name);

extern struct libc {
    COMMON_CALLS(AS_IN_UDPDK)
    LIBC_CALLS(AS_IN_LIBC)
} libc;

extern struct library {
    COMMON_CALLS(AS_IN_UDPDK)
    UDPDK_CALLS(AS_IN_UDPDK)
} library;

/* ---- library.c ---- */

/* Another library's constructor may call before ours has run. */
void libc_find(void);
#define LIBC(name) ((void)(unlikely(!libc.name) && (libc_find(), 1)), libc.name)

/* Above every descriptor that has been one of udpdk's sockets or sets. */
extern _Atomic int descriptors_end;

/* Records a descriptor that the library has just made or adopted, and returns it. Ignores -1. */
int track_descriptor(int fd);

static inline int owner_of(int fd)
{
    return fd < atomic_load_explicit(&descriptors_end, memory_order_acquire) && fd >= 0
               ? library.owner(fd)
               : UDPDK_FD_KERNEL;
}

static inline bool is_udpdks_socket(int fd)
{
    return owner_of(fd) == UDPDK_FD_SOCKET;
}

/* Whether `fd` is a udpdk socket or epoll set. */
static inline bool is_udpdks(int fd)
{
    int owner = owner_of(fd);

    return owner == UDPDK_FD_SOCKET || owner == UDPDK_FD_SET;
}

/* Set while the library may make sockets or epoll sets of its own for this thread. */
extern FAST_TLS bool in_library;

/* Whether this process has joined an instance. */
extern _Atomic bool has_joined;

/* Whether the caller's new sockets and epoll sets may be udpdk's. Joins, if that is still to do. */
bool library_is_usable(void);

/* Puts a new UDP socket on udpdk, if possible. */
void library_adopt(int fd);

/* A child of vfork() has descriptors of its own, but the library's tables are its parent's. */
bool is_vfork_child(void);

/* ---- messages.c ---- */

void messages_open(void);

/* Whether descriptor 2 is the file that the program began with. libudpdk asks too. */
EXPORTED bool udpdk_preload_has_stderr(void);

/* Prints to standard error, if that is still the program's first one. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* ---- handover.c: sockets that reach a reader whom udpdk cannot serve ---- */

#define REASON_SPLICE "it is given to splice"

/* Whether the kernel says that `fd` is a UDP socket. */
bool is_udp(int fd);

/* Releases `fd` to the kernel, if it is udpdk's socket. Keeps errno. */
void hand_over(int fd, const char *reason);

/* Those that the next program would inherit. */
void hand_over_inherited(void);

/* Before a fork that runs no handlers, unless `flags` has CLONE_VM. */
void hand_over_for_clone(unsigned long flags);

/* Those that the message passes with SCM_RIGHTS. */
void hand_over_passed(const struct msghdr *message);

/* ---- io_uring.c ---- */

#define REASON_IO_URING "the program uses io_uring"

/* Once it is set, each new socket is handed over. */
extern _Atomic bool uses_io_uring;

/* Call it before a ring is made, for the code at `caller`. False if that must do without one. */
bool io_uring_admit(const void *caller);

/* ---- counts.c: for udpdk-run --stats ---- */

extern struct counts *counts;

void counts_open(void);

/* The state before a counted call. */
struct tally {
    int fd;
    bool was_udpdks;
    unsigned long by_kernel;
    unsigned long by_peers;
};

/* What a call has moved: `count` messages from `vector`, or else one of `length` bytes. */
struct moved {
    long count;
    size_t length;
    const struct msghdr *header; /* of that one; may be NULL */
    const struct mmsghdr *vector;
};

struct tally tally_begin(int fd);
void tally_end(const struct tally *tally, enum direction direction, int flags, struct moved moved);

/* Whether UDP_SEGMENT applies to any of the messages. */
bool is_any_segmented(int fd, const struct mmsghdr *vector, unsigned count);
