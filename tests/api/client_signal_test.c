/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A signal that comes while a waiting client has yielded its core to the poller. The argument names
 * the call: each needs a process of its own, since a thread that has slept holds signals anyway.
 */
#include "tests/api/sockets.h"

#include <signal.h>
#include <string.h>

enum { TIMEOUT_MS = 500 };

static const char *call;
static _Thread_local bool is_armed;

/* Takes the place of libc's. */
__attribute__((visibility("default"))) int sched_yield(void)
{
    if (is_armed)
        raise(SIGUSR1);
    is_armed = false;
    return 0;
}

static void do_nothing(int number)
{
    (void)number;
}

TEST(a_signal_ends_a_call_that_has_yielded)
{
    int fd = udpdk_socket(AF_INET, SOCK_DGRAM, 0);
    int set = udpdk_epoll_create1(0);
    struct timeval timeout = {0, TIMEOUT_MS * 1000L};
    struct epoll_event event = {.events = EPOLLIN};

    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    assert_int_equal(udpdk_setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)), 0);
    assert_int_equal(udpdk_epoll_ctl(set, EPOLL_CTL_ADD, fd, &event), 0);
    is_armed = true;
    if (strcmp(call, "recv") == 0)
        assert_fails(udpdk_recv(fd, &(char){0}, 1, 0), EINTR);
    else if (strcmp(call, "poll") == 0)
        assert_fails(udpdk_poll(&(struct pollfd){fd, POLLIN, 0}, 1, TIMEOUT_MS), EINTR);
    else
        assert_fails(udpdk_epoll_wait(set, &event, 1, TIMEOUT_MS), EINTR);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_signal_ends_a_call_that_has_yielded)};

    call = argv[argc - 1];
    return udpdk_init_file(NULL) < 0 ? EXIT_FAILURE : cmocka_run_group_tests(tests, NULL, NULL);
}
