/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/control/server.h"

#include "lib/control/stats.h"
#include "poller/clock.h"
#include "poller/unix_socket.h"

#include <limits.h>
#include <stdlib.h>

enum { CLIENT_TIMEOUT_MS = 250 };

int control_listen(const char *folder)
{
    struct unix_address address;
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/control", folder);
    if (!unix_address_set(&address, path, false))
        return -ENAMETOOLONG;
    return unix_listen(&address, SOCK_STREAM);
}

static void send_all(int client, const char *text)
{
    uint64_t start = clock_now();

    for (size_t left = strlen(text); left > 0 && within_ms(clock_now(), start, CLIENT_TIMEOUT_MS) &&
                                     wait_for_fd(client, POLLOUT, CLIENT_TIMEOUT_MS);) {
        ssize_t sent = send(client, text, left, MSG_NOSIGNAL);

        if (sent < 0)
            break;
        text += sent;
        left -= (size_t)sent;
    }
}

static void answer(int client, const char *request, const struct instance *instance)
{
    json_t *reply = strcmp(request, "stats\n") == 0
                        ? stats_collect(instance)
                        : json_pack("{s:s}", "error", "unknown request");
    size_t size = json_dumpb(reply, NULL, 0, JSON_COMPACT);
    char *text = calloc(1, size + 1); /* not json_dumps(): the host may have set its allocator */

    if (text && json_dumpb(reply, text, size, JSON_COMPACT) == size)
        send_all(client, text);
    free(text);
    json_decref(reply);
}

void control_serve(int listener, const struct instance *instance)
{
    char request[64] = "";
    int client = unix_accept(listener);

    if (client == -EMFILE || client == -ENFILE)
        sleep_us((uint64_t)TIMER_PERIOD_MS * US_PER_MS); /* the listener stays ready meanwhile */
    if (client >= 0 && wait_for_fd(client, POLLIN, CLIENT_TIMEOUT_MS) &&
        recv(client, request, sizeof(request) - 1, 0) > 0)
        answer(client, request, instance);
    close_fd(&client);
}
