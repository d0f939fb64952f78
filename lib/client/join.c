/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/client/join.h"

#include "lib/base/thread.h"
#include "lib/client/remote.h"
#include "lib/fd/descriptor.h"
#include "lib/fd/doorbells.h"
#include "poller/engine/instance.h"

#include <poll.h>

enum { WELCOME_TIMEOUT_MS = 10000 };

static int connection = -1;
static struct welcome welcome;
static uint64_t attached_to; /* the instance whose memory this process's EAL has mapped */
static pthread_t waiter;
static bool has_waiter;
static _Atomic bool is_leaving;

int join_connect(const struct runtime *runtime)
{
    struct unix_address address = owner_address(runtime);

    connection = unix_connect(&address, SOCK_SEQPACKET);
    return RTE_MIN(connection, 0);
}

int join_read_welcome(const struct config *config, bool eal_is_running, struct problem *problem)
{
    ssize_t length = wait_for_fd(connection, POLLIN, WELCOME_TIMEOUT_MS)
                         ? recv(connection, &welcome, sizeof(welcome), 0)
                         : -1;
    const char *fault = NULL;

    if (length < BUILD_SIZE)
        fault = "it does not answer; try again, or choose another name";
    else if (length != sizeof(welcome) || !build_is_ours(welcome.build))
        fault = "it has another version of udpdk; stop it, or choose another name";
    else if (welcome.refusal)
        return PROBLEM(problem, welcome.refusal, "name", "a running instance has this name, and %s",
                       welcome.reason);
    else if (welcome.ports != ports_digest(config))
        fault = "it has other devices or addresses; give the same, or choose another name";
    else if (eal_is_running && attached_to != welcome.instance)
        fault = "DPDK is already running in this process, so it cannot join; restart the program";
    return fault
               ? PROBLEM(problem, EEXIST, "name", "a running instance has this name, and %s", fault)
               : 0;
}

static int fetch_descriptors(const struct shared *shared)
{
    int result = 0;
    int fd;

    while (doorbells.poller_count < shared->engine_count &&
           (result = remote_fetch(REQUEST_POLLER_DOORBELL, (int)doorbells.poller_count, &fd)) == 0)
        doorbells.pollers[doorbells.poller_count++] = fd;
    if (result < 0 || (result = remote_fetch(REQUEST_SPILL_MEMORY, 0, &fd)) < 0)
        return result;
    fd = descriptor_move_to_hiding(fd);
    spill_memory_attach(fd);
    return RTE_MIN(fd, 0);
}

static void *await_owner_exit(void *argument)
{
    struct shared *shared = argument;

    pthread_setname_np(pthread_self(), "udpdk-member");
    while (!wait_for_fd(connection, POLLRDHUP, INT_MAX))
        continue;
    if (!atomic_load(&is_leaving)) {
        atomic_store(&shared->failed, true);
        log_error(
            "the instance's first member has ended; sockets fail until this program restarts");
        sleepers_wake_all(&shared->sleepers);
        readyfds_ring_all();
    }
    return NULL;
}

int join_attach(struct shared **attached, struct problem *problem)
{
    struct shared *shared = welcome.shared;

    if (!rte_mem_virt2memseg(shared, NULL) || pool_attach(shared->pool) < 0)
        return PROBLEM(problem, ENOTSUP, "eal_args",
                       "DPDK is set up otherwise than in the instance's first member; give the "
                       "same arguments");
    attached_to = welcome.instance;
    instance_ops = &remote_instance_ops;
    engine_set_role(ENGINE_CLIENT);
    clock_calibrate();
    remote_connect(connection, welcome.number);
    atomic_store(&is_leaving, false);

    int result = fetch_descriptors(shared);

    if (result == 0)
        result = thread_start(&waiter, await_owner_exit, shared);
    if (result < 0)
        return PROBLEM(problem, -result, "name", "cannot join the instance (%s); try again",
                       strerror(-result));
    has_waiter = true;
    *attached = shared;
    return 0;
}

void join_end(void)
{
    remote_connect(-1, 0);
    if (attached_to) /* with no wait for the answer, from an owner that may be stopped */
        unix_send(connection, &(struct client_request){.verb = REQUEST_TO_LEAVE},
                  sizeof(struct client_request), -1);
    if (has_waiter) {
        /* Our own direction only: the owner must not hear of it while the thread is at work. */
        atomic_store(&is_leaving, true);
        shutdown(connection, SHUT_RD);
        pthread_join(waiter, NULL);
        has_waiter = false;
    }
    close_fd(&connection);
    engine_set_role(ENGINE_OWNER);
}

void join_disown(void)
{
    close_fd(&connection);
}
