/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A socket reaches a reader that bypasses the preload. The reader must get the datagram that was
 * queued and the next. The cases pass without udpdk too.
 */
#include "tests/api/preloaded.h"

#include <fcntl.h>
#include <liburing.h>
#include <linux/aio_abi.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

enum { INHERITED = 9 };

static char self[64];
static char *const reader[] = {self, "read", NULL};
static char *const no_preload[] = {"ASAN_OPTIONS=detect_leaks=0", NULL};

/* The reader's side, by system calls that the preload leaves alone. */
static bool reads_both(int fd)
{
    char data[8];

    return syscall(SYS_recvfrom, fd, data, sizeof(data), MSG_DONTWAIT, NULL, NULL) == 4 &&
           syscall(SYS_write, fd, data, 4) == 4 && syscall(SYS_read, fd, data, sizeof(data)) == 4;
}

static int open_with_an_echo(void)
{
    int fd = open_connected();

    assert_int_equal(fcntl(fd, F_SETFD, FD_CLOEXEC), 0);
    assert_int_equal(fetch_echo(fd), getenv("UDPDK_CONFIG") != NULL);
    return fd;
}

static void assert_succeeds(pid_t child)
{
    int status = -1;

    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

/* The parent has the socket still, and `other` has stayed where it was. */
static void assert_goes_on(int fd, int other)
{
    assert_false(echoes_by_udpdk(fd));
    assert_true(takes_echo(other, MSG_DONTWAIT));
    assert_int_equal(echoes_by_udpdk(other), getenv("UDPDK_CONFIG") != NULL);
    closefrom(3);
}

TEST(by_posix_spawn)
{
    for (int variant = 0; variant < 4; variant++) {
        int fd = open_with_an_echo();
        int other = open_with_an_echo();
        posix_spawn_file_actions_t actions;
        pid_t child;

        posix_spawn_file_actions_init(&actions);
        if (variant & 1)
            posix_spawn_file_actions_adddup2(&actions, fd, INHERITED);
        else
            dup2(fd, INHERITED);
        assert_int_equal((variant & 2 ? posix_spawnp : posix_spawn)(&child, self, &actions, NULL,
                                                                    reader, no_preload),
                         0);
        posix_spawn_file_actions_destroy(&actions);
        assert_succeeds(child);
        assert_goes_on(fd, other);
    }
}

TEST(by_system_and_popen)
{
    char command[128];

    snprintf(command, sizeof(command), "%s read", self);
    for (int variant = 0; variant < 2; variant++) {
        int fd = open_with_an_echo();
        int other = open_with_an_echo();

        dup2(fd, INHERITED);
        /* NOLINTNEXTLINE(cert-env33-c) */
        assert_int_equal(variant ? system(command) : pclose(popen(command, "r")), 0);
        assert_goes_on(fd, other);
    }
}

/* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork) */
static pid_t vfork_reader(int fd)
{
    pid_t child = vfork();

    if (child == 0) {
        if (fd == INHERITED)
            fcntl(fd, F_SETFD, 0);
        else
            dup2(fd, INHERITED);
        close_range(3, INHERITED - 1, 0);
        close_range(INHERITED + 1, ~0U, 0);
        execve(self, reader, no_preload);
        _exit(1);
    }
    return child;
}
/* NOLINTEND(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork) */

TEST(by_vfork)
{
    for (int variant = 0; variant < 2; variant++) {
        int fd = open_with_an_echo();
        int other = open_with_an_echo();

        assert_succeeds(vfork_reader(variant ? dup3(fd, INHERITED, O_CLOEXEC) : fd));
        assert_goes_on(fd, other);
    }
}

TEST(by_a_fork_without_handlers)
{
    for (int variant = 0; variant < 2; variant++) {
        int fd = open_with_an_echo();
        pid_t child = variant ? _Fork() : (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);

        if (child == 0)
            _exit(!reads_both(fd));
        assert_succeeds(child);
        assert_false(echoes_by_udpdk(fd));
        closefrom(3);
    }
}

TEST(by_scm_rights)
{
    for (int variant = 0; variant < 2; variant++) {
        int fd = open_with_an_echo();
        int other = open_with_an_echo();
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fd))] = {0};
        struct iovec byte = {&(char){0}, 1};
        struct mmsghdr batch = {.msg_hdr = {NULL, 0, &byte, 1, control, sizeof(control), 0}};
        struct msghdr *message = &batch.msg_hdr;
        int pair[2];
        int copy;

        *CMSG_FIRSTHDR(message) = (struct cmsghdr){CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(CMSG_FIRSTHDR(message)), &fd, sizeof(fd));
        assert_int_equal(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair), 0);
        assert_int_equal(variant ? sendmmsg(pair[0], &batch, 1, 0) : sendmsg(pair[0], message, 0),
                         1);
        assert_int_equal(recvmsg(pair[1], message, 0), 1);
        memcpy(&copy, CMSG_DATA((struct cmsghdr *)control), sizeof(copy));
        assert_true(reads_both(copy));
        assert_goes_on(fd, other);
    }
}

