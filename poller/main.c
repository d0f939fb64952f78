/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-poller: the poller as a process. The library starts it; see protocol.h. */
#include "poller/base/dpdk.h"
#include "poller/base/dpdk_log.h"
#include "poller/base/memory_map.h"
#include "poller/base/protocol.h"
#include "poller/base/runtime.h"
#include "poller/base/unix_socket.h"
#include "poller/engine/instance.h"
#include "poller/net/reinject.h"
#include "poller/port/files.h"

#include <pthread.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define OTHER_BUILD "udpdk-poller is from another build than the library"

/* The dead owner's state may be anything. */
enum { LAST_FLUSH_S = 3 };

static struct runtime runtime = {.lock = POLLER_FD_FOLDER_LOCK};
static struct shared *shared;
static sem_t may_poll;
static int connections[MAX_PORTS] = {-1, -1, -1, -1};

static void send_answer(const char *text)
{
    send(POLLER_FD_LIFELINE, text, strlen(text), MSG_NOSIGNAL);
}

/* Not rte_eal_cleanup(): in a secondary process it would close the application's ports. */
static _Noreturn void fail(const char *reason)
{
    send_answer(reason);
    _exit(EXIT_FAILURE);
}

static void drop_port(unsigned port)
{
    port_files_drop(port, close_fd);
    close_fd(&connections[port]);
    /* A memif port maps or unmaps its rings in this process when it is asked for its link. */
    if (!shared->ports[port].rings)
        (void)!dpdk.rte_eth_link_get_nowait(shared->ports[port].id, &(struct rte_eth_link){0});
}

static int obey(struct poller_request request, int fd)
{
    switch (request.verb) {
    case POLLER_TAKE_DOORBELL:
        doorbells.numbered[request.number] = fd;
        return fd;
    case POLLER_DROP_DOORBELL:
        return close(atomic_exchange(&doorbells.numbered[request.number], -1));
    case POLLER_TAKE_REINJECT_FILE:
        return reinject_files[request.number] = fd;
    case POLLER_DROP_PORT:
        drop_port(request.number);
        return 0;
    case POLLER_TAKE_PORT_FILE:
        return fd < 0 ? fd
                      : port_files_add(request.number, shared->ports[request.number].rings, fd);
    case POLLER_TAKE_CONNECTION:
        return connections[request.number] = fd;
    default:
        return sem_post(&may_poll);
    }
}

/* As with kernel sockets, a send that has returned is delivered however its program ends. */
static void send_what_is_left(void)
{
    sigset_t none;

    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    signal(SIGALRM, SIG_DFL);
    alarm(LAST_FLUSH_S);
    engine_watch_holder(HOLDER_OWNER, POLLER_FD_LIFELINE);
    if (engine_lock(shared->engines[0]) < 0)
        return;
    for (struct sock *sock = shared->socks; sock < shared->socks + MAX_SOCKETS; sock++)
        if (sock_tx_length(sock) > 0)
            engine_mark_pending(engine_of_sock(shared, sock), sock);
    engine_unlock(shared->engines[0]);
    engines_flush(shared);
}

/* Runs from before the EAL starts, which would wait for seconds on a dead application. */
static void *follow_owner(void *unused)
{
    struct poller_request request;
    bool has_started = false;
    int fd;

    (void)unused;
    while (unix_receive(POLLER_FD_LIFELINE, &request, sizeof(request), &fd) > 0) {
        int result = obey(request, fd);

        if (result < 0 && has_started && request.verb == POLLER_TAKE_PORT_FILE)
            _exit(EXIT_FAILURE); /* the next one refuses at its start, and a thread takes over */
        send_answer(result >= 0 ? POLLER_OK
                    : fd < 0    ? "it is out of descriptors"
                                : "Linux before 6.4 cannot share AF_XDP's rings");
        has_started |= request.verb == POLLER_START;
    }
    if (has_started)
        send_what_is_left();
    runtime_release(&runtime);
    _exit(EXIT_SUCCESS);
}

