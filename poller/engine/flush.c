/* SPDX-License-Identifier: BSD-3-Clause */
/* As with kernel sockets, what a program has sent is not lost when it ends. */
#include "poller/base/log.h"
#include "poller/engine/instance.h"
#include "poller/port/port.h"

enum { FLUSH_STALL_MS = 1000, FLUSH_TIMEOUT_MS = 60000, FLUSH_POLL_US = 100 };

/* Only a try-lock: at exit, this very thread may have been interrupted while it held it. */
static bool has_sent_all(struct engine *engine, uint64_t now)
{
    if (!engine_try_lock(engine, now))
        return false;
    engine_step(engine, STEP_ONCE);

    bool is_done = !engine_has_backlog(engine) && engine->neighbours.held == 0;

    for (unsigned port = 0; port < engine->shared->port_count; port++)
        is_done &= port_has_sent_all(engine, port);
    engine_unlock(engine);
    return is_done;
}

void engines_flush(const struct shared *shared)
{
    uint64_t start = clock_now();
    uint64_t progress_at = start;
    unsigned most_free = 0;

    for (uint64_t now = start; !load_relaxed(&shared->failed); now = clock_now()) {
        bool is_done = true;

        for (unsigned i = 0; i < shared->engine_count; i++)
            is_done &= has_sent_all(shared->engines[i], now);
        if (is_done)
            return;

        /* Not what has been sent: replies, or a thread that sends on, would count without end. */
        unsigned now_free = pool_free_count(shared->pool);

        progress_at = now_free > most_free ? now : progress_at;
        most_free = RTE_MAX(now_free, most_free);
        if (!within_ms(now, progress_at, FLUSH_STALL_MS) ||
            !within_ms(now, start, FLUSH_TIMEOUT_MS)) {
            log_warning("ending with datagrams unsent, since their port or next hop takes none");
            return;
        }
        sleep_us(FLUSH_POLL_US);
    }
}
