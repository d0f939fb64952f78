/* SPDX-License-Identifier: BSD-3-Clause */
/* The forms in which real programs make their calls. */
#include "tests/api/preloaded.h"
#include "tests/asleep.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/uio.h>

ssize_t __read_chk(int fd, void *buf, size_t count, size_t room);
ssize_t __recv_chk(int fd, void *buf, size_t count, size_t room, int flags);
ssize_t __recvfrom_chk(int fd, void *buf, size_t count, size_t room, int flags,
                       struct sockaddr *address, socklen_t *size);
int __poll_chk(struct pollfd *fds, nfds_t count, int timeout, size_t room);
int __ppoll_chk(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
                const sigset_t *mask, size_t room);

static int add(int set, int fd)
{
    return epoll_ctl(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}});
}

static int first_ready(int set)
{
    struct epoll_event event;

    return epoll_pwait(set, &event, 1, PATIENCE_MS, NULL) == 1 ? event.data.fd : -1;
}

static struct {
    int set;
    _Atomic pid_t thread;
    int ready;
} waiter;

static void *wait_on_the_set(void *unused)
{
    waiter.thread = gettid();
    waiter.ready = first_ready(waiter.set);
    return unused;
}

/* The next two come first, in this order. */
TEST(udpdk_leaves_the_low_numbers_free)
{
    waiter.set = epoll_create(1);

    int fd = open_connected();

    assert_true(echoes_by_udpdk(fd));
    for (int each = fd + 1; each < 512; each++)
        assert_int_equal(fcntl(each, F_GETFD), -1);
    assert_int_equal(waiter.set, STDERR_FILENO + 1);
    assert_int_equal(fd, waiter.set + 1);
    close(fd);
}

TEST(a_set_that_is_waited_for_can_get_its_first_socket_through_a_copy)
{
    int fd = open_connected();
    int copy = dup(waiter.set);
    pthread_t thread;

    pthread_create(&thread, NULL, wait_on_the_set, NULL);
    while (!waiter.thread || !is_asleep(waiter.thread))
        usleep(1000);
    assert_int_equal(add(copy, fd), 0);
    assert_true(fetch_echo(fd));
    pthread_join(thread, NULL);
    assert_int_equal(waiter.ready, fd);
    close(fd);
}

TEST(fortified_forms)
{
    int fd = open_connected();
    struct pollfd entry = {fd, POLLIN, 0};
    char data[8];

    assert_true(fetch_echo(fd));
    assert_int_equal(__poll_chk(&entry, 1, 0, sizeof(entry)), 1);
    assert_int_equal(__ppoll_chk(&entry, 1, &(struct timespec){0}, NULL, sizeof(entry)), 1);
    assert_int_equal(__recv_chk(fd, data, 8, 8, MSG_PEEK | MSG_DONTWAIT), 4);
    assert_int_equal(__recvfrom_chk(fd, data, 8, 8, MSG_PEEK | MSG_DONTWAIT, NULL, NULL), 4);
    assert_int_equal(__read_chk(fd, data, 8, 8), 4);
    close(fd);
}

TEST(vectors_and_batches_by_syscall)
{
    int fd = open_connected();
    char data[8] = "echo";
    struct iovec parts[] = {{data, 1}, {data + 1, 3}};
    struct mmsghdr message = {.msg_hdr = {.msg_iov = parts, .msg_iovlen = 2}};

    assert_true(fetch_echo(fd));
    assert_int_equal(readv(fd, parts, 2), 4);
    assert_true(fetch_echo(fd));
    assert_int_equal(syscall(SYS_recvmmsg, fd, &message, 1, MSG_DONTWAIT, NULL), 1);
    assert_int_equal(syscall(SYS_sendmmsg, fd, &message, 1, 0), 1);
    assert_int_equal(writev(fd, parts, 2), 4);
    assert_true(takes_echo(fd, 0) && takes_echo(fd, 0));
    assert_int_equal(syscall(SYS_close, fd), 0);
    assert_int_equal(open("/dev/null", O_RDONLY), fd);
    assert_int_equal(read(fd, data, 1), 0);
    close(fd);
}

TEST(copies_and_flags)
{
    int fd = open_connected();
    const int copies[] = {dup2(fd, 100), dup3(fd, 101, O_CLOEXEC), fcntl64(fd, F_DUPFD, 102)};

    close(fd);
    for (size_t i = 0; i < COUNT_OF(copies); i++)
        assert_true(echoes_by_udpdk(copies[i]));
    assert_int_equal(fcntl64(100, F_SETFL, O_NONBLOCK), 0);
    assert_true(fcntl(101, F_GETFL) & O_NONBLOCK);
    assert_false(takes_echo(102, 0));
    assert_int_equal(close_range(100, 101, 0), 0);
    assert_int_equal(send(101, "", 0, 0), -1);
    assert_true(echoes_by_udpdk(102));
    close(102);
}

