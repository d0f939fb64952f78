/* SPDX-License-Identifier: BSD-3-Clause */
/* What programs do with their process. A scenario names a case, and it exits with 0. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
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

/* ---- How it ends ---- */

static void forbid(unsigned call)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_THREAD),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}) == 0);
}

static void install_a_filter(void)
{
    if (is_variant("first")) {
        forbid(SYS_clone3);
        forbid(SYS_connect);
    }
    take_datagram(open_with_a_datagram(0));
    forbid(SYS_unlinkat);
    if (is_variant("offends"))
        unlinkat(-1, "", 0);
}

static pthread_t main_thread;

static void *outlive_main(void *unused)
{
    pthread_join(main_thread, NULL);
    take_datagram(open_with_a_datagram(0));
    printf("done\n"); /* only exit() writes it */
    return unused;
}

static void end_main_first(void)
{
    main_thread = pthread_self();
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

/* ---- Towards the peer, which has 192.0.2.2 ---- */

static int open_to_the_peer(void)
{
    struct sockaddr_in peer = {AF_INET, htons(10002), {inet_addr("192.0.2.2")}, {0}};
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    REQUIRE(connect(fd, (struct sockaddr *)&peer, sizeof(peer)) == 0);
    return fd;
}

static void send_and_end(void)
{
    int fd = open_to_the_peer();

    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    for (unsigned char number = 0; number < 100; number++)
        REQUIRE(send(fd, &number, 1, 0) == 1);
    if (is_variant("_exit"))
        _exit(0);
    if (is_variant("exec"))
        execlp("busybox", "true", NULL);
    if (is_variant("abort"))
        abort();
    raise(SIGKILL);
}

static void echo_once(int fd)
{
    REQUIRE(send(fd, "x", 1, 0) == 1);
    take_datagram(fd);
}

/* Both act on the calling thread alone. The test looks at the others, and then sends the echo. */
static void confine_itself(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    int fd = open_to_the_peer();

    REQUIRE(syscall(SYS_capset, &header, (struct __user_cap_data_struct[2]){0}) == 0);
    forbid(SYS_unlinkat);
    echo_once(fd);
    echo_once(open_to_the_peer());
}

/* As libuv's test watcher_cross_stop does. */
static void fill_a_tight_limit(void)
{
    enum { SOCKETS = 2500, SPARE = 32, LIBUVS_OWN = 8 };
    struct sockaddr_in any = {AF_INET, 0, {0}, {0}};
    int set = epoll_create1(0);
    int fd = -1;

    REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){SOCKETS + SPARE, SOCKETS + SPARE}) == 0);
    for (int i = 0; i < LIBUVS_OWN; i++)
        REQUIRE(eventfd(0, 0) >= 0);
    for (int i = 0; i < SOCKETS; i++) {
        fd = socket(AF_INET, SOCK_DGRAM, 0);
        REQUIRE(bind(fd, (struct sockaddr *)&any, sizeof(any)) == 0);
        REQUIRE(epoll_ctl(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {0}}) == 0);
    }
    close(fd);
    echo_once(open_to_the_peer());
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        {"seccomp", install_a_filter}, {"pthread_exit", end_main_first},
        {"daemon", become_a_daemon},   {"exec", hand_a_socket_on},
        {"burst", send_and_end},       {"confine", confine_itself},
        {"limit", fill_a_tight_limit},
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
