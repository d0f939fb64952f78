/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/base/poller_request.h"

#include "poller/base/protocol.h"
#include "poller/base/unix_socket.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* It is needed only if the poller hangs, and an emulated machine is slow. */
enum { ANSWER_TIMEOUT_MS = 30000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int poller_lifeline = -1;

void requests_direct_to(int lifeline)
{
    pthread_mutex_lock(&lock);
    poller_lifeline = lifeline;
    pthread_mutex_unlock(&lock);
}

int request_await_answer(int lifeline, char *reason, size_t size)
{
    ssize_t length =
        wait_for_fd(lifeline, POLLIN, ANSWER_TIMEOUT_MS) ? recv(lifeline, reason, size - 1, 0) : 0;

    if (length <= 0) {
        snprintf(reason, size, "udpdk-poller did not answer");
        return -EPIPE;
    }
    reason[length] = '\0';
    return strcmp(reason, POLLER_OK) == 0 ? 0 : -EINVAL;
}

/* -EINVAL if it refuses. A poller that has died is no failure: a thread takes its place. */
static int ask(struct poller_request request, int fd)
{
    char answer[64];
    int result = 0;
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&lock);
    if (poller_lifeline >= 0 && unix_send(poller_lifeline, &request, sizeof(request), fd) >= 0)
        result = request_await_answer(poller_lifeline, answer, sizeof(answer));
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancel_state, NULL);
    return result == -EINVAL ? result : 0;
}

void request_sync_links(void)
{
    ask((struct poller_request){.verb = POLLER_SYNC_LINKS}, -1);
}

int request_take_doorbell(unsigned doorbell, int fd)
{
    return ask((struct poller_request){POLLER_TAKE_DOORBELL, doorbell}, fd) < 0 ? -EMFILE : 0;
}

void request_drop_doorbell(unsigned doorbell)
{
    ask((struct poller_request){POLLER_DROP_DOORBELL, doorbell}, -1);
}
