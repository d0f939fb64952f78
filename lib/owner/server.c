/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/owner/server.h"

#include "lib/base/thread.h"
#include "lib/host/host_policy.h"
#include "lib/owner/admission.h"
#include "lib/owner/client_state.h"
#include "lib/owner/occupancy.h"
#include "lib/owner/reuseport.h"
#include "poller/base/heap.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>

enum { FD_DOORBELL, FD_ADMISSION, FD_CLIENTS, FD_COUNT = FD_CLIENTS + MAX_CLIENTS };

/* At the end: for the frames that were steered to arrive, and for the sends that have begun. */
enum { LAST_FRAMES_US = 2000, LAST_SENDS_US = 20000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
    bool is_open;
    bool is_serving;
    bool lets_step;
    pthread_t thread;
    struct welcome welcome;
    unsigned places; /* no client has one from here on */
    struct pollfd fds[FD_COUNT];
    struct client_state *clients[MAX_CLIENTS];
    _Atomic pid_t pids[MAX_CLIENTS];
} owner;

static int *connection_of(unsigned place)
{
    return &owner.fds[FD_CLIENTS + place].fd;
}

static void set_pid(unsigned place, pid_t pid)
{
    owner.pids[place] = pid;
    host_policy_follow_client(place + 1, pid);
    if (owner.clients[place])
        owner.clients[place]->pid = pid;
}

/* Returns its place. */
static int enrol(int connection, pid_t pid)
{
    unsigned place = 0;

    while (place < MAX_CLIENTS && owner.clients[place])
        place++;
    if (place == MAX_CLIENTS || load_relaxed(&owner.welcome.shared->failed))
        return place == MAX_CLIENTS ? -EUSERS : -ENETDOWN;

    struct client_state *client = owner.clients[place] = calloc(1, sizeof(*client));

    if (!client)
        return -ENOMEM;
    client->shared = owner.welcome.shared;
    client->holder = holder_of_client(place + 1);
    owner.places = RTE_MAX(owner.places, place + 1);
    *connection_of(place) = connection;
    set_pid(place, pid);
    engine_watch_holder(client->holder, connection);
    return (int)place;
}

static void forget(unsigned place)
{
    engine_watch_holder(owner.clients[place]->holder, -1);
    client_state_free(owner.clients[place]);
    owner.clients[place] = NULL;
    set_pid(place, 0);
    close_fd(connection_of(place));
    while (owner.places > 0 && !owner.clients[owner.places - 1])
        owner.places--;
}

/* With several, one that is stopped in the engine would hold up the others. */
static void choose_stepper(void)
{
    /* No call tells that a client waits on one of those, and no other client could ring it. */
    bool has_readyfds = load_relaxed(&owner.welcome.shared->sleepers.readyfds) > 0;
    unsigned stepper = HOLDER_NONE;
    unsigned count = 0;

    for (unsigned place = 0; owner.lets_step && place < owner.places && count < 2; place++) {
        const struct client_state *client = owner.clients[place];

        if (client && client->socket_count > 0 && (!client->is_dormant || has_readyfds)) {
            stepper = client->holder;
            count++;
        }
    }
    engines_set_stepper(owner.welcome.shared, count == 1 ? stepper : HOLDER_NONE);
}

static const char *explain_refusal(int error)
{
    switch (error) {
    case ENOTSUP:
        return "DPDK has been set up there with memory that cannot be shared; give it "
               "--single-file-segments";
    case EUSERS:
        return "it has as many members as it can have; stop one";
    default:
        return error == ENOMEM ? "it is out of memory" : "it has failed; restart its owner";
    }
}

static void accept_client(void)
{
    struct welcome welcome = owner.welcome;
    struct ucred peer = {0};
    int connection = admission_next(load_relaxed(&welcome.shared->failed));
    int fds[WELCOME_MAX_FDS] = {spill_memory_file()};
    unsigned count = 1 + welcome.engine_count;

    if (connection < 0)
        return;
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    memcpy(fds + 1, doorbells.pollers, welcome.engine_count * sizeof(int));

    int place = heap_export(&welcome.memory, fds + count) ?: enrol(connection, peer.pid);

    if (place >= 0) {
        welcome.number = (unsigned)place + 1;
        /* Else it would wait for the welcome. */
        if (unix_send_fds(connection, &welcome, sizeof(welcome), fds,
                          count + welcome.memory.count) < 0)
            shutdown(connection, SHUT_WR);
        return;
    }
    welcome.refusal = -place;
    snprintf(welcome.reason, sizeof(welcome.reason), "%s", explain_refusal(-place));
    unix_send(connection, &welcome, sizeof(welcome), -1);
    occupancy_depart(connection);
    close_fd(&connection);
}

