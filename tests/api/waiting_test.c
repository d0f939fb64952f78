/* SPDX-License-Identifier: BSD-3-Clause */
/* Waiting, where it goes beyond a comparison with Linux. The tests run in order; a peer echoes. */
#include "tests/api/sockets.h"

#include <signal.h>
#include <sys/eventfd.h>

enum { PATIENCE_MS = 20000 };

static int make_pollable(int fd, int on)
{
    assert_int_equal(udpdk_setsockopt(fd, SOL_UDPDK, UDPDK_POLLABLE, &on, sizeof(on)), 0);
    return fd;
}

static bool kernel_finds_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, timeout_ms) == 1;
}

static void *wait_on_set(void *argument)
{
    struct reader *reader = argument;

    reader->id = gettid();
    reader->result = udpdk_epoll_wait(reader->fd, &(struct epoll_event){0}, 1, -1);
    return NULL;
}

TEST(a_set_from_before_the_start_wakes_for_a_socket_from_after_it)
{
    struct reader reader = {.fd = udpdk_epoll_create1(0)};

    pthread_create(&reader.thread, NULL, wait_on_set, &reader);
    await_sleep(&reader);
    assert_int_equal(udpdk_init_file(NULL), 0);
    await_sleep(&reader);

    int fd = echo_socket();

    watch(reader.fd, fd, EPOLLIN);
    await_sleep(&reader);
    udpdk_send(fd, "x", 1, 0);
    pthread_join(reader.thread, NULL);
    assert_int_equal(reader.result, 1);
}

TEST(the_kernel_finds_a_pollable_socket_readable_just_while_it_is)
{
    int fd = echo_socket();

    udpdk_send(fd, "x", 1, 0);
    assert_int_equal(udpdk_poll(&(struct pollfd){fd, POLLIN, 0}, 1, PATIENCE_MS), 1);
    assert_false(kernel_finds_readable(fd, 0));
    assert_true(kernel_finds_readable(make_pollable(fd, 1), 0));
    assert_false(kernel_finds_readable(make_pollable(fd, 0), 0));
    assert_int_equal(udpdk_recv(make_pollable(fd, 1), NULL, 0, MSG_PEEK), 0);
    assert_true(kernel_finds_readable(fd, 0));
    assert_int_equal(udpdk_recv(fd, NULL, 0, 0), 0);
    assert_false(kernel_finds_readable(fd, 0));

    assert_int_equal(udpdk_connect(fd, AT(PEER, 9)), 0);
    udpdk_send(fd, "x", 1, 0);
    assert_true(kernel_finds_readable(fd, PATIENCE_MS));
    assert_fails(udpdk_recv(fd, NULL, 0, 0), ECONNREFUSED);
    assert_false(kernel_finds_readable(fd, 0));
    udpdk_shutdown(fd, SHUT_RD);
    assert_true(kernel_finds_readable(fd, 0));
}

static void run_a_kernel_loop(uint32_t manner)
{
    int fd = make_pollable(echo_socket(), 1);
    int loop = epoll_create1(0);
    struct epoll_event event;

    watch(loop, fd, EPOLLIN | manner);
    for (int round = 0; round < 1000; round++) {
        int owed = 1 + round % 5;

        for (int i = 0; i < owed; i++)
            udpdk_send(fd, "x", 1, 0);
        while (owed > 0) {
            assert_int_equal(epoll_wait(loop, &event, 1, PATIENCE_MS), 1);
            if (manner != EPOLLET) {
                assert_int_equal(udpdk_recv(fd, NULL, 0, MSG_DONTWAIT), 0);
                owed--;
            }
            while (manner == EPOLLET && udpdk_recv(fd, NULL, 0, MSG_DONTWAIT) == 0)
                owed--;
        }
        assert_int_equal(epoll_wait(loop, &event, 1, 0), 0);
    }
    udpdk_close(fd);
    close(loop);
}

TEST(a_kernel_loop_gets_no_false_event_and_misses_none)
{
    run_a_kernel_loop(0);
    run_a_kernel_loop(EPOLLET);
}

TEST(a_kernel_set_refuses_a_socket_that_it_would_never_report)
{
    assert_fails(udpdk_epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, new_socket(),
                                 &(struct epoll_event){.events = EPOLLIN}),
                 EPERM);
}

TEST(a_pollable_set_shows_both_kinds_of_member)
{
    int set = make_pollable(udpdk_epoll_create1(0), 1);
    int fd = echo_socket();
    int other = eventfd(0, 0);
    struct epoll_event events[2];

    watch(set, fd, EPOLLIN | EPOLLET);
    watch(set, other, EPOLLIN | EPOLLET);
    for (int round = 0; round < 200; round++) {
        assert_false(kernel_finds_readable(set, 0));
        if (round % 3)
            udpdk_send(fd, "x", 1, 0);
        else
            eventfd_write(other, 1);
        assert_true(kernel_finds_readable(set, PATIENCE_MS));
        assert_int_equal(udpdk_epoll_wait(set, events, 2, PATIENCE_MS), 1);
        assert_int_equal(events[0].data.fd, round % 3 ? fd : other);
    }
    udpdk_close(set);
}

