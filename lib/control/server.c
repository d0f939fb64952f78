/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/control/server.h"

#include "lib/base/json.h"
#include "lib/control/capture.h"
#include "lib/control/stats.h"
#include "lib/control/tables.h"
#include "poller/base/clock.h"
#include "poller/base/heap.h"
#include "poller/base/unix_socket.h"

#include <limits.h>
#include <stdlib.h>

enum { CLIENT_TIMEOUT_MS = 250, TEXT_TIMEOUT_MS = 1000 };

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

static void send_answer(int client, json_t *answer)
{
    size_t size = answer ? json_dumpb(answer, NULL, 0, JSON_COMPACT) : 0;
    char *text =
        calloc(1, size + sizeof("\n")); /* not json_dumps(): the host may have set its allocator */

    if (answer && text && json_dumpb(answer, text, size, JSON_COMPACT) == size) {
        text[size] = '\n';
        send_all(client, text);
    }
    free(text);
    json_decref(answer);
}

/* Returns the length of what has come, up to the end of a line. */
static size_t receive_line(int client, char *line)
{
    uint64_t start = clock_now();
    size_t length = 0;

    while (length < CONTROL_MAX_REQUEST && (length == 0 || line[length - 1] != '\n') &&
           within_ms(clock_now(), start, CLIENT_TIMEOUT_MS) &&
           wait_for_fd(client, POLLIN, CLIENT_TIMEOUT_MS)) {
        ssize_t received = recv(client, line + length, CONTROL_MAX_REQUEST - length, 0);

        if (received <= 0)
            break;
        length += (size_t)received;
    }
    return length;
}

/* NULL if the client has gone, or has paused for long. */
static json_t *make_change(int client, const struct control_request *request)
{
    char *text = malloc(request->size + 1);
    struct problem refusal;
    size_t length = 0;

    if (!text)
        return json_pack("{s:s}", "error", "the instance is out of memory");
    send_answer(client, json_object());
    for (ssize_t received = 1;
         length < request->size && received > 0 && wait_for_fd(client, POLLIN, TEXT_TIMEOUT_MS);) {
        received = recv(client, text + length, request->size - length, 0);
        length += received > 0 ? (size_t)received : 0;
    }

    uint64_t start_ns = clock_monotonic_ns();
    int result = length == request->size ? policy_run(request->command, text, length, &refusal) : 0;

    free_with_pages(text);
    if (length < request->size)
        return NULL;
    if (result < 0)
        return json_pack("{s:o, s:i}", "refusal", json_text(refusal.text), "line", refusal.line);
    return json_pack("{s:i, s:f}", "result", result, "seconds",
                     (double)(clock_monotonic_ns() - start_ns) / NS_PER_S);
}

struct exchange {
    char line[CONTROL_MAX_REQUEST];
    struct control_request request;
};

/* Leaves `*client` -1 if a capture has taken it. */
static void serve(int *client, struct exchange *exchange, const struct instance *instance)
{
    struct control_request *request = &exchange->request;
    const char *refusal =
        control_request_read(request, exchange->line, receive_line(*client, exchange->line));

    if (!refusal && request->verb == ASK_FOR_CAPTURE)
        refusal = capture_start(instance, request, *client);
    if (refusal)
        send_answer(*client, json_pack("{s:s}", "error", refusal));
    else if (request->verb == ASK_FOR_CAPTURE)
        *client = -1;
    else if (request->verb == ASK_FOR_STATS)
        send_answer(*client, stats_collect(instance));
    else if (request->verb == ASK_FOR_CHANGE)
        send_answer(*client, make_change(*client, request));
    else if (request->verb == ASK_FOR_RULES)
        send_answer(*client, policy_list_rules(request->from));
    else if (request->verb == ASK_FOR_SLICES)
        send_answer(*client, policy_list_slices());
    else if (request->verb == ASK_FOR_ROUTES)
        send_answer(*client, tables_routes(instance->shared));
    else
        send_answer(*client, tables_neighbours(instance->shared));
}

void control_serve(int listener, const struct instance *instance)
{
    int client = unix_accept(listener);
    struct exchange *exchange = client >= 0 ? calloc(1, sizeof(*exchange)) : NULL;

    if (client == -EMFILE || client == -ENFILE)
        sleep_us((uint64_t)TIMER_PERIOD_MS * US_PER_MS); /* the listener stays ready meanwhile */
    if (exchange)
        serve(&client, exchange, instance);
    free(exchange);
    close_fd(&client);
}
