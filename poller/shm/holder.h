/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Each process of an instance has a holder number. An engine's lock contains its holder's, and so
 * does each buffer that a process has outside the engines. So what a dead process had can be found.
 */
#pragma once

#include "poller/base/limits.h"

#include <rte_branch_prediction.h>
#include <rte_mbuf_core.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    HOLDER_NONE,
    HOLDER_OWNER,
    HOLDER_POLLER,
    HOLDER_COUNT = HOLDER_POLLER + 1 + MAX_CLIENTS,
    HOLDER_GONE = HOLDER_COUNT, /* in a buffer that awaits the sweep */
};

extern uint16_t this_holder __attribute__((visibility("hidden")));

static inline void holder_become(unsigned holder)
{
    this_holder = (uint16_t)holder;
}

/* Clients are numbered from one. */
static inline unsigned holder_of_client(unsigned number)
{
    return HOLDER_POLLER + number;
}

static inline bool holder_is_client(unsigned holder)
{
    return holder > HOLDER_POLLER;
}

/*
 * A buffer's tag. A process sets it before the buffer leaves the pool or an RX ring, and the engine
 * or the pool clears it on taking the buffer. No driver resets or copies this field.
 */
static inline unsigned buffer_holder(const struct rte_mbuf *mbuf)
{
    return __atomic_load_n(&mbuf->timesync, __ATOMIC_RELAXED);
}

static inline void buffer_set_holder(struct rte_mbuf *mbuf, unsigned holder)
{
    __atomic_store_n(&mbuf->timesync, (uint16_t)holder, __ATOMIC_RELAXED);
}

/* For buffers that are in no chain. */
static inline void buffers_set_holder(struct rte_mbuf *const *mbufs, unsigned count,
                                      unsigned holder)
{
    for (unsigned i = 0; i < count; i++)
        buffer_set_holder(mbufs[i], holder);
}

/* For all segments. */
static inline void packet_set_holder(struct rte_mbuf *mbuf, unsigned holder)
{
    buffer_set_holder(mbuf, holder);
    while (unlikely((mbuf = mbuf->next) != NULL)) {
        buffer_set_holder(mbuf, holder);
        /* A sweep that finds the chain taken apart must find this tag. */
        atomic_thread_fence(memory_order_release);
    }
}

/*
 * A process that is killed has made no store after this without all those before it. A kill is as
 * precise as a signal, so only the compiler must be kept in order, and this costs no instruction.
 * It orders nothing for another core while the process lives.
 */
static inline void crash_barrier(void)
{
    atomic_signal_fence(memory_order_seq_cst);
}
