/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-poller: the poller as a DPDK secondary process. The library starts it; see protocol.h. */
#include "poller/base/log.h"
#include "poller/base/protocol.h"
#include "poller/base/runtime.h"
#include "poller/base/unix_socket.h"
#include "poller/engine/instance.h"
#include "poller/shm/pool.h"

#include <poll.h>
#include <pthread.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static struct runtime runtime = {.lock = POLLER_FD_FOLDER_LOCK};
static struct shared *shared;
static _Atomic bool is_attached; /* `shared` is mapped */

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

/* A memif port maps or unmaps its rings in this process when it is asked for its link. */
static void sync_links(void)
{
    for (unsigned i = 0; i < shared->port_count; i++) {
        struct rte_eth_link link;

        if (rte_eth_link_get_nowait(shared->ports[i].id, &link) < 0)
            continue;
    }
}

/* False if the application has gone. */
static bool await_request(struct poller_request *request, int *fd)
{
    do
        if (atomic_load(&is_attached))
            atomic_fetch_add(&shared->poller_beats, 1);
    while (!wait_for_fd(POLLER_FD_LIFELINE, POLLIN, POLLER_HEARTBEAT_MS));
    return unix_receive(POLLER_FD_LIFELINE, request, sizeof(*request), fd) > 0;
}

/* Runs from before the EAL starts, which would wait for seconds on a dead application. */
static void *follow_application(void *unused)
{
    struct poller_request request;
    int fd;

    (void)unused;
    while (await_request(&request, &fd)) {
        if (request.verb == POLLER_SYNC_LINKS)
            sync_links();
        else if (request.verb == POLLER_TAKE_DOORBELL)
            doorbells.numbered[request.doorbell] = fd;
        else
            close(atomic_exchange(&doorbells.numbered[request.doorbell], -1));
        send_answer(request.verb == POLLER_TAKE_DOORBELL && fd < 0 ? "out of descriptors"
                                                                   : POLLER_OK);
    }
    runtime_release(&runtime);
    _exit(EXIT_SUCCESS);
}

static void check_attachment(void)
{
    if (!rte_mem_virt2memseg(shared, NULL) || !build_is_ours(shared->build))
        fail("udpdk-poller is from another build than the library");
    if (pool_attach(shared->pool) < 0)
        fail("the application loads DPDK's mempool drivers in an order of its own");
    for (unsigned i = 0; i < shared->port_count; i++)
        if (!rte_eth_dev_is_valid_port(shared->ports[i].id))
            fail("the driver does not attach to its port in a secondary process");
}

static _Noreturn void attach(const char *folder, const char *address, int argc, char **argv)
{
    pthread_t follower;
    pthread_t loops[MAX_ENGINES] = {0};

    snprintf(runtime.folder, sizeof(runtime.folder), "%s", folder);
    snprintf(runtime.name, sizeof(runtime.name), "%s", basename(folder));
    if (sscanf(address, "%p", (void **)&shared) != 1 ||
        pthread_create(&follower, NULL, follow_application, NULL) != 0)
        fail("udpdk-poller cannot follow its application");
    if (rte_eal_init(argc, argv) < 0)
        fail(log_cause(rte_errno));
    check_attachment();
    atomic_store(&is_attached, true);
    clock_calibrate();
    for (unsigned i = 0; i < shared->engine_count; i++)
        doorbells.pollers[i] = POLLER_FD_OWN_DOORBELLS + (int)i;
    doorbells.watcher = POLLER_FD_WATCHER_DOORBELL;
    spill_memory_attach(POLLER_FD_SPILL_MEMORY);
    engine_set_role(ENGINE_POLLER);
    for (unsigned i = 1; i < shared->loop_count; i++)
        if (pthread_create(&loops[i], NULL, poller_run, shared->engines[i]) != 0)
            fail("udpdk-poller cannot start a thread");
    send_answer(POLLER_OK);
    poller_run(shared->engines[0]);
    for (unsigned i = 1; i < shared->loop_count; i++)
        pthread_join(loops[i], NULL);
    _exit(EXIT_SUCCESS);
}

static void reject_arguments(const char *program)
{
    (void)program;
    fail(log_cause(EINVAL));
}

/* The library adds a driver that does not exist, which ends the EAL just after the parsing. */
static _Noreturn void check(int argc, char **argv)
{
    rte_set_application_usage_hook(reject_arguments);
    rte_eal_init(argc, argv);
    send_answer(POLLER_OK);
    _exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
    log_capture_dpdk();
    if (argc > 4 && strcmp(argv[1], POLLER_ATTACH) == 0)
        attach(argv[2], argv[3], argc - 4, argv + 4);
    if (argc > 2 && strcmp(argv[1], POLLER_CHECK) == 0)
        check(argc - 2, argv + 2);
    fputs("udpdk-poller is started by libudpdk, and is of no use on its own.\n", stderr);
    return 2;
}
