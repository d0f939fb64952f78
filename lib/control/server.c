/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/control/server.h"

#include "lib/base/json.h"
#include "lib/control/capture.h"
#include "lib/control/published.h"
#include "lib/control/stats.h"
#include "poller/base/clock.h"
#include "poller/base/heap.h"
#include "poller/base/unix_socket.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { CLIENT_TIMEOUT_MS = 250, TEXT_TIMEOUT_MS = 1000 };

int control_listen(const char *folder)
{
    struct unix_address address;
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/control", folder);
    if (unix_address_set(&address, path, false) < 0)
        return -ENAMETOOLONG;

    int listener = unix_listen(&address, SOCK_STREAM);

    /* Whatever the umask: other users may be let into the folder. */
    if (listener >= 0)
        chmod(path, S_IRUSR | S_IWUSR);
    return listener;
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

static void send_reply(int client, json_t *reply)
{
    size_t size = reply ? json_dumpb(reply, NULL, 0, JSON_COMPACT) : 0;
    /* Not json_dumps(): the application may have given Jansson an allocator of its own. */
    char *text = calloc(1, size + sizeof("\n"));

    if (reply && text && json_dumpb(reply, text, size, JSON_COMPACT) == size) {
        text[size] = '\n';
        send_all(client, text);
    }
    free(text);
    json_decref(reply);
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

/* Receives the text of a change, and applies it. NULL if the client has gone, or has stalled. */
static json_t *make_change(int client, const struct control_request *request)
{
    char *text = malloc(request->size + 1);
    struct problem problem;
    size_t length = 0;

    if (!text)
        return json_pack("{s:s}", "error", "the instance is out of memory");
    send_reply(client, json_object());
    for (ssize_t received = 1;
         length < request->size && received > 0 && wait_for_fd(client, POLLIN, TEXT_TIMEOUT_MS);) {
        received = recv(client, text + length, request->size - length, 0);
        length += received > 0 ? (size_t)received : 0;
    }

    uint64_t start_ns = clock_monotonic_ns();
    int result = length == request->size ? policy_run(request->command, text, length, &problem) : 0;

    free_with_pages(text);
    if (length < request->size)
        return NULL;
    if (result < 0)
        return json_pack("{s:o, s:i}", "refusal", json_text(problem.text), "line", problem.line);
    return json_pack("{s:i, s:f}", "result", result, "seconds",
                     (double)(clock_monotonic_ns() - start_ns) / NS_PER_S);
}

/* NULL if there is nobody to reply to. */
static json_t *handle(int client, const struct control_request *request,
                      const struct instance *instance)
{
    switch (request->verb) {
    case VERB_STATS:
        return stats_collect(instance);
    case VERB_NEIGHBOURS:
        return tables_neighbours(instance->shared);
    case VERB_ROUTES:
        return tables_routes(instance->shared);
    case VERB_SLICES:
        return policy_list_slices();
    case VERB_RULES:
        return policy_list_rules((uint32_t)request->from);
    case VERB_SESSIONS:
        return published_sessions(instance->shared, request->from);
    default:
        return make_change(client, request);
    }
}

void control_serve(int listener, const struct instance *instance)
{
    int client = unix_accept(listener);
    struct {
        char line[CONTROL_MAX_REQUEST];
        struct control_request request;
    } *room = client >= 0 ? calloc(1, sizeof(*room)) : NULL; /* too large for a stack */

    if (client == -EMFILE || client == -ENFILE)
        sleep_us((uint64_t)TIMER_PERIOD_MS * US_PER_MS); /* the listener stays ready meanwhile */
    if (room) {
        struct problem problem;
        int result = control_request_read(&room->request, room->line,
                                          receive_line(client, room->line), &problem);

        if (result == 0 && room->request.verb != VERB_CAPTURE)
            send_reply(client, handle(client, &room->request, instance));
        else if (result < 0 || capture_start(instance, &room->request, client, &problem) < 0)
            send_reply(client, json_pack("{s:s}", "error", problem.text));
        else
            client = -1; /* the capture's thread has it */
    }
    free(room);
    close_fd(&client);
}