TEST(nested_sets_and_pselect)
{
    int outer = epoll_create1(0);
    int inner = epoll_create1(0);
    int fd = open_connected();
    fd_set reading;

    assert_int_equal(add(outer, inner), 0);
    assert_int_equal(add(inner, fd), 0);
    assert_true(fetch_echo(fd));
    assert_int_equal(first_ready(outer), inner);
    assert_int_equal(
        epoll_pwait2(inner, &(struct epoll_event){0}, 1, &(struct timespec){0, 1}, NULL), 1);
    FD_ZERO(&reading);
    FD_SET(fd, &reading);
    FD_SET(outer, &reading);
    assert_int_equal(pselect(FD_SETSIZE, &reading, NULL, NULL, &(struct timespec){0}, NULL), 2);
    closefrom(outer);
}

TEST(it_is_a_socket_to_the_kernel_too)
{
    int fd = open_connected();
    struct ifreq request = {.ifr_name = "eth0"};
    struct stat status;

    assert_int_equal(ioctl(fd, SIOCGIFINDEX, &request), 0);
    assert_int_equal(request.ifr_ifindex, if_nametoindex("eth0"));
    assert_int_equal(fstat(fd, &status), 0);
    assert_true(S_ISSOCK(status.st_mode));
    assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_PRIORITY, &(int){1}, sizeof(int)), 0);
    assert_true(echoes_by_udpdk(fd));
    close(fd);
}

static void pass_to_another(int fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fd))] = {0};
    struct msghdr message = {NULL, 0, &(struct iovec){"", 1}, 1, control, sizeof(control), 0};
    int pair[2];

    *CMSG_FIRSTHDR(&message) = (struct cmsghdr){CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &fd, sizeof(fd));
    assert_int_equal(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair), 0);
    assert_int_equal(sendmsg(pair[0], &message, 0), 1);
}

TEST(what_udpdk_cannot_follow_is_left_to_the_kernel_and_loses_nothing)
{
    for (int variant = 0; variant < 4; variant++) {
        int set = epoll_create1(0);
        int fd = open_connected();
        FILE *stream = NULL;

        assert_int_equal(add(set, fd), 0);
        assert_true(fetch_echo(fd));
        if (variant == 0)
            assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_MARK, &(int){7}, sizeof(int)), 0);
        else if (variant == 1)
            assert_int_equal(fcntl(fd, F_SETFL, O_ASYNC), 0);
        else if (variant == 2)
            stream = fdopen(fd, "r");
        else
            pass_to_another(fd);
        assert_int_equal(first_ready(set), fd);
        assert_true(takes_echo(fd, MSG_DONTWAIT));
        assert_false(echoes_by_udpdk(fd));
        assert_true(!stream || fclose(stream) == 0);
        closefrom(set);
    }
}

static void close_what_proc_lists(void)
{
    DIR *all = opendir("/proc/self/fd");

    assert_non_null(all);
    for (const struct dirent *entry; (entry = readdir(all)) != NULL;) {
        int fd = (int)strtol(entry->d_name, NULL, 10);

        if (fd > STDERR_FILENO && fd != dirfd(all))
            close(fd);
    }
    closedir(all);
}

TEST(closing_everything_breaks_nothing)
{
    for (int variant = 0; variant < 4; variant++) {
        int fd = open_connected();

        assert_true(echoes_by_udpdk(fd));
        if (variant == 0)
            closefrom(3);
        else if (variant == 1)
            assert_int_equal(syscall(SYS_close_range, 3, ~0U, 0), 0);
        else if (variant == 2)
            close_what_proc_lists();
        for (int each = 3; variant == 3 && each < 2048; each++)
            close(each);
        assert_int_equal(fcntl(fd, F_GETFD), -1);
    }
    assert_true(echoes_by_udpdk(open_connected()));
}

static void ignore(int number)
{
    (void)number;
}

/* A receive spins for 200 us before it sleeps. On a busy machine the signal can come before it. */
TEST(a_signal_ends_a_call_that_still_spins)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGALRM};
    int fd = open_connected();
    int interrupted = 0;
    timer_t timer;

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 5000}, sizeof(struct timeval));
    assert_int_equal(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    for (int i = 0; i < 100; i++) {
        timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 80000}}, NULL);
        interrupted += !takes_echo(fd, 0) && errno == EINTR;
    }
    assert_in_range(interrupted, 70, 100);
    timer_delete(timer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(udpdk_leaves_the_low_numbers_free),
        cmocka_unit_test(a_set_that_is_waited_for_can_get_its_first_socket_through_a_copy),
        cmocka_unit_test(fortified_forms),
        cmocka_unit_test(vectors_and_batches_by_syscall),
        cmocka_unit_test(copies_and_flags),
        cmocka_unit_test(nested_sets_and_pselect),
        cmocka_unit_test(it_is_a_socket_to_the_kernel_too),
        cmocka_unit_test(what_udpdk_cannot_follow_is_left_to_the_kernel_and_loses_nothing),
        cmocka_unit_test(closing_everything_breaks_nothing),
        cmocka_unit_test(a_signal_ends_a_call_that_still_spins),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
