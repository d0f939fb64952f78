/* SPDX-License-Identifier: BSD-3-Clause */
/* Senders whose port takes nothing: a memif link without a peer, in its first ten seconds. */
#include "tests/api/sockets.h"

#include <netinet/udp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <udpdk/zero_copy.h>

static void set_number(int fd, int level, int option, int value)
{
    assert_int_equal(udpdk_setsockopt(fd, level, option, &value, sizeof(value)), 0);
}

static int fill(int fd)
{
    while (udpdk_send(fd, "x", 1, MSG_DONTWAIT) == 1)
        continue;
    assert_int_equal(errno, EAGAIN);
    return fd;
}

static int small_socket(void)
{
    int fd = echo_socket();

    set_number(fd, SOL_SOCKET, SO_SNDBUF, 0);
    return fd;
}

static bool is_writable(int fd)
{
    return udpdk_poll(&(struct pollfd){fd, POLLOUT, 0}, 1, 0) == 1;
}

TEST(a_batch_is_cut_short_and_then_refused)
{
    static struct mmsghdr empty[100];
    int fd = small_socket();

    assert_in_range(udpdk_sendmmsg(fd, empty, COUNT_OF(empty), MSG_DONTWAIT), 2, 20);
    assert_fails(udpdk_sendmmsg(fd, empty, COUNT_OF(empty), MSG_DONTWAIT), EAGAIN);
}

TEST(only_the_messages_that_were_sent_get_a_length)
{
    struct iovec part = {"x", 1};
    struct mmsghdr batch[40];
    int fd = small_socket();

    for (size_t i = 0; i < COUNT_OF(batch); i++)
        batch[i] = (struct mmsghdr){{.msg_iov = &part, .msg_iovlen = 1}, 77};

    int sent = udpdk_sendmmsg(fd, batch, COUNT_OF(batch), MSG_DONTWAIT);

    assert_in_range(sent, 2, 20);
    for (int i = 0; i < (int)COUNT_OF(batch); i++)
        assert_int_equal(batch[i].msg_len, i < sent ? 1 : 77);
}

TEST(a_larger_buffer_is_an_event)
{
    int fd = fill(small_socket());
    int set = udpdk_epoll_create1(0);

    watch(set, fd, EPOLLOUT);
    assert_int_equal(udpdk_epoll_wait(set, &(struct epoll_event){0}, 1, 0), 0);
    set_number(fd, SOL_SOCKET, SO_SNDBUF, 100000);
    assert_int_equal(udpdk_epoll_wait(set, &(struct epoll_event){0}, 1, 0), 1);
}

TEST(a_cork_waits_for_room_at_its_start_and_never_at_its_end)
{
    int fd = small_socket();
    int sent = 0;

    set_number(fd, SOL_SOCKET, SO_SNDBUF, 100000);
    while (sent++ < 20)
        udpdk_send(fd, "x", 1, 0);
    set_number(fd, SOL_UDP, UDP_CORK, 1);
    assert_int_equal(udpdk_send(fd, "x", 1, 0), 1);
    set_number(fd, SOL_SOCKET, SO_SNDBUF, 0);

    int before;
    int after;

    udpdk_ioctl(fd, TIOCOUTQ, &before);
    set_number(fd, SOL_UDP, UDP_CORK, 0);
    udpdk_ioctl(fd, TIOCOUTQ, &after);
    assert_true(after > before);
    assert_fails(udpdk_send(fd, "x", 1, MSG_MORE | MSG_DONTWAIT), EAGAIN);
}

static void *send_once(void *argument)
{
    struct reader *sender = argument;

    sender->id = gettid();
    sender->result = udpdk_send(sender->fd, "x", 1, 0);
    sender->error = errno;
    return NULL;
}

static void stop_udpdk(int number)
{
    (void)number;
    udpdk_cleanup(); /* NOLINT(bugprone-signal-handler) */
}

TEST(shutdown_ends_a_blocked_send)
{
    struct reader sender = {.fd = fill(small_socket())};

    pthread_create(&sender.thread, NULL, send_once, &sender);
    await_sleep(&sender);
    assert_int_equal(udpdk_shutdown(sender.fd, SHUT_WR), 0);
    assert_int_equal(finish_reader(&sender), -EPIPE);
}

TEST(a_socket_that_has_had_its_share_of_the_pool_is_not_writable)
{
    int fd = echo_socket();

    set_number(fd, SOL_SOCKET, SO_SNDBUF, 4 << 20);
    assert_true(is_writable(fd));
    assert_false(is_writable(fill(fd)));
}

/* It forwards what it receives, and a socket that is being read may have nearly all buffers. */
TEST(a_forwarder_leaves_the_pool_to_others)
{
    int in = bound_socket(7000);
    int idle = bound_socket(7001);
    int out = echo_socket();
    struct udpdk_buffer buffer;

    set_number(out, SOL_SOCKET, SO_SNDBUF, 4 << 20);
    assert_int_equal(set_timeout(out, SO_SNDTIMEO, 0, 1000), 0);
    do {
        assert_int_equal(udpdk_sendto(in, "x", 1, MSG_DONTWAIT, LOCAL(7000)), 1);
        assert_int_equal(udpdk_buffers_receive(in, &buffer, 1, MSG_DONTWAIT), 1);
        buffer.address.any.sa_family = AF_UNSPEC;
    } while (udpdk_buffers_send(out, &buffer, 1, 0) == 1);
    assert_int_equal(errno, EAGAIN);
    assert_int_equal(udpdk_buffers_return(&buffer, 1), 0);
    for (int i = 0; i < 10; i++)
        assert_int_equal(udpdk_sendto(in, "x", 1, MSG_DONTWAIT, LOCAL(7001)), 1);
    for (int i = 0; i < 10; i++)
        assert_int_equal(udpdk_recv(idle, NULL, 0, MSG_DONTWAIT | MSG_TRUNC), 1);
}

/* The second signal comes while the first handler waits for the port. */
TEST(a_handler_may_stop_udpdk_under_its_own_thread)
{
    struct sigaction action = {.sa_handler = stop_udpdk, .sa_flags = SA_RESTART | SA_NODEFER};
    struct reader reader;

    sigaction(SIGUSR1, &action, NULL);
    start_reader(&reader, new_socket());
    pthread_kill(reader.thread, SIGUSR1);
    usleep(100000);
    pthread_kill(reader.thread, SIGUSR1);
    assert_int_equal(finish_reader(&reader), -EBADF);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_batch_is_cut_short_and_then_refused),
        cmocka_unit_test(only_the_messages_that_were_sent_get_a_length),
        cmocka_unit_test(a_larger_buffer_is_an_event),
        cmocka_unit_test(a_cork_waits_for_room_at_its_start_and_never_at_its_end),
        cmocka_unit_test(shutdown_ends_a_blocked_send),
        cmocka_unit_test(a_socket_that_has_had_its_share_of_the_pool_is_not_writable),
        cmocka_unit_test(a_forwarder_leaves_the_pool_to_others),
        cmocka_unit_test(a_handler_may_stop_udpdk_under_its_own_thread),
    };

    return udpdk_init_file(NULL) < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
