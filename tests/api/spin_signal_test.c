/* SPDX-License-Identifier: BSD-3-Clause */
/* A signal during a long spin, in a program that never jumps: only such a one has signals let in.
 */
#include "tests/api/sockets.h"

#include <signal.h>

static void do_nothing(int number)
{
    (void)number;
}

TEST(a_signal_ends_a_call_that_spins)
{
    int fd = udpdk_socket(AF_INET, SOCK_DGRAM, 0);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    struct timespec period = {0, 20000000};
    timer_t timer;

    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    assert_int_equal(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL);
    assert_int_equal(udpdk_setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 900000},
                                      sizeof(struct timeval)),
                     0);
    assert_fails(udpdk_recv(fd, &(char){0}, 1, 0), EINTR);
    timer_delete(timer);
    assert_int_equal(udpdk_close(fd), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_signal_ends_a_call_that_spins)};

    return udpdk_init_file(NULL) < 0 ? EXIT_FAILURE : cmocka_run_group_tests(tests, NULL, NULL);
}
