/* SPDX-License-Identifier: BSD-3-Clause */
/* Helpers for tests of the public API. With ON_KERNEL defined, the same tests run on Linux's. */
#pragma once

#include "tests/check.h"

#include <arpa/inet.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

#ifdef ON_KERNEL
#define udpdk_init_file(path) 0
#define udpdk_cleanup()
#define udpdk_socket socket
#define udpdk_bind bind
#define udpdk_sendto sendto
#define udpdk_recvfrom recvfrom
#define udpdk_getsockopt getsockopt
#define udpdk_setsockopt setsockopt
#define udpdk_close close
#endif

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

static inline void set_number(int fd, int option, int value)
{
    assert_int_equal(udpdk_setsockopt(fd, SOL_SOCKET, option, &value, sizeof(value)), 0);
}

static inline int set_timeout(int fd, int option, time_t seconds, suseconds_t microseconds)
{
    struct timeval timeout = {seconds, microseconds};

    return udpdk_setsockopt(fd, SOL_SOCKET, option, &timeout, sizeof(timeout));
}

static inline double seconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* A thread in one blocking recvfrom. */
struct reader {
    pthread_t thread;
    int fd;
    _Atomic pid_t id;
    ssize_t result;
    int error;
};

static inline void *read_once(void *argument)
{
    struct reader *reader = argument;
    char data[64];

    reader->id = gettid();
    reader->result = udpdk_recvfrom(reader->fd, data, sizeof(data), 0, NULL, NULL);
    reader->error = errno;
    return NULL;
}

static inline bool is_asleep(pid_t thread)
{
    char text[128];

    snprintf(text, sizeof(text), "/proc/self/task/%d/stat", thread);

    FILE *file = fopen(text, "r");
    bool asleep = file && fgets(text, sizeof(text), file) && strstr(text, ") S ");

    if (file)
        fclose(file);
    return asleep;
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

static inline void start_reader(struct reader *reader, int fd)
{
    *reader = (struct reader){.fd = fd};
    assert_int_equal(pthread_create(&reader->thread, NULL, read_once, reader), 0);
    await_sleep(reader);
}

/* What the reader got: a length, or a negative errno. */
static inline ssize_t finish_reader(struct reader *reader)
{
    pthread_join(reader->thread, NULL);
    return reader->result < 0 ? -reader->error : reader->result;
}
