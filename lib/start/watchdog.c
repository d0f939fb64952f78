/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/start/watchdog.h"

#include "lib/start/poller.h"
#include "lib/start/spawn.h"
#include "poller/engine.h"
#include "poller/log.h"
#include "poller/protocol.h"
#include "poller/unix_socket.h"

#include <poll.h>
#include <signal.h>

/* In looks without a heartbeat, and not by the clock: this process may have been stopped too. */
enum {
    LOOKS_TO_CONTINUE = 3,
    LOOKS_TO_REPLACE = 8,
    LOOKS_TO_FAIL = 30, /* it has an engine's lock, so its death ends the instance */
};

void *watchdog_run(void *argument)
{
    const struct poller *poller = argument;
    uint32_t heard = 0;
    unsigned looks = 0;

    pthread_setname_np(pthread_self(), "udpdk-watchdog");
    while (!wait_for_fd(poller->lifeline, POLLRDHUP, POLLER_HEARTBEAT_MS)) {
        uint32_t beats = load_relaxed(&poller->shared->poller_beats);

        looks = beats == heard ? looks + 1 : 0;
        heard = beats;
        if (looks == LOOKS_TO_CONTINUE)
            kill(poller->pid, SIGCONT);
        if (looks >= (poller_has_a_lock(poller->shared) ? LOOKS_TO_FAIL : LOOKS_TO_REPLACE)) {
            kill_poller(poller->pid, poller->lifeline);
            log_warning("the poller process stayed stopped, and was killed");
        }
    }
    return NULL;
}
