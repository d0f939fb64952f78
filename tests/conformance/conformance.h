/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A case makes calls and prints what they answer. It holds no expected values: those are what the
 * same case prints on the kernel. So it must print nothing that can differ between two runs.
 */
#pragma once

#include "tests/conformance/stack.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/udp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* ---- Cases: main.c ---- */

/* MAPPED is an AF_INET6 socket that speaks IPv4. */
enum { V4 = 1, V6 = 2, MAPPED = 4, BOTH = V4 | V6, ALL = BOTH | MAPPED };

struct test_case {
    const char *file, *name;
    int line, families;
    void (*run)(void);
    struct test_case *next;
};

/* Defines a case, which runs once for each of `families`, with `ip` set to it. */
#define CASE(name, families)                                                            \
    static void name(void);                                                             \
    __attribute__((constructor)) static void add_##name(void)                           \
    {                                                                                   \
        static struct test_case entry = {__FILE__, #name, __LINE__, families, name, 0}; \
        add_case(&entry);                                                               \
    }                                                                                   \
    static void name(void)

/* A case, or a step of the random calls, that takes longer ends the program. */
enum { WATCHDOG_SECONDS = 8 };

void add_case(struct test_case *entry);
void play_random(unsigned seed, unsigned steps);

/* ---- The transcript: transcript.c ---- */

/* Prints a line: the call, its result or errno, and the notes made since the last line. */
#define SHOW(call) show(__LINE__, #call, (long)(call))

/* Shows `call` once for each of the values, which it knows as `n`. */
#define SHOW_EACH(call, ...)                                \
    do {                                                    \
        const long values_[] = {__VA_ARGS__};               \
        for (size_t i_ = 0; i_ < COUNT_OF(values_); i_++) { \
            const int n = (int)values_[i_];                 \
            note("n=%d", n);                                \
            show(__LINE__, #call, (long)(call));            \
        }                                                   \
    } while (0)

/* For a helper's own calls: ends the program if one fails. */
#define MUST(call) must(__FILE__, __LINE__, #call, (long)(call))

long show(int line, const char *text, long result);
int must(const char *file, int line, const char *text, long result);

/* These keep errno. `fd` tells whose interfaces an index names: ours or the peer's. */
void note(const char *format, ...) __attribute__((format(printf, 1, 2)));
void note_bytes(const void *bytes, size_t size);
void note_address(int fd, const void *address, socklen_t size);
void note_control(int fd, const struct msghdr *message);

/* ---- The network: network.c ---- */

enum { PORT = 2000, OTHER_PORT = 2001, CLOSED_PORT = 2009, PEER_PORT = 3000 };
enum { PATIENCE_MS = 1000, UNKNOWN = 9999 };

struct family {
    const char *name;
    const struct family *wire; /* what the peer speaks to it */
    int domain, level, largest, headers;
    const char *any, *loopback, *own, *peer, *unroutable, *group, *other_group;
    int ttl, tos, recv_ttl, recv_tos, recv_pktinfo, ttl_message;
    int mtu, mtu_discover, recverr, multicast_ttl, multicast_loop, multicast_all;
};

extern const struct family ipv4, ipv6, mapped, *ip;

/* Two arguments: an address and its size. `host` may end in %lo, %eth0 or %peer, the peer's link.
 */
#define AT(host, port) at(host, port), size_at(host)

/* The result lasts for the next few calls. It is the start of a zeroed sockaddr_storage. */
struct sockaddr *at(const char *host, int port);
struct sockaddr *as_family(int family, struct sockaddr *address);
socklen_t size_at(const char *host);

/* The name of our end of the link, which cases call "eth0". A memif port is only "port0". */
const char *link_name(void);
int eth0(void);
int lo(void);

/* Has the descriptor closed at the end of the case, unless release() does that before. */
int keep(int fd);
int release(int fd);
void release_all(void);

/* Like keep(), but returns 0 for any descriptor, to be shown. */
int opened(int fd);

int udp(void);
int bound(const char *host, int port);
int bound_with(int option, const char *host, int port);
int connected(const char *host, int port);

void find_peer(const char *namespace_path);
int peer_link(void);
int peer_socket(int domain, int type, int protocol);
int peer_at(const char *host, int port);
int peer(void);
bool is_peers(int fd);

/* An address of the peer that no case has used, so that no path MTU is known for it. */
const char *fresh_peer(const char **on_the_wire);

/* Returns when all that has been sent between ip->own and ip->peer, or to a group, has arrived. */
void settle(void);

/* The same, for a case that settles often and keeps the sockets that it takes. */
struct sentinels {
    int here[2], there;
};

struct sentinels open_sentinels(void);
void settle_with(struct sentinels sentinels);

/* ---- Calls with their details noted, on our sockets or the peer's: calls.c ---- */

enum { ROOM = 70000, CONTROL_ROOM = 512 };

struct control {
    size_t size;
    _Alignas(struct cmsghdr) char bytes[CONTROL_ROOM];
};

extern char scratch[ROOM];

/* ROOM bytes, which differ from call to call and start over with each case. */
char *payload(void);
void rewind_payload(void);

struct control no_control(void);
struct control add_message(struct control to, int level, int type, const void *data, size_t size);
struct control int_message(int level, int type, int value);
struct control segment_message(int size);
struct control pktinfo_message(const char *source, int index);

int bind_to(int fd, const char *host, int port);
int connect_to(int fd, const char *host, int port);
int disconnect(int fd);
int name_of(int fd);
int peer_of(int fd);
int port_of(int fd);

/* A NULL host sends to the connected address. */
ssize_t put(int fd, size_t size, int flags);
ssize_t put_to(int fd, size_t size, const char *host, int port);
ssize_t put_flags(int fd, size_t size, int flags, const char *host, int port);
ssize_t put_with(int fd, size_t size, const char *host, int port, struct control control);

/* None of these blocks, but the await ones wait for PATIENCE_MS. */
ssize_t take(int fd);
ssize_t take_with(int fd, int flags, size_t size, size_t control_size);
ssize_t take_error(int fd);
ssize_t await(int fd);
int await_error(int fd);

/* Takes datagrams until that fails, and returns how many there were. */
int drain(int fd);

/* Notes what a call has read into `scratch`. */
ssize_t scratched(ssize_t result);

int set(int fd, int level, int option, int value);
int set_bytes(int fd, int level, int option, const void *value, socklen_t size);
int get(int fd, int level, int option);
int get_bytes(int fd, int level, int option, int size);
int set_timeout(int fd, int option, long seconds, long microseconds);
int bind_device(int fd, const char *name);
int queued(int fd);

/* Gets SO_BINDTODEVICE. The link's name is shown as "eth0", whatever it is. */
int get_device(int fd, socklen_t size);

/* One of the MCAST_ options on eth0, at the level that suits `group`. `source` may be NULL. */
int membership(int fd, int option, const char *group, const char *source);
int multicast_on_link(int fd);

/* ---- Waiting, with the events noted: events.c ---- */

int ready(int fd);
int ready_for(int fd, int events);
int selected(int fd);
int new_set(void);
int watch(int epoll, int operation, int fd, uint32_t events, uint64_t tag);

/* Sorted by tag, since the order of sockets and the kernel's descriptors is free. */
int events_of(int epoll, int room);

/* Whether at least `milliseconds` have passed since the last call of start_clock(). */
void start_clock(void);
bool has_passed(int milliseconds);