/* `parent` is NULL for the owner. The child says who it is once it runs. */
static int admit_child(struct client_state *parent, int parents_connection, int *connection)
{
    int pair[2];

    if (parent)
        parent->is_dormant = true;

    if (heap_export(&(struct memory_map){0}, (int[MAX_MEMORY_REGIONS]){0}) < 0)
        return -ENOTSUP;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0)
        return -errno;

    int place = occupancy_inherit(parents_connection, pair[0]) ?: enrol(pair[0], 0);
    int result = place < 0 ? place : client_state_inherit(owner.clients[place], parent);

    if (place < 0) {
        occupancy_depart(pair[0]);
        close_fd(&pair[0]);
    }
    if (result < 0)
        close_fd(&pair[1]);
    *connection = pair[1];
    return result < 0 ? result : place + 1;
}

static int identify(unsigned place, int proof)
{
    pid_t pid = 0;
    int result = occupancy_review(*connection_of(place), proof, &pid);

    if (result == 0)
        set_pid(place, pid);
    return result;
}

/* udpdk-ctl shows a socket under one of the processes that have it. */
static void rename_sockets(pid_t gone)
{
    for (unsigned place = 0; place < owner.places; place++) {
        const struct client_state *client = owner.clients[place];

        for (unsigned slot = 0; client && client->socket_count > 0 && slot < MAX_SOCKETS; slot++)
            if (client->has_socket[slot] && socket_in_slot(slot)->owner.pid == gone)
                socket_in_slot(slot)->owner.pid = client->pid;
    }
}

static void bury(unsigned place)
{
    const struct shared *shared = owner.welcome.shared;
    pid_t pid = owner.pids[place];
    bool has_had_sockets = owner.clients[place]->socket_count > 0;

    client_state_end(owner.clients[place]);
    choose_stepper(); /* before its number can be another's */
    /* Else it waits for the daemon's next instance, and the daemon for it. */
    if (!atomic_load(&shared->is_ending) && !atomic_load(&shared->failed))
        occupancy_depart(*connection_of(place));
    forget(place);
    if (has_had_sockets)
        rename_sockets(pid);
}

static void release_split_sockets(void)
{
    for (int connection; (connection = occupancy_take_split()) >= 0;)
        for (unsigned place = 0; place < owner.places; place++)
            if (*connection_of(place) == connection)
                client_state_hand_over_shared(owner.clients[place], true);
}

static void serve_client(unsigned place)
{
    int connection = *connection_of(place);
    struct client_request request;
    struct client_answer answer = {0};
    int fd = -1;
    int given;
    ssize_t length = unix_receive(connection, &request, sizeof(request), &given);

    if (length <= 0 && length != -EAGAIN && wait_for_fd(connection, POLLRDHUP, 0)) {
        bury(place);
    } else if (length != -EAGAIN) {
        if (length != sizeof(request))
            answer.result = -EINVAL;
        else if (request.verb == REQUEST_FORK)
            answer.result = admit_child(owner.clients[place], connection, &fd);
        else if (request.verb == REQUEST_IDENTIFY)
            answer.result = identify(place, given);
        else
            answer = client_state_serve(owner.clients[place], &request, given, &fd);
        close_fd(&given); /* before the answer, after which the client may close a socket */
        release_split_sockets();
        choose_stepper();
        if (unix_send(connection, &answer, sizeof(answer), fd) < 0 && fd >= 0)
            unix_send(connection, &answer, sizeof(answer), -1);
    }
    close_fd(&given);
    close_fd(&fd);
}

