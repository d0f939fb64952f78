/* SPDX-License-Identifier: BSD-3-Clause */
/* What programs do with their process. test_preload.py names a case, and it exits with 0. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(condition) require(condition, #condition)

enum { PATIENCE_MS = 10000 };

static const char *variant;

static void require(int holds, const char *text)
{
    if (!holds) {
        dprintf(STDOUT_FILENO, "failed: %s\n", text);
        abort();
    }
}

static int is_variant(const char *name)
{
    return strcmp(variant, name) == 0;
}

static int is_open(int fd)
{
    return fcntl(fd, F_GETFD) >= 0;
}

static void await_success(pid_t child)
{
    int status = -1;

    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

/* Under --loopback. The datagram waits in udpdk, not in the kernel. */
static int open_with_a_datagram(int flags)
{
    struct sockaddr_in self = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_DGRAM | flags, 0);
    int in_kernel = -1;

    REQUIRE(bind(fd, (struct sockaddr *)&self, sizeof(self)) == 0);
    REQUIRE(getsockname(fd, (struct sockaddr *)&self, &(socklen_t){sizeof(self)}) == 0);
    REQUIRE(sendto(fd, "x", 1, 0, (struct sockaddr *)&self, sizeof(self)) == 1);
    REQUIRE(syscall(SYS_ioctl, fd, FIONREAD, &in_kernel) == 0 && in_kernel == 0);
    return fd;
}

static void take_datagram(int fd)
{
    REQUIRE(poll(&(struct pollfd){fd, POLLIN, 0}, 1, PATIENCE_MS) == 1);
    REQUIRE(recv(fd, &(char){0}, 1, 0) == 1);
}

static void *open_a_socket(void *unused)
{
    REQUIRE(socket(AF_INET, SOCK_DGRAM, 0) >= 0);
    return unused;
}

/* ---- How it ends ---- */

static void forbid_removing_files(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_unlinkat, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_THREAD),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    open_a_socket(NULL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}) == 0);
    if (is_variant("offends"))
        unlinkat(-1, "", 0);
}

static pthread_t main_thread;

static void *outlive_main(void *unused)
{
    pthread_join(main_thread, NULL);
    usleep(250000); /* the process must not end meanwhile */

    int fd = socket(AF_INET, SOCK_DGRAM, 0);

    REQUIRE(fd >= 0 && close_range((unsigned)fd, (unsigned)fd, 0) == 0 && !is_open(fd));
    printf("done\n"); /* only exit() writes it */
    return unused;
}

static void end_main_first(void)
{
    main_thread = pthread_self();
    if (is_variant("started"))
        open_a_socket(NULL);
    pthread_create(&(pthread_t){0}, NULL, outlive_main, NULL);
    pthread_exit(NULL);
}

static void become_a_daemon(void)
{
    int fd = open_with_a_datagram(0);
    pid_t parent = getpid();

    if (is_variant("daemon"))
        REQUIRE(daemon(0, 1) == 0 && getsid(0) == getpid());
    else if (fork() != 0)
        (is_variant("exit") ? exit : _exit)(0);
    while (getppid() == parent)
        usleep(1000);
    take_datagram(fd);
    printf("done\n");
}

/* ---- Other programs ---- */

static void hand_a_socket_on(void)
{
    char *const words[] = {"sh", "-c", "test $(timeout 10 head -c1 <&9)$V = xy", NULL};
    char *const environment[] = {"V=y", NULL};
    int kept = open_with_a_datagram(SOCK_CLOEXEC);
    int in_kernel = -1;

    for (int call = 0; call < 9; call++) {
        REQUIRE(dup2(open_with_a_datagram(SOCK_CLOEXEC), 9) == 9);

        pid_t child = fork();

        if (child != 0) {
            await_success(child);
            continue;
        }
        if (call < 4)
            setenv("V", "y", 1);
        _exit(call == 0   ? execv("/bin/sh", words)
              : call == 1 ? execvp("sh", words)
              : call == 2 ? execl("/bin/sh", words[0], words[1], words[2], NULL)
              : call == 3 ? execlp("sh", words[0], words[1], words[2], NULL)
              : call == 4 ? execle("/bin/sh", words[0], words[1], words[2], NULL, environment)
              : call == 5 ? execve("/bin/sh", words, environment)
              : call == 6 ? execvpe("sh", words, environment)
              : call == 7 ? fexecve(open("/bin/sh", O_RDONLY), words, environment)
                          : execveat(AT_FDCWD, "/bin/sh", words, environment, 0));
    }
    REQUIRE(syscall(SYS_ioctl, kept, FIONREAD, &in_kernel) == 0 && in_kernel == 0);
}

/* ---- While DPDK starts ---- */

static pthread_t starter;
static int start_lock;
static _Atomic int start_goes_on;

/* Returns once the start has taken the low numbers. It then waits for the lock on its folder. */
static void begin_the_start(void)
{
    mkdir("/run/udpdk", 0700);
    start_lock = open("/run/udpdk", O_RDONLY);
    REQUIRE(flock(start_lock, LOCK_EX) == 0);
    pthread_create(&starter, NULL, open_a_socket, NULL);
    while (!is_open(511))
        usleep(1000);
}

static void *finish_the_start(void *unused)
{
    usleep(50000);
    start_goes_on = 1;
    flock(start_lock, LOCK_UN);
    pthread_join(starter, NULL);
    return unused;
}

static void interrupt_the_start(void)
{
    pthread_t finisher;

    begin_the_start();
    pthread_create(&finisher, NULL, finish_the_start, NULL);
    if (is_variant("pthread_exit"))
        pthread_exit(NULL);

    pid_t child = fork();

    if (child == 0)
        _exit(!start_goes_on);
    pthread_join(finisher, NULL);
    await_success(child);
}

static void open_during_the_start(void)
{
    begin_the_start();

    const int fds[] = {open("/dev/null", O_RDONLY), socket(AF_UNIX, SOCK_DGRAM, 0), eventfd(0, 0),
                       dup2(STDIN_FILENO, 100)};

    finish_the_start(NULL);
    for (size_t i = 0; i < sizeof(fds) / sizeof(fds[0]); i++)
        REQUIRE(is_open(fds[i]) && close(fds[i]) == 0 && !is_open(fds[i]));
    for (int fd = 3; fd < 2048; fd++)
        close(fd);
    take_datagram(open_with_a_datagram(0));
    printf("ready\n");
    fflush(stdout);
    while (access(variant, F_OK) < 0)
        usleep(1000);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        {"seccomp", forbid_removing_files}, {"pthread_exit", end_main_first},
        {"daemon", become_a_daemon},        {"exec", hand_a_socket_on},
        {"interrupt", interrupt_the_start}, {"open", open_during_the_start},
    };

    variant = argc > 2 ? argv[2] : "";
    for (size_t i = 0; argc > 1 && i < sizeof(cases) / sizeof(cases[0]); i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            return 0;
        }
    }
    return 2;
}
