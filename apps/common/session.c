/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/common/session.h"

#include "apps/common/cli.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

/* glibc declares these three with a union for the address. */
static int kernel_bind(int fd, const struct sockaddr *address, socklen_t size)
{
    return bind(fd, address, size);
}

static ssize_t kernel_sendto(int fd, const void *data, size_t length, int flags,
                             const struct sockaddr *address, socklen_t size)
{
    return sendto(fd, data, length, flags, address, size);
}

static ssize_t kernel_recvfrom(int fd, void *data, size_t length, int flags,
                               struct sockaddr *address, socklen_t *size)
{
    return recvfrom(fd, data, length, flags, address, size);
}

static const struct socket_calls kernel_calls = {
    socket,   kernel_bind, setsockopt,    kernel_sendto, kernel_recvfrom, close,
    sendmmsg, recvmmsg,    epoll_create1, epoll_ctl,     epoll_wait};
static const struct socket_calls udpdk_calls = {
    udpdk_socket,        udpdk_bind,      udpdk_setsockopt, udpdk_sendto,
    udpdk_recvfrom,      udpdk_close,     udpdk_sendmmsg,   udpdk_recvmmsg,
    udpdk_epoll_create1, udpdk_epoll_ctl, udpdk_epoll_wait};

void session_take_option(struct session *session, int option, const char *help)
{
    switch (option) {
    case 'c':
        session->config = optarg;
        break;
    case 'f':
        session->function = optarg;
        break;
    case 'l':
        session->log_path = optarg;
        break;
    case 's':
        session->size = optarg;
        break;
    case 'p':
        parse_address("--peer", optarg, &session->peer);
        break;
    case 'b':
        parse_address("--bind", optarg, &session->local);
        break;
    case OPTION_KERNEL:
        session->kernel = true;
        break;
    case OPTION_JSON:
        session->json = true;
        break;
    case OPTION_SPIN:
        session->receive_flags = MSG_DONTWAIT;
        break;
    case OPTION_VERSION:
        print_version();
    case 'h':
        fputs(help, stdout);
        exit(EXIT_SUCCESS);
    default:
        bad_option();
    }
}

bool session_choose_side(struct session *session, int argc, char **argv, const char *active,
                         const char *passive)
{
    const char *function = session->function ? session->function : "";
    bool is_active = strcmp(function, active) == 0;
    struct sockaddr_in *service = is_active ? &session->peer : &session->local;

    if (optind < argc)
        usage_error("unexpected argument '%s'", argv[optind]);
    if (!is_active && strcmp(function, passive) != 0)
        usage_error("give -f %s or -f %s", active, passive);
    if (is_active && session->peer.sin_addr.s_addr == htonl(INADDR_ANY))
        usage_error("-f %s needs --peer ADDRESS", active);
    if (service->sin_port == 0)
        service->sin_port = htons(session->usual_port ? session->usual_port : DEFAULT_PORT);
    session->local.sin_family = AF_INET;
    return is_active;
}

bool session_open(struct session *session)
{
    char text[ADDRESS_TEXT_SIZE];

    catch_interrupts();
    session->calls = session->kernel ? &kernel_calls : &udpdk_calls;
    session->fd = session->set = -1;
    if (!session->kernel && udpdk_init_file(session->config) < 0)
        return false;

    session->fd = session->calls->socket(AF_INET, SOCK_DGRAM, 0);
    if (session->kernel)
        interrupted_socket = session->fd;
    if (session->fd >= 0 && session->calls->bind(session->fd, (struct sockaddr *)&session->local,
                                                 sizeof(session->local)) == 0)
        return true;
    complain("cannot bind %s: %s", format_address(&session->local, text), strerror(errno));
    return false;
}

int session_open_another(const struct session *session)
{
    struct sockaddr_in local = {.sin_family = AF_INET, .sin_addr = session->local.sin_addr};
    int fd = session->calls->socket(AF_INET, SOCK_DGRAM, 0);

    if (fd < 0 || session->calls->bind(fd, (struct sockaddr *)&local, sizeof(local)) == 0)
        return fd;

    int error = errno;

    session->calls->close(fd);
    errno = error;
    return -1;
}

static void allow_many_files(void)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

bool session_open_idle(const struct session *session, unsigned count)
{
    allow_many_files();
    for (unsigned i = 0; i < count; i++) {
        if (session_open_another(session) < 0) {
            complain("cannot open %u idle sockets: %s", count, strerror(errno));
            return false;
        }
    }
    return true;
}

/* The idle sockets stay open until the program ends. */
bool session_open_set(struct session *session, unsigned count)
{
    const struct socket_calls *calls = session->calls;
    struct epoll_event event = {.events = EPOLLIN};

    allow_many_files();
    session->set = calls->epoll_create1(0);

    bool ok = session->set >= 0 &&
              calls->epoll_ctl(session->set, EPOLL_CTL_ADD, session->fd, &event) == 0;

    for (unsigned i = 1; ok && i < count; i++) {
        int fd = session_open_another(session);

        ok = fd >= 0 && calls->epoll_ctl(session->set, EPOLL_CTL_ADD, fd, &event) == 0;
    }
    if (!ok)
        complain("cannot make a set of %u sockets: %s", count, strerror(errno));
    return ok;
}

ssize_t session_receive(const struct session *session, void *data, size_t size,
                        struct sockaddr_in *source, int set_timeout_ms)
{
    int flags = session->receive_flags;

    if (session->set >= 0) {
        struct epoll_event event;
        int count = session->calls->epoll_wait(session->set, &event, 1, flags ? 0 : set_timeout_ms);

        if (count == 0)
            errno = EAGAIN;
        if (count <= 0)
            return -1;
        flags = MSG_DONTWAIT;
    }
    return session->calls->recvfrom(session->fd, data, size, flags, (struct sockaddr *)source,
                                    &(socklen_t){sizeof(*source)});
}

void session_set_timeout(const struct session *session, int option, uint64_t microseconds)
{
    struct timeval timeout = {(time_t)(microseconds / 1000000),
                              (suseconds_t)(microseconds % 1000000)};

    session->calls->setsockopt(session->fd, SOL_SOCKET, option, &timeout, sizeof(timeout));
}

void session_announce(const struct session *session)
{
    char text[ADDRESS_TEXT_SIZE];

    complain("listening on %s", format_address(&session->local, text));
}

void session_close(struct session *session)
{
    interrupted_socket = -1;
    if (session->fd >= 0)
        session->calls->close(session->fd);
    if (session->set >= 0)
        session->calls->close(session->set);
    udpdk_cleanup();
}
