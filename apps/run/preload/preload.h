/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * libudpdk-preload.so interposes libc's calls, and passes those on udpdk's descriptors to the
 * library. The library's own calls to libc come through here too, but never with such a descriptor.
 */
#pragma once

#include "apps/run/preload/settings.h"

#include <fcntl.h>
#include <pthread.h>
#include <pty.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/timerfd.h>
#include <syslog.h>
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
#define LIBC_CALLS(X) X(socket) X(syscall) X(fdopen) X(pthread_create) X(close_range) X(closefrom) \
    X(epoll_pwait2) X(fork) X(forkpty) X(_exit) X(execve) X(execvpe) X(execveat) X(fexecve) \
    X(eventfd) X(timerfd_create) X(pipe) X(openlog)
#define UDPDK_CALLS(X) X(init_file) X(adopt) X(release) X(release_for) X(owner) \
    X(kernel_datagrams)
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

/* Above every descriptor that has been udpdk's. Zero until the library is loaded and has made one.
 */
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

/* Set while this thread is the library's or DPDK's, or is starting them. */
extern FAST_TLS bool in_library;

/* Loads libudpdk, but does not start DPDK. False if the preload is disabled. */
bool library_load(void);

/* Puts a new UDP socket on udpdk, if possible. False if udpdk was asked for and cannot start. */
bool library_adopt(int fd);

/* A child of vfork() has descriptors of its own, but the library's tables are its parent's. */
bool is_vfork_child(void);

/* ---- messages.c ---- */

void messages_open(void);

/* Whether descriptor 2 is the file that the program began with. libudpdk asks too. */
EXPORTED bool udpdk_preload_has_stderr(void);

/* Prints to standard error, if that is still the program's first one. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* ---- process.c ---- */

/* Hooks fork() and the main thread's end. Call it on the main thread. */
void process_install_hooks(void);

/* Forks and the main thread's end wait between these two calls. False if that thread has ended. */
bool process_begin_start(void);
void process_end_start(void);

/* ---- threads.c ---- */

/* Starts the thread that ends the process when the program's own threads have ended. */
void exit_monitor_start(void);

/* Whether this is the process that has started udpdk, and not its child. */
bool exit_monitor_is_here(void);

/* Runs `job` on that thread, if this process has it. Waits a second at most. Async-signal-safe. */
void exit_monitor_run(void (*job)(void));

/* ---- guard.c: the descriptors that DPDK opens as it starts ---- */

/* Runs `start`, and records the descriptors that it opens. Returns its result. */
int guard_start(int (*start)(void));

/* Records a new descriptor as DPDK's, if this thread is the library's. Returns it. */
int guard_track(int fd);

/* Whether `fd` must stay open. `is_range`: the program is closing a range of descriptors. */
bool guard_keeps(int fd, bool is_range);

void guard_forget(int fd);
void guard_forget_all(void);

/* No descriptor from here on is open. */
int descriptor_table_size(void);

/* ---- counts.c: for udpdk-run --stats ---- */

extern struct counts *counts;

void counts_open(void);

/* The state before a counted call. */
struct tally {
    int fd;
    bool was_udpdks;
    unsigned long by_kernel;
};

struct tally tally_begin(int fd);
void tally_end(const struct tally *tally, enum direction direction, int flags, long datagrams);
