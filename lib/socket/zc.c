/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/zc.h"

#include "lib/socket/socket.h"
#include "poller/base/random.h"
#include "poller/engine/datapath.h"

#include <stdlib.h>

/* A cookie lies where a list's pointer otherwise does, and no pointer has the first of these. */
#define IS_A_COOKIE (UINT64_C(1) << 63)
#define IS_OF_A_BLOCK (UINT64_C(1) << 62)

enum {
    COOKIES_PER_RANGE = 1 << 20, /* a thread takes so many at a time */
    LOCK_STRIPES = 16,
    BLOCK_MARGIN = 128,
};

_Static_assert(sizeof(struct udpdk_buffer) == 5 * sizeof(void *) + 56, "programs depend on it");

struct block {
    LIST_ENTRY(block) link;
    size_t size;
    char bytes[];
};

static _Atomic uint64_t next_cookie_range;
static uint64_t oldest_cookie; /* of this instance */
static _Atomic bool has_lent;

/* Two threads may return one buffer at once. A lock for each burst costs less than a CAS for
 * each. */
static struct stripe {
    alignas(RTE_CACHE_LINE_SIZE) pthread_mutex_t lock;
} stripes[LOCK_STRIPES];

static pthread_mutex_t blocks_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, block) blocks;

/* At random, since an instance's processes share the pool. */
static NOINLINE uint64_t take_cookie_range(void)
{
    uint64_t none = 0;
    uint64_t first = IS_A_COOKIE | (random_u64() >> 4) / COOKIES_PER_RANGE * COOKIES_PER_RANGE;

    atomic_compare_exchange_strong(&next_cookie_range, &none, first);
    return atomic_fetch_add(&next_cookie_range, COOKIES_PER_RANGE);
}

uint64_t zc_cookie(struct caller *self)
{
    if (unlikely(self->next_cookie % COOKIES_PER_RANGE == 0 || self->next_cookie < oldest_cookie)) {
        self->next_cookie = take_cookie_range();
        store_relaxed(&has_lent, true);
    }
    return self->next_cookie++;
}

static pthread_mutex_t *lock_of(const struct udpdk_buffer *buffer)
{
    return &stripes[buffer->cookie / COOKIES_PER_RANGE % LOCK_STRIPES].lock;
}

/* The mbuf of a buffer from an earlier instance is gone. */
static bool is_open(const struct udpdk_buffer *buffer)
{
    return (buffer->cookie & ~IS_OF_A_BLOCK) >= oldest_cookie && buffer->handle &&
           packet_of(buffer->handle)->cookie == buffer->cookie;
}

static struct block **block_of(const struct rte_mbuf *mbuf)
{
    return mbuf->buf_addr;
}

NOINLINE int zc_begin_block(struct udpdk_buffer *buffer, struct rte_mbuf *mbuf, uint64_t cookie,
                            size_t length)
{
    size_t size = BLOCK_MARGIN + length + BLOCK_MARGIN;
    struct block *block = *block_of(mbuf) = malloc(sizeof(*block) + size);

    if (!block)
        return -ENOMEM;
    block->size = size;
    pthread_mutex_lock(&blocks_lock);
    LIST_INSERT_HEAD(&blocks, block, link);
    pthread_mutex_unlock(&blocks_lock);
    zc_begin(buffer, mbuf, cookie | IS_OF_A_BLOCK, FRESH_OFFSET, length);
    buffer->begin = block->bytes;
    buffer->data = block->bytes + BLOCK_MARGIN;
    buffer->end = block->bytes + size;
    return 0;
}

static void free_block(struct block *block)
{
    pthread_mutex_lock(&blocks_lock);
    LIST_REMOVE(block, link);
    pthread_mutex_unlock(&blocks_lock);
    free(block);
}

static bool lies_within(const struct udpdk_buffer *buffer, const void *start, size_t size)
{
    size_t offset = (uintptr_t)buffer->data - (uintptr_t)start;

    return buffer->data >= buffer->begin && offset <= size && buffer->length <= size - offset;
}

bool zc_is_sound(const struct udpdk_buffer *buffer)
{
    const struct rte_mbuf *mbuf = buffer->handle;

    pthread_mutex_lock(lock_of(buffer));

    bool is_sound = is_open(buffer) &&
                    (buffer->cookie & IS_OF_A_BLOCK
                         ? lies_within(buffer, (*block_of(mbuf))->bytes, (*block_of(mbuf))->size)
                         : lies_within(buffer, mbuf->buf_addr, mbuf->buf_len));

    pthread_mutex_unlock(lock_of(buffer));
    return is_sound;
}

/* Takes buffers back, up to the first that is stale, or differs from `kind` in IS_OF_A_BLOCK. */
static unsigned end_of_kind(const struct udpdk_buffer *buffers, unsigned count, uint64_t kind,
                            struct rte_mbuf **mbufs)
{
    pthread_mutex_t *held = lock_of(buffers);
    size_t ended = 0;

