/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * `failing_start FILE [FUNCTION]...`: fails each call that the library makes, during a start, of
 * the functions below, one start after the other. Each must leave the process as it was, and able
 * to start. With names, only those fail, and each start has a process of its own, and so a first
 * EAL.
 */
#include <bpf/libbpf.h>
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <net/if.h>
#include <pthread.h>
#include <rte_bus_vdev.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_malloc.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <udpdk/observe.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

/* The memif driver keeps 27 KB at each close. The least of ours is over this. */
enum { DRIVERS_LOSS = 32 << 10 };

enum outcome { SURVIVED, FAILED_CLEANLY, RAN_OUT_OF_CALLS, LEFT_SOMETHING };

static atomic_int calls_to_go; /* until the one that fails; zero once it has */
static const char *failed = "";
static char **only;
static int errors_logged;

static bool is_due(const char *name, void *caller)
{
    bool is_named = !only[0];
    Dl_info object;

    for (char **each = only; *each; each++)
        is_named |= strcmp(*each, name) == 0;
    if (!is_named || calls_to_go <= 0 || !dladdr(caller, &object) ||
        !strstr(object.dli_fname, "libudpdk") || --calls_to_go > 0)
        return false;
    failed = name;
    errno = rte_errno = ENOMEM;
    return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name) */
#define FALLIBLE(type, name, failure, parameters, ...)                     \
    __attribute__((visibility("default"))) type name parameters            \
    {                                                                      \
        if (only && is_due(#name, __builtin_return_address(0)))            \
            return failure;                                                \
        return ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))(__VA_ARGS__); \
    }

FALLIBLE(int, eventfd, -1, (unsigned a, int b), a, b)
FALLIBLE(int, epoll_create1, -1, (int a), a)
FALLIBLE(int, socket, -1, (int a, int b, int c), a, b, c)
FALLIBLE(int, socketpair, -1, (int a, int b, int c, int d[2]), a, b, c, d)
FALLIBLE(int, listen, -1, (int a, int b), a, b)
FALLIBLE(int, mkdirat, -1, (int a, const char *b, mode_t c), a, b, c)
FALLIBLE(int, pthread_create, EAGAIN,
         (pthread_t * a, const pthread_attr_t *b, void *(*c)(void *), void *d), a, b, c, d)
FALLIBLE(int, posix_spawn, EAGAIN,
         (pid_t * a, const char *b, const posix_spawn_file_actions_t *c, const posix_spawnattr_t *d,
          char *const e[], char *const f[]),
         a, b, c, d, e, f)
FALLIBLE(void *, rte_zmalloc_socket, NULL, (const char *a, size_t b, unsigned c, int d), a, b, c, d)
FALLIBLE(struct rte_mempool *, rte_mempool_create_empty, NULL,
         (const char *a, unsigned b, unsigned c, unsigned d, unsigned e, int f, unsigned g), a, b,
         c, d, e, f, g)
FALLIBLE(int, rte_mempool_populate_default, -ENOMEM, (struct rte_mempool * a), a)

FALLIBLE(int, rte_vdev_init, -ENOMEM, (const char *a, const char *b), a, b)
FALLIBLE(int, rte_eth_dev_configure, -ENOMEM,
         (uint16_t a, uint16_t b, uint16_t c, const struct rte_eth_conf *d), a, b, c, d)
FALLIBLE(int, rte_eth_rx_queue_setup, -ENOMEM,
         (uint16_t a, uint16_t b, uint16_t c, unsigned d, const struct rte_eth_rxconf *e,
          struct rte_mempool *f),
         a, b, c, d, e, f)
FALLIBLE(int, rte_eth_tx_queue_setup, -ENOMEM,
         (uint16_t a, uint16_t b, uint16_t c, unsigned d, const struct rte_eth_txconf *e), a, b, c,
         d, e)
FALLIBLE(int, rte_eth_dev_start, -ENOMEM, (uint16_t a), a)
FALLIBLE(int, rte_eth_macaddr_get, -ENOMEM, (uint16_t a, struct rte_ether_addr *b), a, b)
FALLIBLE(int, bpf_object__load, -ENOMEM, (struct bpf_object * a), a)
/* NOLINTEND(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name) */

