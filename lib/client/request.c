/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/client/request.h"

#include "lib/socket/socket.h"
#include "poller/base/heap.h"

static pthread_mutex_t asking_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t supply_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t returns_lock = PTHREAD_MUTEX_INITIALIZER;
static int owner = -1;

void asking_direct_to(int connection)
{
    pthread_mutex_lock(&asking_lock);
    owner = connection;
    pthread_mutex_unlock(&asking_lock);
}

static ssize_t await_answer(struct client_answer *answer, int *fd)
{
    ssize_t length;

    while ((length = unix_receive(owner, answer, sizeof(*answer), fd)) == -EAGAIN)
        wait_for_fd(owner, POLLIN, MS_PER_S);
    return length;
}

NOINLINE int client_request(const struct client_request *request, struct client_answer *answer,
                            int *fd)
{
    int received = -1;
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&asking_lock);
    if (unix_send(owner, request, sizeof(*request), fd ? *fd : -1) < 0 ||
        await_answer(answer, &received) != sizeof(*answer))
        *answer = (struct client_answer){.result = -ENETDOWN};
    pthread_mutex_unlock(&asking_lock);
    pthread_setcancelstate(cancel_state, NULL);
    if (fd)
        *fd = received;
    return answer->result;
}

NOINLINE int client_request_change(struct socket *socket, struct client_request *request,
                                   const void *data, socklen_t size)
{
    struct client_answer answer;

    request->slot = socket_slot(socket);
    request->size = size;
    request->pointer = (void *)data;
    if (data && (int)size > 0)
        memcpy(request->bytes, data, RTE_MIN((size_t)size, sizeof(request->bytes)));
    /* The owner may replace the rings. */
    biased_lock(&socket->rx.lock);
    biased_lock(&socket->tx.lock);
    if (client_request(request, &answer, NULL) != -ENETDOWN)
        memcpy(socket->sources, answer.sources, sizeof(answer.sources));
    biased_unlock(&socket->tx.lock);
    biased_unlock(&socket->rx.lock);
    socket_invalidate_dsts(socket);
    return answer.result;
}

int lock_and_ask(struct socket *socket, struct client_request *request, const void *data,
                 socklen_t size)
{
    pthread_mutex_lock(&socket->lock);

    int result = client_request_change(socket, request, data, size);

    pthread_mutex_unlock(&socket->lock);
    return result;
}

void *member_alloc(size_t size)
{
    struct client_answer answer;

    if (!is_client())
        return heap_alloc(size);
    client_request(&(struct client_request){.verb = REQUEST_ALLOC, .size = (socklen_t)size},
                   &answer, NULL);
    return answer.pointer;
}

void member_free(void *memory)
{
    if (!is_client())
        heap_free(memory);
    else if (memory)
        client_request_only(&(struct client_request){.verb = REQUEST_FREE, .pointer = memory});
}

/* The engine sees to the rings at each step, but it may be asleep. */
static bool ask_for_service(void)
{
    return client_request_only(&(struct client_request){.verb = REQUEST_BUFFERS}) == 0;
}

NOINLINE unsigned client_draw(const struct shared *shared, struct rte_mbuf **mbufs, unsigned count)
{
    struct rte_ring *supply = shared->clients.rings[client_number].supply;

    pthread_mutex_lock(&supply_lock);
    if (rte_ring_empty(supply))
        ask_for_service();
    count = rte_ring_sc_dequeue_burst(supply, (void **)mbufs, count, NULL);
    pthread_mutex_unlock(&supply_lock);
    return count;
}

NOINLINE void client_deposit(const struct shared *shared, struct rte_mbuf *const *mbufs,
                             unsigned count)
{
    struct rte_ring *returns = shared->clients.rings[client_number].returns;
    unsigned done = 0;

    pthread_mutex_lock(&returns_lock);
    do
        done += rte_ring_sp_enqueue_burst(returns, (void *const *)mbufs + done, count - done, NULL);
    while (done < count && ask_for_service());
    pthread_mutex_unlock(&returns_lock);
}