    pthread_mutex_lock(held);
    while (ended < count) {
        uint64_t cookie = buffers[ended].cookie;

        if (unlikely(lock_of(&buffers[ended]) != held)) {
            pthread_mutex_unlock(held);
            pthread_mutex_lock(held = lock_of(&buffers[ended]));
        }
        if (unlikely((cookie & IS_OF_A_BLOCK) != kind || !is_open(&buffers[ended])))
            break;
        /* Those of one call have one cookie, which has now been checked. */
        for (struct rte_mbuf *mbuf;
             ended < count && buffers[ended].cookie == cookie && (mbuf = buffers[ended].handle) &&
             packet_of(mbuf)->cookie == cookie;
             ended++) {
            packet_of(mbuf)->cookie = 0;
            mbufs[ended] = mbuf;
        }
    }
    pthread_mutex_unlock(held);
    return (unsigned)ended;
}

unsigned zc_end(const struct udpdk_buffer *buffers, unsigned count, struct rte_mbuf **mbufs)
{
    return end_of_kind(buffers, count, 0, mbufs);
}

int zc_return(struct caller *self, struct engine *engine, const struct udpdk_buffer *buffers,
              unsigned count)
{
    int result = 0;

    for (unsigned done = 0; done < count;) {
        unsigned ended =
            zc_end(buffers + done, RTE_MIN(count - done, (unsigned)UIO_MAXIOV), self->batch);

        if (unlikely(ended == 0)) {
            ended = end_of_kind(buffers + done, 1, IS_OF_A_BLOCK, self->batch);
            if (ended > 0)
                free_block(*block_of(self->batch[0]));
            else
                result = -EINVAL;
        }
        buffers_give(&self->buffers, engine, self->batch, ended);
        done += RTE_MAX(ended, 1U);
    }
    return result;
}

bool zc_has_lent(void)
{
    return load_relaxed(&has_lent);
}

/* Not by its tag, which a buffer also has in a TX ring that nobody drains, or in a parent's cache.
 */
bool zc_is_lending(const struct rte_mempool *pool)
{
    uint64_t end = atomic_load(&next_cookie_range);

    for (uint32_t i = 0; i < pool->size; i++) {
        uint64_t cookie = packet_of(pool_buffer(pool, i))->cookie & ~IS_OF_A_BLOCK;

        if (cookie >= oldest_cookie && cookie < end)
            return true;
    }
    return false;
}

void zc_start(void)
{
    /* By a random step, so that the child of a fork does not repeat its parent's. */
    if (atomic_load(&next_cookie_range))
        atomic_fetch_add(&next_cookie_range, random_u64() % COOKIES_PER_RANGE * COOKIES_PER_RANGE);
    oldest_cookie = take_cookie_range();
}

void zc_stop(void)
{
    for (struct block *block = LIST_FIRST(&blocks), *next; block; block = next) {
        next = LIST_NEXT(block, link);
        free_block(block);
    }
}

bool zc_call_begin(struct call *call, int fd)
{
    if (likely(socket_call_begin(call, fd)))
        return true;
    if (call->is_foreign)
        errno = fcntl(fd, F_GETFD) < 0 ? EBADF : ENOTSOCK;
    return false;
}

/* The engine whose port the thread's buffers last went to, or came from. */
static struct engine *last_engine(const struct call *call)
{
    return call->self->buffers.engine ? call->self->buffers.engine : call_engine(call);
}

static int lend(const struct call *call, struct udpdk_buffer *buffers, unsigned count, size_t size)
{
    struct caller *self = call->self;
    struct engine *engine = last_engine(call);
    unsigned spare = pool_spare(call->shared->pool);
    unsigned most = spare > POOL_FLOOR_ZC ? spare - POOL_FLOOR_ZC : 0;
    unsigned taken = buffers_take(&self->buffers, engine, self->batch,
                                  RTE_MIN(RTE_MIN(count, (unsigned)UIO_MAXIOV), most));
    uint64_t cookie = zc_cookie(self);
    unsigned lent = 0;

    for (; lent < taken; lent++) {
        if (unlikely(zc_begin_fresh(&buffers[lent], self->batch[lent], cookie, size) < 0))
            break;
        memset(&buffers[lent].address, 0, sizeof(buffers[lent].address));
    }
    if (unlikely(lent < taken))
        buffers_give(&self->buffers, engine, self->batch + lent, taken - lent);
    return lent > 0 || count == 0 ? (int)lent : -ENOBUFS;
}

FLATTEN int udpdk_buffers_get(struct udpdk_buffer *buffers, unsigned int count, size_t size)
{
    struct call call;

    if (unlikely(size > UDPDK_BUFFER_MAX || (!buffers && count > 0)))
        return (int)public_result(size > UDPDK_BUFFER_MAX ? -EMSGSIZE : -EFAULT);
    if (unlikely(!call_begin_on_instance(&call)))
        return -1;
    if (unlikely(!call.shared || call_is_down(&call) || call.shared->pool->size == 0))
        return (int)call_end(&call, -ENETDOWN);
    return (int)call_end(&call, lend(&call, buffers, count, size));
}

FLATTEN int udpdk_buffers_return(const struct udpdk_buffer *buffers, unsigned int count)
{
    struct call call;

    if (unlikely(!buffers || count == 0))
        return (int)public_result(count > 0 ? -EFAULT : 0);
    if (unlikely(!call_begin_on_instance(&call)))
        return -1;
    return (int)call_end(
        &call, call.shared ? zc_return(call.self, last_engine(&call), buffers, count) : -EINVAL);
}