static size_t count_of(const char *pattern)
{
    glob_t found = {0};

    glob(pattern, GLOB_BRACE, NULL, &found);

    size_t count = found.gl_pathc;

    globfree(&found);
    return count;
}

struct holdings {
    size_t descriptors;
    size_t threads;
    size_t heap; /* DPDK's, in bytes */
};

static struct holdings take_stock(void)
{
    struct rte_malloc_socket_stats heap = {0};

    rte_malloc_get_socket_stats(0, &heap);
    return (struct holdings){count_of("/proc/self/fd/*"), count_of("/proc/self/task/*"),
                             heap.heap_allocsz_bytes};
}

/* A thread that has been joined is listed for a moment longer. */
static bool holds_no_more_than(const struct holdings *before)
{
    struct holdings now = take_stock();

    for (int ms = 0; ms < 5000 && now.threads > before->threads; ms++, usleep(1000))
        now = take_stock();
    if (now.descriptors <= before->descriptors && now.threads <= before->threads &&
        now.heap <= before->heap + DRIVERS_LOSS)
        return true;
    fprintf(stderr, "%s: descriptors %zu, %zu; threads %zu, %zu; heap %zu, %zu\n", failed,
            before->descriptors, now.descriptors, before->threads, now.threads, before->heap,
            now.heap);
    return false;
}

static void count_error(int level, const char *message, void *unused)
{
    (void)unused;
    if (level == UDPDK_LOG_ERROR)
        printf("%s: %s\n", failed, message);
    errors_logged += level == UDPDK_LOG_ERROR;
}

static bool works(void)
{
    struct sockaddr_in self = {AF_INET, htons(9), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = udpdk_socket(AF_INET, SOCK_DGRAM, 0);

    return udpdk_bind(fd, (struct sockaddr *)&self, sizeof(self)) == 0 &&
           udpdk_sendto(fd, "x", 1, 0, (struct sockaddr *)&self, sizeof(self)) == 1 &&
           udpdk_recv(fd, NULL, 0, MSG_TRUNC) == 1;
}

/* `before` is NULL if the EAL has not started yet. */
static enum outcome try_to_start(const char *path, int failing_call, const struct holdings *before)
{
    errors_logged = 0;
    calls_to_go = failing_call;

    bool has_started = udpdk_init_file(path) == 0;
    bool has_failed_a_call = atomic_exchange(&calls_to_go, 0) == 0;
    bool is_sound = has_started ? works() : errors_logged == 1;

    if (has_started)
        udpdk_cleanup();
    if (!is_sound || waitpid(-1, NULL, WNOHANG) >= 0 ||
        count_of("/run/{udpdk/*,dpdk/*,hugepages/*}") > 0 ||
        (before && !holds_no_more_than(before)))
        return LEFT_SOMETHING;
    return !has_failed_a_call ? RAN_OUT_OF_CALLS : has_started ? SURVIVED : FAILED_CLEANLY;
}

static enum outcome try_in_a_child(const char *path, int failing_call)
{
    int status = 0;

    if (fork() == 0)
        _exit((int)try_to_start(path, failing_call, NULL));
    return wait(&status) > 0 && WIFEXITED(status) ? (enum outcome)WEXITSTATUS(status)
                                                  : LEFT_SOMETHING;
}

int main(int argc, char **argv)
{
    enum outcome outcome = SURVIVED;
    int failures = 0;
    int call = 1;

    only = argv + 2;
    udpdk_log_to(count_error, NULL);
    if (argc == 2)
        try_to_start(argv[1], INT_MAX, NULL);
    for (; outcome < RAN_OUT_OF_CALLS; call++, failures += outcome == FAILED_CLEANLY)
        outcome = argc == 2 ? try_to_start(argv[1], call, (struct holdings[]){take_stock()})
                            : try_in_a_child(argv[1], call);
    printf("{\"calls\": %d, \"failures\": %d}\n", call - 1, failures);
    return outcome == RAN_OUT_OF_CALLS ? EXIT_SUCCESS : EXIT_FAILURE;
}
