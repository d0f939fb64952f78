/* SPDX-License-Identifier: BSD-3-Clause */
/* What udpdk and Linux do alike. Built twice, so that the kernel vouches for each expectation. */
#include "tests/api/sockets.h"

#include <fcntl.h>
#include <signal.h>

static char data[70000];

static ssize_t receive(int fd, size_t size, int flags)
{
    return udpdk_recvfrom(fd, data, size, flags, NULL, NULL);
}

static int get_number(int fd, int option)
{
    int value = -1;
    socklen_t size = sizeof(value);

    assert_int_equal(udpdk_getsockopt(fd, SOL_SOCKET, option, &value, &size), 0);
    return value;
}

TEST(socket_checks_its_arguments)
{
    int fd = udpdk_socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, IPPROTO_UDP);

    assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
    assert_int_equal(fcntl(new_socket(), F_GETFD), 0);
    assert_fails(udpdk_socket(AF_UNSPEC, SOCK_DGRAM, 0), EAFNOSUPPORT);
    assert_fails(udpdk_socket(AF_INET, SOCK_RDM, 0), ESOCKTNOSUPPORT);
    assert_fails(udpdk_socket(AF_INET, SOCK_DGRAM, IPPROTO_TCP), EPROTONOSUPPORT);
    assert_fails(udpdk_socket(AF_INET, SOCK_DGRAM | 0x100, 0), EINVAL);
    assert_fails(udpdk_socket(AF_INET, SOCK_DGRAM, -1), EINVAL);
}

TEST(a_descriptor_must_be_an_open_socket)
{
    int file = open("/dev/null", O_RDONLY);
    int fd = new_socket();

    assert_int_equal(udpdk_close(fd), 0);
    assert_fails(udpdk_close(fd), EBADF);
    assert_fails(receive(fd, 1, 0), EBADF);
    assert_fails(udpdk_bind(-1, LOCAL(1)), EBADF);
    assert_fails(udpdk_sendto(INT32_MAX, "", 0, 0, LOCAL(1)), EBADF);
    assert_fails(receive(file, 1, 0), ENOTSOCK);
    assert_fails(set_timeout(file, SO_RCVTIMEO, 1, 0), ENOTSOCK);
    assert_int_equal(udpdk_close(file), 0);
}

TEST(bind_checks_its_arguments)
{
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6};
    int fd = new_socket();

    bound_socket(2000);
    assert_fails(udpdk_bind(fd, LOCAL(2000)), EADDRINUSE);
    assert_fails(udpdk_bind(fd, AT("203.0.113.9", 2001)), EADDRNOTAVAIL);
    assert_fails(udpdk_bind(fd, LOCAL(2001) - 1), EINVAL);
    assert_fails(udpdk_bind(fd, (struct sockaddr *)&v6, sizeof(v6)), EAFNOSUPPORT);
    assert_int_equal(udpdk_bind(fd, LOCAL(2001)), 0);
    assert_fails(udpdk_bind(fd, LOCAL(2002)), EINVAL);
}

TEST(sendto_checks_its_arguments)
{
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = 1};
    char *volatile nowhere = NULL;
    int fd = new_socket();

    assert_fails(udpdk_sendto(fd, data, 1, 0, NULL, 0), EDESTADDRREQ);
    assert_fails(udpdk_sendto(fd, data, 1, 0, LOCAL(9) - 1), EINVAL);
    assert_fails(udpdk_sendto(fd, data, 1, 0, LOCAL(0)), EINVAL);
    assert_fails(udpdk_sendto(fd, data, 1, 0, (struct sockaddr *)&v6, sizeof(v6)), EAFNOSUPPORT);
    assert_fails(udpdk_sendto(fd, data, 65508, 0, LOCAL(9)), EMSGSIZE);
    assert_fails(udpdk_sendto(fd, data, 1, MSG_OOB, LOCAL(9)), EOPNOTSUPP);
    assert_fails(udpdk_sendto(fd, nowhere, 1, 0, LOCAL(9)), EFAULT);
    assert_fails(udpdk_sendto(fd, data, 1, 0, AT("203.0.113.9", 9)), ENETUNREACH);
    assert_fails(udpdk_sendto(fd, data, 1, 0, AT("127.255.255.255", 9)), EACCES);
}

