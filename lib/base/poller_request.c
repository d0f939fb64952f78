/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/base/poller_request.h"

#include "poller/base/mutex.h"
#include "poller/base/protocol.h"
#include "poller/base/unix_socket.h"
#include "poller/engine/datapath.h"
#include "poller/engine/devices.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

/* It is needed only if the poller hangs, and an emulated machine is slow. */
enum { REPLY_TIMEOUT_MS = 30000 };

static struct mutex lock = MUTEX_INITIALIZER;
static int poller_lifeline = -1;
static int connections[MAX_PORTS]; /* plus one */
static char refusal[64];

void poller_request_disown(void)
{
    lock = (struct mutex)MUTEX_INITIALIZER;
    poller_lifeline = -1;
}

void poller_request_end(void)
{
    mutex_lock(&lock);
    poller_lifeline = -1;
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

/* With `lock`. -EINVAL if it refuses. A poller that has died is no failure: the next gets all. */
static int ask(struct poller_request request, int fd)
{
    int result = 0;

    if (poller_lifeline >= 0 && unix_send(poller_lifeline, &request, sizeof(request), fd) >= 0)
        result = poller_await_reply(poller_lifeline, refusal, sizeof(refusal));
    return result == -EINVAL ? result : 0;
}

static int give_port(unsigned port)
{
    int result = ask((struct poller_request){POLLER_DROP_PORT, port}, -1);

    for (unsigned i = 0; i < port_files[port].count && result == 0; i++)
        result = ask((struct poller_request){POLLER_TAKE_PORT_FILE, port}, port_files[port].fds[i]);
    if (result == 0 && connections[port])
        result = ask((struct poller_request){POLLER_TAKE_CONNECTION, port}, connections[port] - 1);
    return result;
}

int poller_request_begin(int lifeline, unsigned port_count, char *reason, size_t size)
{
    int result = 0;

    mutex_lock(&lock);
    poller_lifeline = lifeline;
    for (unsigned i = 0; i < DOORBELL_END && result == 0; i++)
        if (doorbells.numbered[i] > 0)
            result = ask((struct poller_request){POLLER_TAKE_DOORBELL, i}, doorbells.numbered[i]);
    for (unsigned i = 0; i < REINJECT_FILES && result == 0; i++)
        if (reinject_files[i] >= 0)
            result = ask((struct poller_request){POLLER_TAKE_REINJECT_FILE, i}, reinject_files[i]);
    for (unsigned port = 0; port < port_count && result == 0; port++)
        result = give_port(port);
    if (result == 0)
        ask((struct poller_request){.verb = POLLER_START}, -1);
    else
        poller_lifeline = -1;
    snprintf(reason, size, "%s", refusal);
    mutex_unlock(&lock);
    return result;
}

void poller_sync_port(unsigned port, int connection)
{
    mutex_lock(&lock);
    connections[port] = connection + 1;
    give_port(port);
    mutex_unlock(&lock);
}

void poller_forget_connections(void)
{
    memset(connections, 0, sizeof(connections));
}

int poller_add_doorbell(unsigned doorbell, int fd)
{
    mutex_lock(&lock);

    int result = ask((struct poller_request){POLLER_TAKE_DOORBELL, doorbell}, fd);

    if (result == 0)
        doorbells.numbered[doorbell] = fd;
    mutex_unlock(&lock);
    return result < 0 ? -EMFILE : 0;
}

int poller_remove_doorbell(unsigned doorbell)
{
    mutex_lock(&lock);
    ask((struct poller_request){POLLER_DROP_DOORBELL, doorbell}, -1);

    int fd = atomic_exchange(&doorbells.numbered[doorbell], -1);

    mutex_unlock(&lock);
    return fd;
}