TEST(by_splice_and_sendfile)
{
    for (int variant = 0; variant < 3; variant++) {
        int fd = open_with_an_echo();
        int other = open_with_an_echo();
        int ends[2];

        assert_int_equal(pipe(ends), 0);

        long moved = variant == 0   ? splice(fd, NULL, ends[1], NULL, 8, 0)
                     : variant == 1 ? syscall(SYS_splice, fd, NULL, ends[1], NULL, 8, 0)
                                    : sendfile(ends[1], fd, NULL, 8);

        /* Some kernels cannot splice from a UDP socket. */
        assert_true(moved == 4 || (errno == EINVAL && takes_echo(fd, MSG_DONTWAIT)));
        assert_goes_on(fd, other);
    }
}

TEST(by_io_submit)
{
    int fd = open_with_an_echo();
    int other = open_with_an_echo();
    char data[8];
    struct iocb request = {.aio_fildes = (uint32_t)fd, .aio_buf = (uintptr_t)data, .aio_nbytes = 8};
    aio_context_t context = 0;
    struct io_event done = {0};

    assert_int_equal(syscall(SYS_io_setup, 1, &context), 0);
    assert_int_equal(syscall(SYS_io_submit, context, 1, &(struct iocb *){&request}), 1);
    assert_int_equal(syscall(SYS_io_getevents, context, 1, 1, &done, NULL), 1);
    assert_int_equal(done.res, 4);
    assert_goes_on(fd, other);
}

TEST(preadv2_is_served)
{
    int fd = open_with_an_echo();
    char data[8];

    assert_int_equal(preadv2(fd, &(struct iovec){data, sizeof(data)}, 1, -1, 0), 4);
    assert_int_equal(echoes_by_udpdk(fd), getenv("UDPDK_CONFIG") != NULL);
    assert_int_equal(fetch_echo(fd), getenv("UDPDK_CONFIG") != NULL);
    assert_int_equal(preadv2(fd, &(struct iovec){data, sizeof(data)}, 1, -1, RWF_NOWAIT), 4);
    close(fd);
}

static int receive_by(struct io_uring *ring, int fd)
{
    char data[8];
    struct io_uring_cqe *done;

    io_uring_prep_recv(io_uring_get_sqe(ring), fd, data, sizeof(data), MSG_DONTWAIT);
    assert_int_equal(io_uring_submit(ring), 1);
    assert_int_equal(io_uring_wait_cqe(ring, &done), 0);

    int result = done->res;

    io_uring_cqe_seen(ring, done);
    return result;
}

/* The last case, since it leaves no socket to udpdk. */
TEST(by_io_uring)
{
    int fd = open_with_an_echo();
    struct io_uring_params params = {0};
    struct io_uring ring;
    int result = getenv("RING_BY_SYSCALL") ? (int)syscall(SYS_io_uring_setup, 1, &params)
                                           : io_uring_queue_init(1, &ring, 0);

    if (result < 0 && getenv("UDPDK_CONFIG") == NULL) {
        print_message("optional: the kernel refuses io_uring\n");
        skip();
    }
    if (result > 0) {
        assert_int_equal(io_uring_queue_mmap(result, &params, &ring), 0);
        ring.ring_fd = ring.enter_ring_fd = result;
    }
    assert_true(result >= 0);
    assert_int_equal(receive_by(&ring, fd), 4);
    fd = open_connected();
    fetch_echo(fd);
    assert_int_equal(receive_by(&ring, fd), 4);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(by_posix_spawn), cmocka_unit_test(by_system_and_popen),
        cmocka_unit_test(by_vfork),       cmocka_unit_test(by_a_fork_without_handlers),
        cmocka_unit_test(by_scm_rights),  cmocka_unit_test(by_splice_and_sendfile),
        cmocka_unit_test(by_io_submit),   cmocka_unit_test(preadv2_is_served),
        cmocka_unit_test(by_io_uring),
    };

    if (argc > 1 && strcmp(argv[1], "read") == 0)
        return !reads_both(INHERITED);
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    snprintf(self, sizeof(self), "/proc/%d/exe", getpid());
    return cmocka_run_group_tests(tests, NULL, NULL);
}
