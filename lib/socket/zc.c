/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/zc.h"

#include "lib/socket/socket.h"
#include "poller/shm/pool.h"

#include <rte_random.h>
#include <stdlib.h>

/* A ticket lies where a list's pointer otherwise does, and no pointer has the first of these. */
#define IS_A_COOKIE (UINT64_C(1) << 63)
#define IS_OF_A_BLOCK (UINT64_C(1) << 62)

enum {
    COOKIES_PER_BLOCK = 1 << 20, /* a thread takes so many at a time */
    GUARDS = 16,
    BLOCK_MARGIN = 128,
};

_Static_assert(sizeof(struct udpdk_buffer) == 5 * sizeof(void *) + 56, "programs depend on it");

struct block {
    LIST_ENTRY(block) link;
    size_t size;
    char bytes[];
};

static _Atomic uint64_t next_roll;
static uint64_t oldest_ticket; /* of this instance */

/* Two threads may end one zero-copy buffer at once. A lock for each burst costs less than a CAS for
 * each. */
static struct guard {
    alignas(RTE_CACHE_LINE_SIZE) pthread_mutex_t lock;
} guards[GUARDS];

static pthread_mutex_t blocks_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, block) blocks;

/* At random, since the members of an instance share the pool. */
static NOINLINE uint64_t take_roll(void)
{
    uint64_t none = 0;
    uint64_t first = IS_A_COOKIE | (rte_rand() >> 4) / COOKIES_PER_BLOCK * COOKIES_PER_BLOCK;

    atomic_compare_exchange_strong(&next_roll, &none, first);
    return atomic_fetch_add(&next_roll, COOKIES_PER_BLOCK);
}

uint64_t zc_cookie(struct caller *self)
{
    if (unlikely(self->next_cookie % COOKIES_PER_BLOCK == 0 || self->next_cookie < oldest_ticket))
        self->next_cookie = take_roll();
    return self->next_cookie++;
}

static pthread_mutex_t *guard_of(const struct udpdk_buffer *zc_buf)
{
    return &guards[zc_buf->cookie / COOKIES_PER_BLOCK % GUARDS].lock;
}

/* The mbuf of an earlier instance's zero-copy buffer is gone. */
static bool is_open(const struct udpdk_buffer *zc_buf)
{
    return (zc_buf->cookie & ~IS_OF_A_BLOCK) >= oldest_ticket && zc_buf->handle &&
           packet_of(zc_buf->handle)->cookie == zc_buf->cookie;
}

static struct block **block_of(const struct rte_mbuf *mbuf)
{
    return mbuf->buf_addr;
}

NOINLINE int zc_begin_block(struct udpdk_buffer *zc_buf, struct rte_mbuf *mbuf, uint64_t cookie,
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
    zc_begin(zc_buf, mbuf, cookie | IS_OF_A_BLOCK, FRESH_OFFSET, length);
    zc_buf->begin = block->bytes;
    zc_buf->data = block->bytes + BLOCK_MARGIN;
    zc_buf->end = block->bytes + size;
    return 0;
}

static void free_block(struct block *block)
{
    pthread_mutex_lock(&blocks_lock);
    LIST_REMOVE(block, link);
    pthread_mutex_unlock(&blocks_lock);
    free(block);
}

static bool lies_within(const struct udpdk_buffer *zc_buf, const void *start, size_t size)
{
    size_t offset = (uintptr_t)zc_buf->data - (uintptr_t)start;

    return zc_buf->data >= zc_buf->begin && offset <= size && zc_buf->length <= size - offset;
}

bool zc_is_sound(const struct udpdk_buffer *zc_buf)
{
    const struct rte_mbuf *mbuf = zc_buf->handle;

    pthread_mutex_lock(guard_of(zc_buf));

    bool is_sound = is_open(zc_buf) &&
                    (zc_buf->cookie & IS_OF_A_BLOCK
                         ? lies_within(zc_buf, (*block_of(mbuf))->bytes, (*block_of(mbuf))->size)
                         : lies_within(zc_buf, mbuf->buf_addr, mbuf->buf_len));

    pthread_mutex_unlock(guard_of(zc_buf));
    return is_sound;
}

/* Up to the first that has ended, or differs from `kind` in IS_OF_A_BLOCK. */
static unsigned end_of_kind(const struct udpdk_buffer *zc_bufs, unsigned count, uint64_t kind,
                            struct rte_mbuf **mbufs)
{
    pthread_mutex_t *held = guard_of(zc_bufs);
    size_t ended = 0;

    pthread_mutex_lock(held);
    while (ended < count) {
        uint64_t cookie = zc_bufs[ended].cookie;

        if (unlikely(guard_of(&zc_bufs[ended]) != held)) {
            pthread_mutex_unlock(held);
            pthread_mutex_lock(held = guard_of(&zc_bufs[ended]));
        }
        if (unlikely((cookie & IS_OF_A_BLOCK) != kind || !is_open(&zc_bufs[ended])))
            break;
        /* Those of one call have one cookie, which has now been checked. */
        for (struct rte_mbuf *mbuf;
             ended < count && zc_bufs[ended].cookie == cookie && (mbuf = zc_bufs[ended].handle) &&
             packet_of(mbuf)->cookie == cookie;
             ended++) {
            packet_of(mbuf)->cookie = 0;
            mbufs[ended] = mbuf;
        }
    }
    pthread_mutex_unlock(held);
    return (unsigned)ended;
}

unsigned zc_end(const struct udpdk_buffer *zc_bufs, unsigned count, struct rte_mbuf **mbufs)
{
    return end_of_kind(zc_bufs, count, 0, mbufs);
}

int zc_return(struct caller *self, struct engine *engine, const struct udpdk_buffer *zc_bufs,
              unsigned count)
{
    int result = 0;

    for (unsigned done = 0; done < count;) {
        unsigned ended =
            zc_end(zc_bufs + done, RTE_MIN(count - done, (unsigned)UIO_MAXIOV), self->batch);

        if (unlikely(ended == 0)) {
            ended = end_of_kind(zc_bufs + done, 1, IS_OF_A_BLOCK, self->batch);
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

void zc_start(void)
{
    oldest_ticket = take_roll();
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

/* The one whose port the thread's buffers last went to, or came from. */
static struct engine *engine_at_hand(const struct call *call)
{
    return call->self->buffers.engine ? call->self->buffers.engine : call_engine(call);
}

static int lend(const struct call *call, struct udpdk_buffer *zc_bufs, unsigned count, size_t size)
{
    struct caller *self = call->self;
    struct engine *engine = engine_at_hand(call);
    unsigned spare = pool_spare(call->shared->pool);
    unsigned most = spare > POOL_FLOOR_ZC ? spare - POOL_FLOOR_ZC : 0;
    unsigned taken = buffers_take(&self->buffers, engine, self->batch,
                                  RTE_MIN(RTE_MIN(count, (unsigned)UIO_MAXIOV), most));
    uint64_t cookie = zc_cookie(self);
    unsigned lent = 0;

    for (; lent < taken; lent++) {
        if (unlikely(zc_begin_fresh(&zc_bufs[lent], self->batch[lent], cookie, size) < 0))
            break;
        memset(&zc_bufs[lent].address, 0, sizeof(zc_bufs[lent].address));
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
    if (unlikely(!call.shared || load_relaxed(&call.shared->failed)))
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
        &call, call.shared ? zc_return(call.self, engine_at_hand(&call), buffers, count) : -EINVAL);
}
