/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Signals at any instant of a call: SIGALRM, or the argument. It knows only libc's names for the
 * calls if PRELOADED is defined, and then passes on the kernel too. A peer echoes.
 */
#include "tests/api/sockets.h"

#include <signal.h>
#include <stdatomic.h>

#ifdef PRELOADED
#define CALL(name) name
#else
#define CALL(name) udpdk_##name
#endif

enum { JUMPS = 300, TRIES = 200, TRY_MS = 100 };

static sigjmp_buf jump_target;
static atomic_bool stop;
static timer_t alarm_timer;
static int alarm_signal;

static void jump_out(int number)
{
    siglongjmp(jump_target, number);
}

static int connect_to_echo(void)
{
    int fd = CALL(socket)(AF_INET, SOCK_DGRAM, 0);

    return CALL(connect)(fd, ECHO) < 0 ? -1 : fd;
}

/* The peer drops what it has no room for, so it is asked again. */
static bool a_new_socket_echoes(void)
{
    int fd = connect_to_echo();
    int ready = 0;

    for (int tries = 0; ready == 0 && tries < TRIES && CALL(send)(fd, "x", 1, 0) == 1; tries++)
        ready = CALL(poll)(&(struct pollfd){fd, POLLIN, 0}, 1, TRY_MS);
    return ready == 1 && CALL(recv)(fd, &(char){0}, 1, 0) == 1 && CALL(close)(fd) == 0;
}

static void *use_the_engine(void *failures)
{
    while (!stop)
        *(int *)failures += !a_new_socket_echoes();
    return NULL;
}

static void alarm_in_us(long us)
{
    timer_settime(alarm_timer, 0, &(struct itimerspec){.it_value.tv_nsec = us * 1000}, NULL);
}

static void receive(int fd, int set)
{
    (void)set;
    CALL(recv)(fd, &(char){0}, 1, 0);
}

static void ping(int fd, int set)
{
    CALL(send)(fd, "x", 1, 0);
    receive(fd, set);
}

static void by_poll(int fd, int set)
{
    (void)set;
    CALL(poll)(&(struct pollfd){fd, POLLIN, 0}, 1, -1);
}

static void by_select(int fd, int set)
{
    static fd_set reading;

    (void)set;
    FD_ZERO(&reading);
    FD_SET(fd, &reading);
    CALL(select)(fd + 1, &reading, NULL, NULL, NULL);
}

static void by_epoll(int fd, int set)
{
    (void)fd;
    CALL(epoll_wait)(set, &(struct epoll_event){0}, 1, -1);
}

static void set_an_option(int fd, int set)
{
    (void)set;
    CALL(setsockopt)(fd, SOL_SOCKET, SO_BROADCAST, &(int){1}, sizeof(int));
}

static void repeat_until_the_alarm(void (*call)(int, int), int fd, int set, long us)
{
    if (sigsetjmp(jump_target, 1) == 0)
        for (alarm_in_us(us);;)
            call(fd, set);
}

TEST(an_alarm_may_jump_out_of_any_call_at_any_instant)
{
    void (*const calls[])(int, int) = {receive, by_poll, by_select, by_epoll, ping, set_an_option};
    int fd = connect_to_echo();
    int set = CALL(epoll_create1)(0);
    int failures = 0;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = alarm_signal};
    sigset_t alarms;
    pthread_t other;

    assert_int_equal(CALL(epoll_ctl)(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {0}}),
                     0);
    sigemptyset(&alarms);
    sigaddset(&alarms, alarm_signal);
    assert_int_equal(timer_create(CLOCK_MONOTONIC, &event, &alarm_timer), 0);
    pthread_sigmask(SIG_BLOCK, &alarms, NULL);
    pthread_create(&other, NULL, use_the_engine, &failures);
    pthread_sigmask(SIG_UNBLOCK, &alarms, NULL);
    signal(alarm_signal, jump_out);
    /* A long wait shows udpdk the handler. */
    assert_int_equal(CALL(poll)(&(struct pollfd){fd, POLLIN, 0}, 1, 1), 0);
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        for (long us = 1; us <= JUMPS; us++)
            repeat_until_the_alarm(calls[i], fd, set, us);
        assert_true(a_new_socket_echoes());
    }
    stop = true;
    pthread_join(other, NULL);
    assert_int_equal(failures, 0);
    assert_int_equal(CALL(close)(fd), 0);
    assert_int_equal(CALL(close)(set), 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_alarm_may_jump_out_of_any_call_at_any_instant),
    };

    alarm_signal = argc > 1 ? (int)strtol(argv[1], NULL, 10) : SIGALRM;
    if (alarm_signal != SIGALRM)
        signal(alarm_signal, jump_out);
#ifndef PRELOADED
    if (udpdk_init_file(NULL) < 0)
        return EXIT_FAILURE;
#endif
    return cmocka_run_group_tests(tests, NULL, NULL);
}
