/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/client/request.h"

#include "lib/socket/socket.h"
#include "poller/base/heap.h"

static pthread_mutex_t asking_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t supply_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t returns_lock = PTHREAD_MUTEX_INITIALIZER;
static int landlord = -1;

void asking_direct_to(int connection)
{
    pthread_mutex_lock(&asking_lock);
    landlord = connection;
    pthread_mutex_unlock(&asking_lock);
}

static ssize_t await_answer(struct tenant_answer *answer, int *fd)
{
    ssize_t length;

    while ((length = unix_receive(landlord, answer, sizeof(*answer), fd)) == -EAGAIN)
        wait_for_fd(landlord, POLLIN, MS_PER_S);
    return length;
}

SLOW_PATH int ask(const struct tenant_request *request, struct tenant_answer *answer, int *fd)
{
    int received = -1;
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&asking_lock);
    if (unix_send(landlord, request, sizeof(*request), fd ? *fd : -1) < 0 ||
        await_answer(answer, &received) != sizeof(*answer))
        *answer = (struct tenant_answer){.result = -ENETDOWN};
    pthread_mutex_unlock(&asking_lock);
    pthread_setcancelstate(cancel_state, NULL);
    if (fd)
        *fd = received;
    return answer->result;
}

SLOW_PATH int ask_to_change(struct socket *socket, struct tenant_request *request, const void *data,
                            socklen_t size)
{
    struct tenant_answer answer;

    request->slot = socket_slot(socket);
    request->size = size;
    request->pointer = (void *)data;
    if (data && (int)size > 0)
        memcpy(request->bytes, data, RTE_MIN((size_t)size, sizeof(request->bytes)));
    /* The landlord may replace the rings. */
    pthread_mutex_lock(&socket->rx.lock);
    pthread_mutex_lock(&socket->tx.lock);
    if (ask(request, &answer, NULL) != -ENETDOWN)
        memcpy(socket->sources, answer.sources, sizeof(answer.sources));
    pthread_mutex_unlock(&socket->tx.lock);
    pthread_mutex_unlock(&socket->rx.lock);
    socket_outdate_ways(socket);
    return answer.result;
}

int lock_and_ask(struct socket *socket, struct tenant_request *request, const void *data,
                 socklen_t size)
{
    pthread_mutex_lock(&socket->lock);

    int result = ask_to_change(socket, request, data, size);

    pthread_mutex_unlock(&socket->lock);
    return result;
}

void *member_alloc(size_t size)
{
    struct tenant_answer answer;

    if (!is_tenant())
        return heap_alloc(size);
    ask(&(struct tenant_request){.verb = ASK_ALLOC, .size = (socklen_t)size}, &answer, NULL);
    return answer.pointer;
}

void member_free(void *memory)
{
    if (!is_tenant())
        heap_free(memory);
    else if (memory)
        ask_only(&(struct tenant_request){.verb = ASK_FREE, .pointer = memory});
}

/* The engine sees to the rings at each step, but it may be asleep. */
static bool ask_for_service(void)
{
    return ask_only(&(struct tenant_request){.verb = ASK_BUFFERS}) == 0;
}

SLOW_PATH unsigned tenant_draw(const struct shared *shared, struct rte_mbuf **mbufs, unsigned count)
{
    struct rte_ring *supply = shared->tenants.rings[tenant_number].supply;

    pthread_mutex_lock(&supply_lock);
    if (rte_ring_empty(supply))
        ask_for_service();
    count = rte_ring_sc_dequeue_burst(supply, (void **)mbufs, count, NULL);
    pthread_mutex_unlock(&supply_lock);
    return count;
}

SLOW_PATH void tenant_deposit(const struct shared *shared, struct rte_mbuf *const *mbufs,
                              unsigned count)
{
    struct rte_ring *returns = shared->tenants.rings[tenant_number].returns;
    unsigned done = 0;

    pthread_mutex_lock(&returns_lock);
    do
        done += rte_ring_sp_enqueue_burst(returns, (void *const *)mbufs + done, count - done, NULL);
    while (done < count && ask_for_service());
    pthread_mutex_unlock(&returns_lock);
}
