/* SPDX-License-Identifier: BSD-3-Clause */
/* A SCHED_FIFO thread that shares its one core with the poller, and never yields it. On
 * packet:eth0, with a peer that echoes. */
#include "tests/api/sockets.h"

#include <sched.h>

/* The frames that eth0 has sent, by the kernel's count. */
static unsigned long frames_sent(void)
{
    enum { TX_PACKETS_COLUMN = 10 };
    char text[4096] = "";
    FILE *file = fopen("/proc/net/dev", "r");
    char *field = file && fread(text, 1, sizeof(text) - 1, file) > 0 ? strstr(text, "eth0:") : NULL;
    unsigned long value = 0;

    if (!field)
        abort();
    field += strlen("eth0:");
    for (int column = 0; column < TX_PACKETS_COLUMN; column++)
        value = strtoul(field, &field, 10);
    fclose(file);
    return value;
}

TEST(no_send_is_left_to_a_poller_that_cannot_run)
{
    struct sockaddr_in peer = {AF_INET, htons(9), {inet_addr("192.0.2.2")}, {0}};
    int fd = new_socket();
    int complete = 0;

    /* Most, not all: now and then the poller is caught holding the engine. */
    for (int round = 0; round < 20; round++) {
        usleep(1000);

        unsigned long before = frames_sent();

        for (int i = 0; i < 20; i++)
            udpdk_sendto(fd, "x", 1, 0, (struct sockaddr *)&peer, sizeof(peer));
        complete += frames_sent() - before == 20;
    }
    assert_in_range(complete, 15, 20);
}

static _Atomic bool stop;

static void *hold_the_engine_mostly(void *fd)
{
    char byte;

    while (!stop)
        udpdk_recvfrom(*(int *)fd, &byte, 1, MSG_DONTWAIT, NULL, NULL);
    return NULL;
}

static int receive_in_a_loop(int fd)
{
    int calls = 0;

    while (udpdk_recv(fd, NULL, 0, MSG_DONTWAIT) < 0 && errno == EAGAIN)
        calls++;
    return calls;
}

static int poll_in_a_loop(int fd)
{
    int calls = 0;

    while (udpdk_poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) == 0)
        calls++;
    return calls + receive_in_a_loop(fd);
}

/* A loop that starved the holder would go round millions of times before the kernel stepped in. */
TEST(a_non_blocking_loop_lets_a_preempted_holder_finish)
{
    int idle = new_socket();
    int fd = new_socket();
    pthread_t holder;
    long calls = 0;

    /* The peer's kernel refuses at once, where an echo would have to wait for a core. */
    assert_int_equal(udpdk_connect(fd, AT(PEER, 9)), 0);
    pthread_create(&holder, NULL, hold_the_engine_mostly, &idle);
    pthread_setschedparam(holder, SCHED_OTHER, &(struct sched_param){0});
    for (int round = 0; round < 100 && calls < 1000000; round++) {
        usleep(1000);
        udpdk_send(fd, "x", 1, 0);
        calls += round % 2 ? poll_in_a_loop(fd) : receive_in_a_loop(fd);
    }
    stop = true;
    pthread_join(holder, NULL);
    assert_in_range(calls, 0, 999999);
}

/* Only the poller can tell the kernel, and it needs this thread's core for that. */
TEST(a_wait_in_the_kernel_lets_the_poller_run)
{
    int fd = echo_socket();

    assert_int_equal(udpdk_setsockopt(fd, SOL_UDPDK, UDPDK_POLLABLE, &(int){1}, sizeof(int)), 0);
    for (int round = 0; round < 100; round++) {
        udpdk_send(fd, "x", 1, 0);
        assert_int_equal(poll(&(struct pollfd){fd, POLLIN, 0}, 1, 20000), 1);
        assert_int_equal(udpdk_recv(fd, NULL, 0, 0), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_send_is_left_to_a_poller_that_cannot_run),
        cmocka_unit_test(a_non_blocking_loop_lets_a_preempted_holder_finish),
        cmocka_unit_test(a_wait_in_the_kernel_lets_the_poller_run),
    };
    cpu_set_t core;

    CPU_ZERO(&core);
    CPU_SET(sched_getcpu(), &core);
    if (sched_setaffinity(0, sizeof(core), &core) < 0 ||
        pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){1}) != 0 ||
        udpdk_init_file(NULL) < 0)
        return 1;

    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    udpdk_cleanup();
    return failures;
}
