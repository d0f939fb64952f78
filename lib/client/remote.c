/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/client/remote.h"

static pthread_mutex_t request_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t supply_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t returns_lock = PTHREAD_MUTEX_INITIALIZER;
static int owner = -1;
static unsigned client_number;

void remote_connect(int connection, unsigned number)
{
    pthread_mutex_lock(&request_lock);
    owner = connection;
    client_number = number;
    pthread_mutex_unlock(&request_lock);
}

/* `*fd` goes with the request unless it is -1, and is replaced by the answer's descriptor or -1. */
static struct client_answer exchange(const struct client_request *request, int *fd)
{
    struct client_answer answer;
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&request_lock);

    ssize_t length = RTE_MIN(unix_send(owner, request, sizeof(*request), *fd), 0);

    *fd = -1;
    if (length == 0)
        while ((length = unix_receive(owner, &answer, sizeof(answer), fd)) == -EAGAIN)
            wait_for_fd(owner, POLLIN, MS_PER_S);
    pthread_mutex_unlock(&request_lock);
    pthread_setcancelstate(cancel_state, NULL);
    return length == sizeof(answer) ? answer : (struct client_answer){.result = -ENETDOWN};
}

static struct client_answer ask(struct client_request request)
{
    return exchange(&request, &(int){-1});
}

int remote_fetch(enum client_verb verb, int number, int *fd)
{
    *fd = -1;

    int result = exchange(&(struct client_request){verb, .number = number}, fd).result;

    return result >= 0 && *fd < 0 ? -EMFILE : result;
}

/* The engine serves the two rings at each step, but it may be asleep. */
static int serve_rings_now(void)
{
    return ask((struct client_request){.verb = REQUEST_BUFFERS}).result;
}

static unsigned get_buffers(struct engine *engine, struct rte_mbuf **mbufs, unsigned count)
{
    struct rte_ring *supply = engine->shared->clients.rings[client_number].supply;

    pthread_mutex_lock(&supply_lock);
    if (rte_ring_empty(supply))
        serve_rings_now();
    count = rte_ring_sc_dequeue_burst(supply, (void **)mbufs, count, NULL);
    pthread_mutex_unlock(&supply_lock);
    return count;
}

static void put_buffers(struct engine *engine, struct rte_mbuf *const *mbufs, unsigned count)
{
    struct rte_ring *returns = engine->shared->clients.rings[client_number].returns;
    unsigned done = 0;

    pthread_mutex_lock(&returns_lock);
    do
        done += rte_ring_sp_enqueue_burst(returns, (void *const *)mbufs + done, count - done, NULL);
    while (done < count && serve_rings_now() == 0);
    pthread_mutex_unlock(&returns_lock);
}

static void *alloc_memory(size_t size)
{
    return ask((struct client_request){REQUEST_ALLOC, .number = (int)size}).pointer;
}

static void free_memory(void *memory)
{
    if (memory)
        ask((struct client_request){REQUEST_FREE, .pointer = memory});
}

static int add_sleeper_doorbell(struct sleepers *sleepers)
{
    int fd;
    int index = remote_fetch(REQUEST_SLEEPER_DOORBELL, 0, &fd);

    (void)sleepers;
    if (index < 0 || (fd = descriptor_move_to_hiding(fd)) < 0)
        return index < 0 ? index : fd;
    doorbells.numbered[DOORBELL_OF_FIRST_SLEEPER + index] = fd;
    return index;
}

static int start_readyfd(struct engine *engine, struct readyfd *readyfd, unsigned doorbell, int fd)
{
    /* Every process numbers its epoll sets from zero, and has a range of doorbells for them. */
    if (doorbell >= DOORBELL_OF_FIRST_SET)
        doorbell += client_number * MAX_EPOLL_SETS;

    struct client_request request = {REQUEST_START_READYFD, (int)doorbell, .pointer = readyfd};
    int result = fd < 0 ? fd : exchange(&request, &(int){fd}).result;

    (void)engine;
    if (result < 0)
        descriptor_close_hidden(&fd);
    else
        doorbells.numbered[doorbell] = fd;
    return result;
}

static void stop_readyfd(struct engine *engine, struct readyfd *readyfd)
{
    unsigned doorbell = readyfd->doorbell;

    (void)engine;
    if (!doorbell)
        return;
    ask((struct client_request){REQUEST_STOP_READYFD, .pointer = readyfd});
    readyfd->doorbell = 0; /* even if the owner has gone */
    descriptor_close_hidden(&(int){atomic_exchange(&doorbells.numbered[doorbell], -1)});
}

static int open_socket(struct shared *shared, const struct socket_params *params)
{
    (void)shared;
    return ask((struct client_request){REQUEST_OPEN_SOCKET, .params = *params}).result;
}

static int control_socket(struct socket *socket, struct socket_command *command)
{
    struct client_request request = {REQUEST_CONTROL_SOCKET, (int)socket_slot(socket),
                                     .command = *command};
    struct client_answer answer;

    if (command->data && (int)command->size > 0)
        memcpy(request.data, command->data, RTE_MIN((size_t)command->size, sizeof(request.data)));
    if (command->op > SOCKET_LAST_CHANGE) {
        answer = ask(request);
        command->object = answer.pointer;
        return answer.result;
    }
    /* The owner may replace the rings. */
    biased_lock(&socket->rx.lock);
    biased_lock(&socket->tx.lock);
    answer = ask(request);
    biased_unlock(&socket->tx.lock);
    biased_unlock(&socket->rx.lock);
    if (answer.result != -ENETDOWN)
        memcpy(socket->sources, answer.sources, sizeof(answer.sources));
    return answer.result;
}

const struct instance_ops remote_instance_ops = {
    .get_buffers = get_buffers,
    .put_buffers = put_buffers,
    .alloc = alloc_memory,
    .free = free_memory,
    .add_sleeper_doorbell = add_sleeper_doorbell,
    .start_readyfd = start_readyfd,
    .stop_readyfd = stop_readyfd,
    .open_socket = open_socket,
    .control_socket = control_socket,
};
