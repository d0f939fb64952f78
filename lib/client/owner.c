/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/client/owner.h"

#include "lib/base/thread.h"
#include "lib/client/client_state.h"
#include "poller/base/heap.h"
#include "poller/engine/instance.h"

#include <poll.h>
#include <rte_random.h>
#include <stdlib.h>
#include <sys/eventfd.h>

enum { FD_STOP, FD_LISTENER, FD_CLIENTS, FD_COUNT = FD_CLIENTS + MAX_CLIENTS };

static struct {
    bool is_open;
    bool is_serving;
    pthread_t thread;
    const char *name;
    struct welcome welcome;
    size_t reserve; /* bytes of DPDK's heap to take before the first client comes */
    struct pollfd fds[FD_COUNT];
    struct client_state *client_states[MAX_CLIENTS];
    _Atomic pid_t pids[MAX_CLIENTS];
} owner;

static void refuse(struct welcome *welcome, int error, const char *reason)
{
    welcome->refusal = error;
    snprintf(welcome->reason, sizeof(welcome->reason), "%s", reason);
}

static void make_client_state(struct welcome *welcome, unsigned place, int connection)
{
    struct client_state *client_state = calloc(1, sizeof(*client_state));
    struct ucred peer = {0};

    heap_reserve(owner.reserve);
    owner.reserve = 0;

    int result = client_state ? client_admit(welcome->shared, place + 1) : -ENOMEM;

    if (result < 0) {
        refuse(welcome, -result,
               result == -ENOMEM ? "it is out of memory; reserve more hugepages"
                                 : "it has failed; restart its first member");
        free(client_state);
        return;
    }
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    client_state->shared = welcome->shared;
    client_state->number = welcome->number = place + 1;
    owner.pids[place] = client_state->pid = peer.pid;
    owner.client_states[place] = client_state;
    owner.fds[FD_CLIENTS + place].fd = connection;
}

static void accept_client(void)
{
    struct welcome welcome = owner.welcome;
    int connection = unix_accept(owner.fds[FD_LISTENER].fd);
    unsigned place = 0;

    if (connection < 0) {
        sleep_us(US_PER_MS); /* for want of descriptors; the listener stays ready */
        return;
    }
    while (place < MAX_CLIENTS && owner.client_states[place])
        place++;
    if (!welcome.refusal && place == MAX_CLIENTS)
        refuse(&welcome, EUSERS, "it has as many members as it can have; stop one");
    if (!welcome.refusal)
        make_client_state(&welcome, place, connection);
    unix_send(connection, &welcome, sizeof(welcome), -1);
    if (welcome.refusal)
        close_fd(&connection);
}

static void forget(unsigned place)
{
    client_state_free(owner.client_states[place]);
    owner.client_states[place] = NULL;
    owner.pids[place] = 0;
    close_fd(&owner.fds[FD_CLIENTS + place].fd);
}

static void serve_client(unsigned place)
{
    int connection = owner.fds[FD_CLIENTS + place].fd;
    struct client_request request;
    int fd;
    ssize_t length = unix_receive(connection, &request, sizeof(request), &fd);

    if (length == sizeof(request)) {
        struct client_answer answer = client_state_serve(owner.client_states[place], &request, &fd);

        if (unix_send(connection, &answer, sizeof(answer), fd) < 0 && fd >= 0)
            unix_send(connection, &answer, sizeof(answer), -1);
    } else if (length != -EAGAIN) {
        if (!owner.client_states[place]->has_left)
            runtime_forget_process(owner.name, owner.pids[place]);
        client_state_end(owner.client_states[place]);
        forget(place);
    }
}

static void *serve(void *unused)
{
    struct pollfd *fds = owner.fds;

    (void)unused;
    pthread_setname_np(pthread_self(), "udpdk-members");
    for (bool stops = false; !stops;) {
        poll(fds, FD_COUNT, -1);
        stops = fds[FD_STOP].revents;
        /* First, so that one who is started again finds its place and its ports free. */
        for (unsigned place = 0; place < MAX_CLIENTS; place++)
            if (fds[FD_CLIENTS + place].revents)
                serve_client(place);
        if (fds[FD_LISTENER].revents && !stops)
            accept_client();
    }
    return NULL;
}

int owner_start(const struct config *config, const struct runtime *runtime, struct shared *shared,
                size_t spare_heap, const char *why_thread, struct problem *problem)
{
    struct unix_address address = owner_address(runtime);
    struct welcome *welcome = &owner.welcome;
    struct pollfd *fds = owner.fds;

    if (!config->name[0])
        return 0;
    *welcome =
        (struct welcome){.ports = ports_digest(config), .shared = shared, .instance = rte_rand()};
    memcpy(welcome->build, shared->build, BUILD_SIZE);
    if (why_thread) {
        welcome->refusal = EEXIST;
        snprintf(welcome->reason, sizeof(welcome->reason),
                 "it cannot be shared, since its poller is a thread (%s); stop it, or choose "
                 "another name",
                 why_thread);
    }
    owner.name = runtime->name;
    owner.reserve = spare_heap;
    for (unsigned i = 0; i < FD_COUNT; i++)
        fds[i] = (struct pollfd){.fd = -1, .events = POLLIN};
    owner.is_open = true;
    fds[FD_LISTENER].fd = unix_listen(&address, SOCK_SEQPACKET);
    fds[FD_STOP].fd = eventfd(0, EFD_CLOEXEC);

    int result = fds[FD_STOP].fd < 0 ? -errno : RTE_MIN(fds[FD_LISTENER].fd, 0);

    if (result == 0)
        result = thread_start(&owner.thread, serve, NULL);
    owner.is_serving = result == 0;
    if (result < 0)
        return PROBLEM(problem, -result, NULL,
                       "cannot listen for other members (%s); check ulimit -a", strerror(-result));
    return 0;
}

void owner_stop_serving(void)
{
    if (!owner.is_serving)
        return;
    doorbell_ring(owner.fds[FD_STOP].fd);
    pthread_join(owner.thread, NULL);
    close_fd(&owner.fds[FD_LISTENER].fd);
    owner.is_serving = false;
}

void owner_disown(void)
{
    for (unsigned i = 0; owner.is_open && i < FD_COUNT; i++)
        close_fd(&owner.fds[i].fd);
    owner.is_open = false;
}

unsigned owner_dismiss_clients(void)
{
    unsigned count = 0;

    for (unsigned place = 0; place < MAX_CLIENTS; place++) {
        if (owner.client_states[place]) {
            count++;
            forget(place);
        }
    }
    owner_disown();
    return count;
}

unsigned owner_list_clients(pid_t pids[MAX_CLIENTS])
{
    unsigned count = 0;

    for (unsigned place = 0; place < MAX_CLIENTS; place++)
        if ((pids[count] = owner.pids[place]) != 0)
            count++;
    return count;
}