TEST(neither_kind_starves_the_other)
{
    int fds[] = {new_socket(), new_socket(), eventfd(0, 0), eventfd(0, 0)};
    int set = udpdk_epoll_create1(0);
    int reports[COUNT_OF(fds)] = {0};
    struct epoll_event event;

    for (size_t i = 0; i < COUNT_OF(fds); i++)
        watch(set, fds[i], EPOLLOUT);
    for (int round = 0; round < 400; round++) {
        assert_int_equal(udpdk_epoll_wait(set, &event, 1, -1), 1);
        for (size_t i = 0; i < COUNT_OF(fds); i++)
            reports[i] += event.data.fd == fds[i];
    }
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        assert_int_equal(reports[i], 100);
}

static sigjmp_buf jump_target;
static int victim;

static void jump_out(int number)
{
    siglongjmp(jump_target, number);
}

static void close_the_victim(int number)
{
    (void)number;
    udpdk_close(victim); /* NOLINT(bugprone-signal-handler) */
}

static void *signal_when_asleep(void *reader)
{
    await_sleep(reader);
    pthread_kill(((struct reader *)reader)->thread, SIGUSR1);
    return NULL;
}

/* Blocks this thread on port 3000 until `handler` has run. */
static void block_until(void (*handler)(int), struct reader *self)
{
    pthread_t signaller;

    victim = self->fd = bound_socket(3000);
    self->thread = pthread_self();
    self->id = gettid();
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
    pthread_create(&signaller, NULL, signal_when_asleep, self);
    if (sigsetjmp(jump_target, 1) == 0)
        read_once(self);
    pthread_join(signaller, NULL);
}

TEST(a_handler_may_jump_out_of_a_wait)
{
    static struct reader self;

    for (self.manner = 0; self.manner < MANNERS; self.manner++) {
        block_until(jump_out, &self);
        assert_echoes(echo_socket());
        assert_int_equal(udpdk_close(victim), 0);
    }
}

TEST(a_handler_may_close_the_socket_that_its_thread_waits_for)
{
    static struct reader self;

    for (self.manner = 0; self.manner < MANNERS; self.manner++) {
        block_until(close_the_victim, &self);
        assert_int_equal(self.error, self.manner == BY_RECV ? EBADF : EINTR);
    }
}

static _Atomic bool stop;

/* The echoes come when it has gone to sleep in the kernel, and so wake whoever watches the port. */
static void *make_traffic(void *fd)
{
    for (; !stop; usleep(30))
        udpdk_send(*(int *)fd, "x", 1, 0);
    return NULL;
}

static void do_nothing(int number)
{
    (void)number;
}

TEST(a_signal_ends_a_wait_that_other_traffic_keeps_waking)
{
    int busy = echo_socket();
    int quiet = new_socket();
    struct reader reader;
    pthread_t sender;

    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    set_timeout(quiet, SO_RCVTIMEO, 10, 0);
    for (unsigned round = 0; round < 40; round++) {
        start_reader(&reader, quiet);
        stop = false;
        pthread_create(&sender, NULL, make_traffic, &busy);
        usleep(1000 + round * 17);
        pthread_kill(reader.thread, SIGUSR1);
        assert_int_equal(finish_reader(&reader), -EINTR);
        stop = true;
        pthread_join(sender, NULL);
    }
}

TEST(a_set_outlives_the_instance)
{
    int set = udpdk_epoll_create1(0);
    int other = eventfd(0, 0);
    struct epoll_event events[2];

    watch(set, new_socket(), EPOLLOUT);
    watch(set, other, EPOLLOUT);
    udpdk_cleanup();
    assert_int_equal(udpdk_epoll_wait(set, events, 2, 0), 1);
    assert_int_equal(events[0].data.fd, other);
    assert_int_equal(udpdk_close(set), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_set_from_before_the_start_wakes_for_a_socket_from_after_it),
        cmocka_unit_test(the_kernel_finds_a_pollable_socket_readable_just_while_it_is),
        cmocka_unit_test(a_kernel_loop_gets_no_false_event_and_misses_none),
        cmocka_unit_test(a_kernel_set_refuses_a_socket_that_it_would_never_report),
        cmocka_unit_test(a_pollable_set_shows_both_kinds_of_member),
        cmocka_unit_test(neither_kind_starves_the_other),
        cmocka_unit_test(a_handler_may_jump_out_of_a_wait),
        cmocka_unit_test(a_handler_may_close_the_socket_that_its_thread_waits_for),
        cmocka_unit_test(a_signal_ends_a_wait_that_other_traffic_keeps_waking),
        cmocka_unit_test(a_set_outlives_the_instance),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
