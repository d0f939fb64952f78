/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/base/poller_request.h"

#include "poller/base/mutex.h"
#include "poller/base/protocol.h"
#include "poller/base/unix_socket.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

/* It is needed only if the poller hangs, and an emulated machine is slow. */
enum { REPLY_TIMEOUT_MS = 30000 };

static struct mutex lock = MUTEX_INITIALIZER;
static int poller_lifeline = -1;

void poller_request_set_lifeline(int lifeline)
{
    mutex_lock(&lock);
    poller_lifeline = lifeline;
    mutex_unlock(&lock);
}

int poller_await_reply(int lifeline, char *reason, size_t size)
{
    ssize_t length =
        wait_for_fd(lifeline, POLLIN, REPLY_TIMEOUT_MS) ? recv(lifeline, reason, size - 1, 0) : 0;

    if (length <= 0) {
        snprintf(reason, size, "udpdk-poller did not answer");
        return -EPIPE;
    }
    reason[length] = '\0';
    return strcmp(reason, POLLER_OK) == 0 ? 0 : -EINVAL;
}

/* -EINVAL if it refuses. A poller that has died is no failure: a thread takes its place. */
static int send_request(struct poller_request request, int fd)
{
    char reply[64];
    int result = 0;

    mutex_lock(&lock);
    if (poller_lifeline >= 0 && unix_send(poller_lifeline, &request, sizeof(request), fd) >= 0)
        result = poller_await_reply(poller_lifeline, reply, sizeof(reply));
    mutex_unlock(&lock);
    return result == -EINVAL ? result : 0;
}

void poller_sync_links(void)
{
    send_request((struct poller_request){.verb = POLLER_SYNC_LINKS}, -1);
}

int poller_add_doorbell(unsigned doorbell, int fd)
{
    return send_request((struct poller_request){POLLER_TAKE_DOORBELL, doorbell}, fd) < 0 ? -EMFILE
                                                                                         : 0;
}

void poller_remove_doorbell(unsigned doorbell)
{
    send_request((struct poller_request){POLLER_DROP_DOORBELL, doorbell}, -1);
}