static void *serve(void *unused)
{
    static struct pollfd fds[FD_COUNT];

    (void)unused;
    pthread_setname_np(pthread_self(), "udpdk-members");
    owner_lock();
    while (owner.is_serving) {
        unsigned places = owner.places;
        int timeout_ms = reuseport_follow(owner.welcome.shared);

        memcpy(fds, owner.fds, (FD_CLIENTS + places) * sizeof(*fds));
        owner_unlock();
        poll(fds, FD_CLIENTS + places, timeout_ms);
        owner_lock();
        if (fds[FD_DOORBELL].revents)
            doorbell_drain(fds[FD_DOORBELL].fd);
        /* First, so that one who is started again finds its place and its ports free. */
        for (unsigned place = 0; place < places; place++)
            if (fds[FD_CLIENTS + place].revents & (POLLHUP | POLLERR))
                serve_client(place);
        for (unsigned place = 0; place < places; place++)
            if (fds[FD_CLIENTS + place].revents == POLLIN)
                serve_client(place);
        if (fds[FD_ADMISSION].revents && owner.is_serving)
            accept_client();
        release_split_sockets();
    }
    reuseport_stop();
    owner_unlock();
    return NULL;
}

static bool clients_can_run_ports(const struct shared *shared)
{
    for (unsigned port = 0; port < shared->port_count; port++)
        if (!shared->ports[port].rings)
            return false;
    return true;
}

int owner_start(struct shared *shared, bool lets_step, struct problem *problem)
{
    struct welcome *welcome = &owner.welcome;
    struct pollfd *fds = owner.fds;

    *welcome = (struct welcome){.shared = shared, .engine_count = shared->engine_count};
    memcpy(welcome->build, shared->build, BUILD_SIZE);
    for (unsigned i = 0; i < FD_COUNT; i++)
        fds[i] = (struct pollfd){.fd = -1, .events = POLLIN};
    owner.is_open = owner.is_serving = true;
    owner.lets_step = lets_step && clients_can_run_ports(shared);
    fds[FD_ADMISSION].fd = admission_begin();
    fds[FD_DOORBELL].fd = eventfd(0, EFD_CLOEXEC);

    int result = fds[FD_DOORBELL].fd < 0 ? -errno : thread_start(&owner.thread, serve, NULL);

    if (result == 0)
        return 0;
    owner.is_serving = false;
    return PROBLEM(problem, -result, NULL, "cannot listen for other members (%s); check ulimit -a",
                   strerror(-result));
}

void owner_lock(void)
{
    pthread_mutex_lock(&lock);
}

void owner_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

int owner_admit_child(int *connection)
{
    if (!owner.is_serving)
        return -ENETDOWN;
    doorbell_ring(owner.fds[FD_DOORBELL].fd);
    return admit_child(NULL, -1, connection);
}

/* New datagrams go to the kernel sockets before the clients take what is queued for them. */
static void dismiss_clients(struct shared *shared)
{
    reuseport_leave_all_to_kernel(shared);
    sleep_us(LAST_FRAMES_US);
    for (unsigned place = 0; place < owner.places; place++)
        if (owner.clients[place])
            client_state_hand_over_shared(owner.clients[place], false);
    atomic_store(&shared->is_ending, true);
    for (unsigned place = 0; place < owner.places; place++)
        shutdown(*connection_of(place), SHUT_WR);
    sleep_us(LAST_SENDS_US);
    for (unsigned place = 0; place < owner.places; place++)
        if (owner.clients[place] && wait_for_fd(*connection_of(place), POLLRDHUP, 0))
            bury(place);
}

void owner_stop_serving(void)
{
    if (!owner.is_serving)
        return;
    owner_lock();
    owner.is_serving = false;
    owner_unlock();
    doorbell_ring(owner.fds[FD_DOORBELL].fd);
    pthread_join(owner.thread, NULL);
    if (owner.places > 0)
        dismiss_clients(owner.welcome.shared);
}

void owner_disown(void)
{
    owner.fds[FD_ADMISSION].fd = -1; /* it is admission.c's */
    for (unsigned i = 0; owner.is_open && i < FD_COUNT; i++)
        close_fd(&owner.fds[i].fd);
    owner.is_open = owner.is_serving = false;
}

unsigned owner_forget_clients(void)
{
    unsigned count = 0;

    for (; owner.places > 0; count++)
        forget(owner.places - 1);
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
