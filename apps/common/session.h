/* SPDX-License-Identifier: BSD-3-Clause */
/* One UDP socket, udpdk's or the kernel's, with the options and the Ctrl-C that go with it. */
#pragma once

#include "apps/common/interrupt.h"

#include <getopt.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

enum {
    DEFAULT_PORT = 10001,
    DEFAULT_SIZE = 18, /* makes a 64-byte frame */
    MAX_PAYLOAD = 65507,
    MAX_SOCKETS = 4096,
};

struct socket_calls {
    int (*socket)(int domain, int type, int protocol);
    int (*bind)(int fd, const struct sockaddr *address, socklen_t size);
    int (*setsockopt)(int fd, int level, int name, const void *value, socklen_t size);
    ssize_t (*sendto)(int fd, const void *data, size_t length, int flags,
                      const struct sockaddr *address, socklen_t size);
    ssize_t (*recvfrom)(int fd, void *data, size_t length, int flags, struct sockaddr *address,
                        socklen_t *size);
    int (*close)(int fd);
    int (*sendmmsg)(int fd, struct mmsghdr *messages, unsigned count, int flags);
    int (*recvmmsg)(int fd, struct mmsghdr *messages, unsigned count, int flags,
                    struct timespec *timeout);
    int (*epoll_create1)(int flags);
    int (*epoll_ctl)(int set, int operation, int fd, struct epoll_event *event);
    int (*epoll_wait)(int set, struct epoll_event *events, int room, int timeout);
};

struct session {
    /* From the command line. */
    const char *config;
    const char *function;
    const char *log_path;
    const char *size;
    struct sockaddr_in local;
    struct sockaddr_in peer;
    uint16_t usual_port; /* in place of DEFAULT_PORT, unless it is zero */
    bool kernel;
    bool json;
    int receive_flags;

    const struct socket_calls *calls;
    int fd;
    int set; /* the epoll set, or -1 */
};

enum {
    OPTION_KERNEL = 256,
    OPTION_JSON,
    OPTION_SPIN,
    OPTION_EPOLL,
    OPTION_BATCH,
    OPTION_THREADS,
    OPTION_IDLE,
    OPTION_ZERO_COPY,
    OPTION_TUNNEL,
    OPTION_SLICES,
    OPTION_USERS,
    OPTION_SERVICES,
    OPTION_WORK,
};

#define SESSION_SHORT_OPTIONS "c:f:l:p:b:s:h"
#define SESSION_LONG_OPTIONS                                                                      \
    {"config", required_argument, NULL, 'c'}, {"function", required_argument, NULL, 'f'},         \
        {"log", required_argument, NULL, 'l'}, {"peer", required_argument, NULL, 'p'},            \
        {"bind", required_argument, NULL, 'b'}, {"size", required_argument, NULL, 's'},           \
        {"kernel", no_argument, NULL, OPTION_KERNEL}, {"json", no_argument, NULL, OPTION_JSON},   \
        {"spin", no_argument, NULL, OPTION_SPIN}, {"version", no_argument, NULL, OPTION_VERSION}, \
    {                                                                                             \
        "help", no_argument, NULL, 'h'                                                            \
    }

/* Takes one of the options above. Ends the program on any other, and after printing `help`. */
void session_take_option(struct session *session, int option, const char *help);

/* Checks what is left of the command line. Returns whether -f names the side that sends first. */
bool session_choose_side(struct session *session, int argc, char **argv, const char *active,
                         const char *passive);

/* Starts udpdk, opens and binds the socket, and catches Ctrl-C. False after complaining. */
bool session_open(struct session *session);

/* One more socket, bound to the same address and any port. -1 and errno on failure. */
int session_open_another(const struct session *session);

/* Opens `count` such sockets, which stay open until the program ends. False after complaining. */
bool session_open_idle(const struct session *session, unsigned count);

/* Puts the socket in an epoll set, with idle ones to make `count`. False after complaining. */
bool session_open_set(struct session *session, unsigned count);

/* Receives, after waiting for the set if there is one. A timeout is EAGAIN. */
ssize_t session_receive(const struct session *session, void *data, size_t size,
                        struct sockaddr_in *source, int set_timeout_ms);

void session_set_timeout(const struct session *session, int option, uint64_t microseconds);

/* Says on standard error that the socket is ready. */
void session_announce(const struct session *session);

void session_close(struct session *session);
