/* SPDX-License-Identifier: BSD-3-Clause */
/* What a child does with its parent's sockets, and what that costs the parent. */
#include "tests/api/preloaded.h"

#include <spawn.h>
#include <sys/epoll.h>
#include <sys/wait.h>

static void assert_succeeds(pid_t child)
{
    int status = -1;

    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

TEST(a_child_that_only_closes_costs_the_parent_nothing)
{
    int fd = open_connected();
    pid_t child = fork();

    if (child == 0) {
        close(fd);
        closefrom(3);
        _exit(0);
    }
    assert_succeeds(child);
    assert_int_equal(ioctl(fd, FIOCLEX), 0);
    assert_int_equal(posix_spawnp(&child, "true", NULL, NULL, (char *[]){"true", NULL}, environ),
                     0);
    assert_succeeds(child);
    assert_true(echoes_by_udpdk(fd));
    close(fd);
}

/* As Python's subprocess does. */
TEST(nor_does_one_that_shares_its_memory)
{
    int fd = open_connected();
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork) */
    pid_t child = vfork();

    if (child == 0) {
        dup2(STDIN_FILENO, fd);
        close(fd);
        close_range(3, ~0U, 0);
        _exit(0);
    }
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork) */
    assert_succeeds(child);
    assert_true(echoes_by_udpdk(fd));
    close(fd);
}

TEST(a_child_takes_what_its_parent_has_seen)
{
    int fd = open_connected();
    int other = open_connected();

    assert_true(fetch_echo(fd));

    pid_t child = fork();

    if (child == 0)
        _exit(!takes_echo(fd, MSG_DONTWAIT) || send(fd, "echo", 4, 0) != 4);
    assert_succeeds(child);
    assert_true(takes_echo(fd, 0));
    assert_true(echoes_by_udpdk(fd));
    assert_true(echoes_by_udpdk(other));
    closefrom(fd);
}

TEST(even_if_the_parent_closes_the_socket_first)
{
    int fd = open_connected();
    int go[2];

    assert_true(fetch_echo(fd));
    assert_int_equal(pipe(go), 0);

    pid_t child = fork();

    if (child == 0)
        _exit(read(go[0], &(char){0}, 1) != 1 || !takes_echo(fd, 0));
    close(fd);
    assert_int_equal(write(go[1], "", 1), 1);
    assert_succeeds(child);
    closefrom(fd);
}

TEST(an_inherited_set_reports_its_sockets)
{
    int set = epoll_create1(0);
    int fd = open_connected();
    struct epoll_event event = {EPOLLIN, {.u32 = 7}};

    assert_int_equal(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event), 0);
    assert_true(fetch_echo(fd));

    pid_t child = fork();

    if (child == 0)
        _exit(epoll_wait(set, &event, 1, PATIENCE_MS) != 1 || event.data.u32 != 7);
    assert_succeeds(child);
    assert_int_equal(epoll_wait(set, (struct epoll_event[2]){0}, 2, 0), 1);
    assert_true(takes_echo(fd, 0));
    closefrom(set);
}

TEST(a_childs_new_sockets_work)
{
    pid_t child = fork();

    if (child == 0)
        _exit(!echoes_by_udpdk(open_connected()));
    assert_succeeds(child);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_that_only_closes_costs_the_parent_nothing),
        cmocka_unit_test(nor_does_one_that_shares_its_memory),
        cmocka_unit_test(a_child_takes_what_its_parent_has_seen),
        cmocka_unit_test(even_if_the_parent_closes_the_socket_first),
        cmocka_unit_test(an_inherited_set_reports_its_sockets),
        cmocka_unit_test(a_childs_new_sockets_work),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
