/* SPDX-License-Identifier: BSD-3-Clause */
/* Helpers for tests of the public API. */
#pragma once

#include "tests/asleep.h"
#include "tests/check.h"

#include <arpa/inet.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

#define assert_fails(call, error)        \
    do {                                 \
        long result_ = (call);           \
        int errno_ = errno;              \
        assert_int_equal(result_, -1);   \
        assert_int_equal(errno_, error); \
    } while (0)

/* Two arguments: an address and its size. */
#define AT(text, port)                                                                      \
    (struct sockaddr *)&(struct sockaddr_in){AF_INET, htons(port), {inet_addr(text)}, {0}}, \
        sizeof(struct sockaddr_in)
#define LOCAL(port) AT("127.0.0.1", port)

#define OURS "192.0.2.1"
#define PEER "192.0.2.2"
#define ECHO AT(PEER, 10001)

static inline int new_socket(void)
{
    int fd = udpdk_socket(AF_INET, SOCK_DGRAM, 0);

    if (fd < 0)
        abort();
    return fd;
}

static inline int bound_socket(uint16_t port)
{
    int fd = new_socket();

    assert_int_equal(udpdk_bind(fd, AT("0.0.0.0", port)), 0);
    return fd;
}

static inline int echo_socket(void)
{
    int fd = new_socket();

    assert_int_equal(udpdk_connect(fd, ECHO), 0);
    return fd;
}

/* Of a connected socket. */
static inline void assert_echoes(int fd)
{
    char data[8];

    assert_int_equal(udpdk_send(fd, "echo", 4, 0), 4);
    assert_int_equal(udpdk_recv(fd, data, sizeof(data), 0), 4);
}

static inline void watch(int set, int fd, uint32_t events)
{
    struct epoll_event event = {events, {.fd = fd}};

    assert_int_equal(udpdk_epoll_ctl(set, EPOLL_CTL_ADD, fd, &event), 0);
}

static inline void allow_all_descriptors(void)
{
    struct rlimit files;

    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
}

static inline int set_timeout(int fd, int option, time_t seconds, suseconds_t microseconds)
{
    struct timeval timeout = {seconds, microseconds};

    return udpdk_setsockopt(fd, SOL_SOCKET, option, &timeout, sizeof(timeout));
}

/* The last two also wait for a descriptor of the kernel's. */
enum manner { BY_RECV, BY_POLL, BY_EPOLL, MANNERS };

/* A thread that waits for one datagram. */
struct reader {
    pthread_t thread;
    int fd;
    enum manner manner;
    _Atomic pid_t id;
    ssize_t result;
    int error;
};

static inline int wait_beside_the_kernel(const struct reader *reader)
{
    struct pollfd entries[] = {{reader->fd, POLLIN, 0}, {eventfd(0, 0), POLLIN, 0}};
    int set = udpdk_epoll_create1(0);

    for (size_t i = 0; i < COUNT_OF(entries); i++)
        udpdk_epoll_ctl(set, EPOLL_CTL_ADD, entries[i].fd, &(struct epoll_event){EPOLLIN, {0}});

    int result = reader->manner == BY_POLL ? udpdk_poll(entries, COUNT_OF(entries), -1)
                                           : udpdk_epoll_wait(set, &(struct epoll_event){0}, 1, -1);
    int error = errno;

    udpdk_close(set);
    close(entries[1].fd);
    errno = error;
    return result;
}

static inline void *read_once(void *argument)
{
    struct reader *reader = argument;
    bool blocks = reader->manner == BY_RECV;
    char data[64];

    reader->id = gettid();
    reader->result = blocks ? 0 : wait_beside_the_kernel(reader);
    if (reader->result >= 0)
        reader->result = udpdk_recv(reader->fd, data, sizeof(data), blocks ? 0 : MSG_DONTWAIT);
    reader->error = errno;
    return NULL;
}

/* Twice in a row, so as not to take a moment's wait for a lock for the real thing. */
static inline void await_sleep(const struct reader *reader)
{
    for (int seen = 0, tries = 0; seen < 2; tries++) {
        assert_true(tries < 2000);
        usleep(5000);
        seen = reader->id && is_asleep(reader->id) ? seen + 1 : 0;
    }
}

static inline void launch_reader(struct reader *reader, int fd, enum manner manner)
{
    *reader = (struct reader){.fd = fd, .manner = manner};
    assert_int_equal(pthread_create(&reader->thread, NULL, read_once, reader), 0);
}

static inline void start_reader(struct reader *reader, int fd)
{
    launch_reader(reader, fd, BY_RECV);
    await_sleep(reader);
}

/* What the reader got: a length, or a negative errno. */
static inline ssize_t finish_reader(struct reader *reader)
{
    pthread_join(reader->thread, NULL);
    return reader->result < 0 ? -reader->error : reader->result;
}