static void map_memory(void)
{
    struct memory_map map;
    int fds[MAX_MEMORY_REGIONS];
    unsigned count = MAX_MEMORY_REGIONS;

    if (unix_receive_fds(POLLER_FD_LIFELINE, &map, sizeof(map), fds, &count) != sizeof(map) ||
        count != map.count || memory_map_attach(&map, fds) < 0)
        fail("udpdk-poller cannot map the instance's memory");
}

static void attach_to_eal(int argc, char **argv)
{
    if (dpdk.rte_eal_init(argc, argv) < 0)
        fail(log_cause(*dpdk.error()));
    if (!dpdk.rte_mem_virt2memseg(shared, NULL) || !build_is_ours(shared->build))
        fail(OTHER_BUILD);
    if (pool_attach(shared->pool) < 0)
        fail("the application loads DPDK's mempool drivers in an order of its own");
    /* gve in DPDK 22.11 attaches, and leaves its burst functions unset. */
    for (unsigned i = 0; i < shared->port_count; i++)
        if (!dpdk.rte_eth_dev_is_valid_port(shared->ports[i].id) ||
            !dpdk.has_bursts(shared->ports[i].id))
            fail("the driver does not attach to its port in a secondary process");
}

static void *run_loop(void *first_engine)
{
    while (sem_wait(&may_poll) < 0)
        continue;
    sem_post(&may_poll);
    return poller_run(first_engine);
}

static _Noreturn void attach(const char *folder, const char *address, int argc, char **argv)
{
    pthread_t follower;
    pthread_t loops[MAX_ENGINES] = {0};

    snprintf(runtime.folder, sizeof(runtime.folder), "%s", folder);
    snprintf(runtime.name, sizeof(runtime.name), "%s", basename(folder));
    sem_init(&may_poll, 0, 0);
    if (argc == 0)
        map_memory();
    if (sscanf(address, "%p", (void **)&shared) != 1 ||
        pthread_create(&follower, NULL, follow_owner, NULL) != 0)
        fail("udpdk-poller cannot follow its application");
    if (argc > 0)
        attach_to_eal(argc, argv);
    else if (!build_is_ours(shared->build))
        fail(OTHER_BUILD);
    clock_set_rate(shared->ticks_per_us);
    for (unsigned i = 0; i < shared->engine_count; i++)
        doorbells.pollers[i] = POLLER_FD_OWN_DOORBELLS + (int)i;
    engine_set_apart();
    spill_memory_attach(POLLER_FD_SPILL_MEMORY);
    holder_become(HOLDER_POLLER);
    for (unsigned i = 1; i < shared->loop_count; i++)
        if (pthread_create(&loops[i], NULL, run_loop, shared->engines[i]) != 0)
            fail("udpdk-poller cannot start a thread");
    send_answer(POLLER_OK);
    run_loop(shared->engines[0]);
    for (unsigned i = 1; i < shared->loop_count; i++)
        pthread_join(loops[i], NULL);
    _exit(EXIT_SUCCESS);
}

static void reject_arguments(void)
{
    fail(log_cause(EINVAL));
}

static void reject_usage(const char *program)
{
    (void)program;
    reject_arguments();
}

/*
 * The library adds a driver that does not exist, which ends the EAL just after the parsing. On a
 * bad option DPDK calls the usage hook, or from 25.11 on exit().
 */
static _Noreturn void check(int argc, char **argv)
{
    dpdk.rte_set_application_usage_hook(reject_usage);
    atexit(reject_arguments);
    dpdk.rte_eal_init(argc, argv);
    send_answer(POLLER_OK);
    _exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--version") == 0)
        return puts("udpdk-poller " UDPDK_VERSION) < 0;

    const char *fault = dpdk_load();

    if (fault)
        fail(fault);
    /* All daemons have one user, and a client can subvert its own instance. */
    if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)
        prctl(PR_SET_DUMPABLE, 0);
    log_capture_dpdk();
    if (argc > 3 && strcmp(argv[1], POLLER_ATTACH) == 0)
        attach(argv[2], argv[3], argc - 4, argv + 4);
    if (argc > 2 && strcmp(argv[1], POLLER_CHECK) == 0)
        check(argc - 2, argv + 2);
    fputs("udpdk-poller is started by libudpdk, and is of no use on its own.\n", stderr);
    return 2;
}