TEST(a_first_send_binds_an_ephemeral_port)
{
    struct sockaddr_in source = {0};
    socklen_t size = sizeof(source);
    int server = bound_socket(2010);
    int client = new_socket();

    assert_int_equal(udpdk_sendto(client, "", 0, 0, LOCAL(2010)), 0);
    assert_int_equal(udpdk_recvfrom(server, data, 9, 0, (struct sockaddr *)&source, &size), 0);
    assert_int_equal(source.sin_addr.s_addr, htonl(INADDR_LOOPBACK));
    assert_in_range(ntohs(source.sin_port), 32768, 60999);
    assert_fails(udpdk_bind(client, LOCAL(2011)), EINVAL);
    assert_int_equal(udpdk_sendto(server, data, 65507, 0, (struct sockaddr *)&source, size), 65507);
    assert_int_equal(receive(client, sizeof(data), 0), 65507);
}

TEST(short_buffers_truncate)
{
    struct sockaddr_in source = {.sin_addr = {77}};
    socklen_t size = 4;
    int fd = bound_socket(2020);

    udpdk_sendto(fd, "first", 5, 0, LOCAL(2020));
    udpdk_sendto(fd, "second", 6, 0, LOCAL(2020));
    assert_int_equal(receive(fd, 0, MSG_PEEK | MSG_TRUNC), 5);
    assert_int_equal(receive(fd, 2, 0), 2);
    assert_memory_equal(data, "fi", 2);
    assert_int_equal(udpdk_recvfrom(fd, data, 3, MSG_TRUNC, (struct sockaddr *)&source, &size), 6);
    assert_memory_equal(data, "sec", 3);
    assert_int_equal(size, sizeof(source));
    assert_int_equal(ntohs(source.sin_port), 2020);
    assert_int_equal(source.sin_addr.s_addr, 77);
}

TEST(an_empty_socket_gives_eagain_when_it_may_not_wait)
{
    int fd = bound_socket(2030);
    double start = seconds_now();

    assert_fails(receive(fd, 1, MSG_DONTWAIT), EAGAIN);
    assert_fails(receive(udpdk_socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0), 1, 0), EAGAIN);
    assert_int_equal(set_timeout(fd, SO_RCVTIMEO, 0, 1), 0);
    assert_fails(receive(fd, 1, 0), EAGAIN);
    assert_int_equal(set_timeout(fd, SO_RCVTIMEO, 0, 100000), 0);
    assert_fails(receive(fd, 1, 0), EAGAIN);
    assert_true(seconds_now() - start >= 0.09);
}

TEST(options_read_back_as_linux_keeps_them)
{
    struct timeval timeout = {0};
    socklen_t size = sizeof(timeout) + 1;
    int fd = new_socket();

    set_number(fd, SO_RCVBUF, 10000);
    assert_int_equal(get_number(fd, SO_RCVBUF), 20000);
    set_number(fd, SO_RCVBUF, 0);
    assert_int_equal(get_number(fd, SO_RCVBUF), 2304);
    set_number(fd, SO_SNDBUF, 0);
    assert_int_equal(get_number(fd, SO_SNDBUF), 4608);
    set_number(fd, SO_SNDBUF, INT32_MAX);
    assert_int_equal(get_number(fd, SO_REUSEADDR), 0);
    set_number(fd, SO_REUSEADDR, 7);
    assert_int_equal(get_number(fd, SO_REUSEADDR), 1);

    assert_int_equal(set_timeout(fd, SO_SNDTIMEO, 2, 500000), 0);
    assert_int_equal(udpdk_getsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, &size), 0);
    assert_true(size == sizeof(timeout) && timeout.tv_sec == 2 && timeout.tv_usec == 500000);
    assert_fails(set_timeout(fd, SO_RCVTIMEO, 0, 1000000), EDOM);
    assert_fails(udpdk_setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, 8), EINVAL);
    assert_fails(udpdk_setsockopt(fd, SOL_SOCKET, SO_RCVBUF, NULL, 4), EFAULT);
    assert_fails(udpdk_setsockopt(fd, SOL_SOCKET, 9999, &size, 4), ENOPROTOOPT);
    assert_fails(udpdk_getsockopt(fd, SOL_SOCKET, 9999, &timeout, &size), ENOPROTOOPT);
}

