/* SPDX-License-Identifier: BSD-3-Clause */
/* What udpdk promises beyond Linux's sockets. The tests run in order, on $UDPDK_CONFIG. */
#include "tests/api/sockets.h"

#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <sys/wait.h>

enum { MAX_SOCKETS = 4096 };

static void assert_loops_back(int fd, uint16_t port)
{
    char data[8];

    assert_int_equal(udpdk_sendto(fd, "echo", 4, 0, LOCAL(port)), 4);
    assert_int_equal(udpdk_recvfrom(fd, data, sizeof(data), 0, NULL, NULL), 4);
}

TEST(calls_are_safe_before_a_start_and_after_a_failed_one)
{
    udpdk_cleanup();
    assert_fails(udpdk_socket(AF_INET, SOCK_DGRAM, 0), ENETDOWN);
    assert_fails(udpdk_init(3, (char *[]){"test", "-c", "/no/such.ini", NULL}), ENOENT);
    assert_fails(udpdk_init(2, (char *[]){"test", "-c", NULL}), EINVAL);
    udpdk_cleanup();
    assert_fails(udpdk_socket(AF_INET, SOCK_DGRAM, 0), ENETDOWN);
}

struct surroundings {
    cpu_set_t cores;
    void (*handlers[NSIG])(int);
    long blocked[NSIG];
};

static void observe(struct surroundings *now)
{
    sigset_t mask;

    memset(now, 0, sizeof(*now));
    sched_getaffinity(0, sizeof(now->cores), &now->cores);
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};

        sigaction(number, NULL, &action);
        now->handlers[number] = action.sa_handler;
        now->blocked[number] = sigismember(&mask, number);
    }
}

static void *start_and_exit(void *argv)
{
    struct surroundings before;
    struct surroundings after;

    observe(&before);

    int result = udpdk_init(6, argv);

    observe(&after);
    return result == 0 && memcmp(&before, &after, sizeof(before)) == 0 ? argv : NULL;
}

/* From a thread that then exits, which must not take the poller with it. */
TEST(a_start_leaves_the_process_as_it_was)
{
    char *argv[] = {"test", "-a", "one", "-c", getenv("UDPDK_CONFIG"), "--help", NULL};
    pthread_t thread;
    void *result;

    assert_int_equal(getopt(6, argv, "a:c:"), 'a');
    pthread_create(&thread, NULL, start_and_exit, argv);
    pthread_join(thread, &result);
    assert_non_null(result);
    assert_string_equal(optarg, "one");
    assert_int_equal(optind, 3);
    assert_int_equal(getopt(6, argv, "a:c:"), 'c');
    assert_fails(udpdk_init_file(NULL), EALREADY);
}

TEST(there_are_4096_sockets)
{
    static int fds[MAX_SOCKETS];

    allow_all_descriptors();
    for (int i = 0; i < MAX_SOCKETS; i++) {
        fds[i] = bound_socket((uint16_t)(10000 + i));
        assert_loops_back(fds[i], (uint16_t)(10000 + i));
    }
    assert_fails(udpdk_socket(AF_INET, SOCK_DGRAM, 0), EMFILE);
    for (int i = 0; i < MAX_SOCKETS; i++)
        assert_int_equal(udpdk_close(fds[i]), 0);
}

TEST(a_socket_given_to_plain_close_frees_its_port_for_the_next)
{
    int fd = bound_socket(3000);

    close(fd);
    assert_int_equal(bound_socket(3000), fd);
    assert_loops_back(fd, 3000);
}

TEST(the_receive_buffer_can_grow_under_its_datagrams)
{
    int fd = bound_socket(3001);
    char data[8];

    udpdk_sendto(fd, "kept", 4, 0, LOCAL(3001));
    assert_int_equal(udpdk_setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){1 << 20}, sizeof(int)), 0);
    assert_int_equal(udpdk_recv(fd, data, sizeof(data), MSG_DONTWAIT), 4);
}

TEST(a_child_of_fork_shares_the_sockets_and_leaves_them_open)
{
    int fd = bound_socket(3003);
    int status = -1;

    fflush(NULL);

    pid_t child = fork();

    if (child == 0) {
        bool works = udpdk_sendto(fd, "x", 1, 0, LOCAL(3003)) == 1 &&
                     udpdk_socket(AF_INET, SOCK_DGRAM, 0) >= 0 && udpdk_close(fd) == 0;

        udpdk_cleanup();
        _exit(!works);
    }
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    assert_int_equal(udpdk_recv(fd, NULL, 0, MSG_DONTWAIT | MSG_TRUNC), 1);
    assert_loops_back(fd, 3003);
}

TEST(cleanup_ends_blocked_calls_and_a_new_start_works)
{
    struct reader reader;

    int file = dup2(STDERR_FILENO, new_socket());

    start_reader(&reader, bound_socket(3004));
    udpdk_cleanup();
    assert_int_equal(finish_reader(&reader), -EBADF);
    assert_int_equal(close(file), 0); /* no longer a socket, so not udpdk's to close */
    udpdk_cleanup();
    assert_fails(udpdk_sendto(reader.fd, "", 0, 0, LOCAL(3004)), EBADF);
    assert_fails(waitpid(-1, NULL, WNOHANG), ECHILD);

    assert_int_equal(udpdk_init_file(NULL), 0);
    assert_loops_back(bound_socket(3004), 3004);
}

TEST(an_interrupt_reaches_each_thread_once)
{
    struct reader readers[2];
    int fd = bound_socket(3005);
    char byte;

    start_reader(&readers[0], fd);
    start_reader(&readers[1], bound_socket(3006));
    udpdk_interrupt(SIGINT);
    assert_int_equal(finish_reader(&readers[0]), -EINTR);
    assert_int_equal(finish_reader(&readers[1]), -EINTR);

    assert_fails(udpdk_recvfrom(fd, &byte, 1, 0, NULL, NULL), EINTR);
    set_timeout(fd, SO_RCVTIMEO, 0, 200000);
    assert_fails(udpdk_recvfrom(fd, &byte, 1, 0, NULL, NULL), EAGAIN);

    /* Not a thread that starts long after. */
    pthread_create(&readers[0].thread, NULL, read_once, &readers[0]);
    assert_int_equal(finish_reader(&readers[0]), -EAGAIN);
}

TEST(a_dump_has_hex_and_text)
{
    char text[256] = "";
    FILE *real_stderr = stderr;

    stderr = fmemopen(text, sizeof(text), "w");
    udpdk_dump_payload("0123456789abcdef\xff\n", 18);
    udpdk_dump_payload(NULL, 4);
    udpdk_dump_payload("x", -1);
    fclose(stderr);
    stderr = real_stderr;
    assert_string_equal(
        text, "0000  30 31 32 33 34 35 36 37 38 39 61 62 63 64 65 66  |0123456789abcdef|\n"
              "0010  ff 0a                                            |..|\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_are_safe_before_a_start_and_after_a_failed_one),
        cmocka_unit_test(a_start_leaves_the_process_as_it_was),
        cmocka_unit_test(there_are_4096_sockets),
        cmocka_unit_test(a_socket_given_to_plain_close_frees_its_port_for_the_next),
        cmocka_unit_test(the_receive_buffer_can_grow_under_its_datagrams),
        cmocka_unit_test(a_child_of_fork_shares_the_sockets_and_leaves_them_open),
        cmocka_unit_test(cleanup_ends_blocked_calls_and_a_new_start_works),
        cmocka_unit_test(an_interrupt_reaches_each_thread_once),
        cmocka_unit_test(a_dump_has_hex_and_text),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    udpdk_cleanup();
    return failures;
}
