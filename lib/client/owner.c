/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/client/owner.h"

#include "lib/base/thread.h"
#include "lib/client/client_state.h"
#include "poller/base/heap.h"

#include <poll.h>
#include <rte_random.h>
#include <stdlib.h>
#include <sys/eventfd.h>

enum { FD_STOP, FD_LISTENER, FD_TENANTS, FD_COUNT = FD_TENANTS + MAX_TENANTS };

static struct {
    bool is_open;
    bool is_serving;
    pthread_t thread;
    const char *name;
    struct welcome welcome;
    size_t reserve; /* bytes of DPDK's heap to take before the first tenant comes */
    struct pollfd fds[FD_COUNT];
    struct lease *leases[MAX_TENANTS];
    _Atomic pid_t pids[MAX_TENANTS];
} landlord;

static void refuse(struct welcome *welcome, int error, const char *reason)
{
    welcome->refusal = error;
    snprintf(welcome->reason, sizeof(welcome->reason), "%s", reason);
}

static void make_lease(struct welcome *welcome, unsigned place, int connection)
{
    struct lease *lease = calloc(1, sizeof(*lease));
    struct ucred peer = {0};

    heap_reserve(landlord.reserve);
    landlord.reserve = 0;

    int result = lease ? tenant_admit(welcome->shared, place + 1) : -ENOMEM;

    if (result < 0) {
        refuse(welcome, -result,
               result == -ENOMEM ? "it is out of memory; reserve more hugepages"
                                 : "it has failed; restart its first member");
        free(lease);
        return;
    }
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    lease->shared = welcome->shared;
    lease->number = welcome->number = place + 1;
    landlord.pids[place] = lease->pid = peer.pid;
    landlord.leases[place] = lease;
    landlord.fds[FD_TENANTS + place].fd = connection;
}

static void let_in(void)
{
    struct welcome welcome = landlord.welcome;
    int connection = unix_accept(landlord.fds[FD_LISTENER].fd);
    unsigned place = 0;

    if (connection < 0) {
        sleep_us(US_PER_MS); /* for want of descriptors; the listener stays ready */
        return;
    }
    while (place < MAX_TENANTS && landlord.leases[place])
        place++;
    if (!welcome.refusal && place == MAX_TENANTS)
        refuse(&welcome, EUSERS, "it has as many members as it can have; stop one");
    if (!welcome.refusal)
        make_lease(&welcome, place, connection);
    unix_send(connection, &welcome, sizeof(welcome), -1);
    if (welcome.refusal)
        close_fd(&connection);
}

static void forget(unsigned place)
{
    lease_free(landlord.leases[place]);
    landlord.leases[place] = NULL;
    landlord.pids[place] = 0;
    close_fd(&landlord.fds[FD_TENANTS + place].fd);
}

static void listen_to(unsigned place)
{
    int connection = landlord.fds[FD_TENANTS + place].fd;
    struct tenant_request request;
    int fd;
    ssize_t length = unix_receive(connection, &request, sizeof(request), &fd);

    if (length == sizeof(request)) {
        struct tenant_answer answer = lease_serve(landlord.leases[place], &request, &fd);

        if (unix_send(connection, &answer, sizeof(answer), fd) < 0 && fd >= 0)
            unix_send(connection, &answer, sizeof(answer), -1);
    } else if (length != -EAGAIN) {
        if (!landlord.leases[place]->has_given_notice)
            runtime_forget_process(landlord.name, landlord.pids[place]);
        lease_end(landlord.leases[place]);
        forget(place);
    }
}

static void *serve(void *unused)
{
    struct pollfd *fds = landlord.fds;

    (void)unused;
    pthread_setname_np(pthread_self(), "udpdk-members");
    for (bool stops = false; !stops;) {
        poll(fds, FD_COUNT, -1);
        stops = fds[FD_STOP].revents;
        /* First, so that one who is started again finds its place and its ports free. */
        for (unsigned place = 0; place < MAX_TENANTS; place++)
            if (fds[FD_TENANTS + place].revents)
                listen_to(place);
        if (fds[FD_LISTENER].revents && !stops)
            let_in();
    }
    return NULL;
}

static void write_welcome(const struct instance *instance, const struct plan *plan)
{
    struct welcome *welcome = &landlord.welcome;

    *welcome = (struct welcome){.ports = ports_digest(&instance->config),
                                .shared = instance->shared,
                                .instance = rte_rand()};
    memcpy(welcome->build, instance->shared->build, BUILD_SIZE);
    if (!plan->poller_is_process) {
        welcome->refusal = EEXIST;
        snprintf(welcome->reason, sizeof(welcome->reason),
                 "it cannot be shared, since its poller is a thread (%s); stop it, or choose "
                 "another name",
                 plan->reason);
    }
}

int landlord_start(struct instance *instance, const struct plan *plan, struct problem *problem)
{
    struct unix_address address = landlord_address(&instance->runtime);
    struct pollfd *fds = landlord.fds;

    if (!instance->config.name[0])
        return 0;
    write_welcome(instance, plan);
    landlord.name = instance->runtime.name;
    landlord.reserve = (plan->megabytes << 20) - pool_bytes(&plan->pool, true);
    for (unsigned i = 0; i < FD_COUNT; i++)
        fds[i] = (struct pollfd){.fd = -1, .events = POLLIN};
    landlord.is_open = true;
    fds[FD_LISTENER].fd = unix_listen(&address, SOCK_SEQPACKET);
    fds[FD_STOP].fd = eventfd(0, EFD_CLOEXEC);

    int result = fds[FD_STOP].fd < 0 ? -errno : RTE_MIN(fds[FD_LISTENER].fd, 0);

    if (result == 0)
        result = thread_start(&landlord.thread, serve, NULL);
    landlord.is_serving = result == 0;
    if (result < 0)
        return PROBLEM(problem, -result, NULL,
                       "cannot listen for other members (%s); check ulimit -a", strerror(-result));
    return 0;
}

void landlord_stop_serving(void)
{
    if (!landlord.is_serving)
        return;
    bell_ring(landlord.fds[FD_STOP].fd);
    pthread_join(landlord.thread, NULL);
    close_fd(&landlord.fds[FD_LISTENER].fd);
    landlord.is_serving = false;
}

void landlord_disown(void)
{
    for (unsigned i = 0; landlord.is_open && i < FD_COUNT; i++)
        close_fd(&landlord.fds[i].fd);
    landlord.is_open = false;
}

bool landlord_stop(void)
{
    bool has_tenants = false;

    landlord_stop_serving();
    for (unsigned place = 0; place < MAX_TENANTS; place++) {
        if (landlord.leases[place]) {
            has_tenants = true;
            forget(place);
        }
    }
    landlord_disown();
    return has_tenants;
}

unsigned landlord_list_tenants(pid_t pids[MAX_TENANTS])
{
    unsigned count = 0;

    for (unsigned place = 0; place < MAX_TENANTS; place++)
        if ((pids[count] = landlord.pids[place]) != 0)
            count++;
    return count;
}