static int drain(int fd)
{
    int count = 0;

    while (receive(fd, sizeof(data), MSG_DONTWAIT) >= 0)
        count++;
    return count;
}

TEST(the_receive_buffer_bounds_the_queue_and_can_grow_under_it)
{
    int fd = bound_socket(2040);

    set_number(fd, SO_RCVBUF, 5000);
    for (int i = 0; i < 100; i++)
        udpdk_sendto(fd, data, 1000, 0, LOCAL(2040));
    usleep(50000);
    assert_in_range(drain(fd), 4, 10);

    udpdk_sendto(fd, "kept", 4, 0, LOCAL(2040));
    set_number(fd, SO_RCVBUF, 1 << 20);
    assert_int_equal(receive(fd, sizeof(data), 0), 4);
}

TEST(a_specific_address_beats_the_wildcard)
{
    int specific = new_socket();
    int wildcard = new_socket();

    set_number(specific, SO_REUSEADDR, 1);
    set_number(wildcard, SO_REUSEADDR, 1);
    assert_int_equal(udpdk_bind(specific, LOCAL(2050)), 0);
    assert_int_equal(udpdk_bind(wildcard, AT("0.0.0.0", 2050)), 0);
    udpdk_sendto(wildcard, data, 1, 0, LOCAL(2050));
    udpdk_sendto(wildcard, data, 2, 0, AT("127.0.0.2", 2050));
    assert_int_equal(receive(specific, 9, 0), 1);
    assert_int_equal(receive(wildcard, 9, 0), 2);
}

TEST(a_reused_descriptor_starts_afresh)
{
    int fd = bound_socket(2060);

    set_number(fd, SO_REUSEADDR, 1);
    udpdk_sendto(fd, "old", 3, 0, LOCAL(2060));
    udpdk_close(fd);
    assert_int_equal(bound_socket(2060), fd);
    assert_int_equal(get_number(fd, SO_REUSEADDR), 0);
    assert_fails(receive(fd, 9, MSG_DONTWAIT), EAGAIN);
}

static void on_signal(int number)
{
    (void)number;
}

TEST(a_signal_interrupts_a_reader_unless_it_restarts)
{
    struct reader reader;
    int fd = bound_socket(2070);

    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    start_reader(&reader, fd);
    pthread_kill(reader.thread, SIGUSR1);
    assert_int_equal(finish_reader(&reader), -EINTR);

    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    start_reader(&reader, fd);
    pthread_kill(reader.thread, SIGUSR1);
    await_sleep(&reader);
    udpdk_sendto(fd, "abc", 3, 0, LOCAL(2070));
    assert_int_equal(finish_reader(&reader), 3);
}

TEST(each_of_many_sleeping_readers_is_woken)
{
    enum { READERS = 40 };
    struct reader readers[READERS];
    int fd = new_socket();

    for (int i = 0; i < READERS; i++)
        start_reader(&readers[i], bound_socket((uint16_t)(2100 + i)));
    for (int i = 0; i < READERS; i++) {
        udpdk_sendto(fd, data, (size_t)i, 0, LOCAL((uint16_t)(2100 + i)));
        assert_int_equal(finish_reader(&readers[i]), i);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(socket_checks_its_arguments),
        cmocka_unit_test(a_descriptor_must_be_an_open_socket),
        cmocka_unit_test(bind_checks_its_arguments),
        cmocka_unit_test(sendto_checks_its_arguments),
        cmocka_unit_test(a_first_send_binds_an_ephemeral_port),
        cmocka_unit_test(short_buffers_truncate),
        cmocka_unit_test(an_empty_socket_gives_eagain_when_it_may_not_wait),
        cmocka_unit_test(options_read_back_as_linux_keeps_them),
        cmocka_unit_test(the_receive_buffer_bounds_the_queue_and_can_grow_under_it),
        cmocka_unit_test(a_specific_address_beats_the_wildcard),
        cmocka_unit_test(a_reused_descriptor_starts_afresh),
        cmocka_unit_test(a_signal_interrupts_a_reader_unless_it_restarts),
        cmocka_unit_test(each_of_many_sleeping_readers_is_woken),
    };

    if (udpdk_init_file(NULL) < 0)
        return 1;

    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    udpdk_cleanup();
    return failures;
}
