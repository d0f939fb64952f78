/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/daemon/http_pages.h"

#include "apps/common/timing.h"
#include "apps/ctl/client.h"
#include "apps/ctl/metrics.h"
#include "lib/daemon/http_protocol.h"
#include "poller/base/unix_socket.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

enum {
    PATIENCE_S = 2,
    /* However many requests come, the instance has this long between two of ours. */
    FRESH_NS = 250000000,
};

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define PROMETHEUS_TEXT "text/plain; version=0.0.4; charset=utf-8"

/* As of the last look at the instance. */
static struct {
    uint64_t stale_at_ns;
    json_t *stats;                /* NULL if it has not answered */
    struct MHD_Response *metrics; /* made on demand, and shared by all who read it */
} known;

static int connection_from_parent(void)
{
    int connection = -1;

    /* An answer that came too late is about the past. */
    while (wait_for_fd(HTTP_FD_PARENT, POLLIN, 0) &&
           unix_receive(HTTP_FD_PARENT, &(char){0}, 1, &connection) > 0)
        close_fd(&connection);
    if (unix_send(HTTP_FD_PARENT, "", 1, -1) == 0 &&
        wait_for_fd(HTTP_FD_PARENT, POLLIN, PATIENCE_S * 1000))
        unix_receive(HTTP_FD_PARENT, &(char){0}, 1, &connection);
    return connection;
}

static void look_at_instance(void)
{
    const struct timeval patience = {.tv_sec = PATIENCE_S};

    if (now_ns() < known.stale_at_ns)
        return;
    json_decref(known.stats);
    if (known.metrics)
        MHD_destroy_response(known.metrics);
    known.stats = NULL;
    known.metrics = NULL;

    int connection = connection_from_parent();

    if (connection >= 0 && fcntl(connection, F_SETFL, 0) == 0 &&
        setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) == 0)
        known.stats = ctl_read_answer(connection);
    close_fd(&connection);
    known.stale_at_ns = now_ns() + FRESH_NS;
}

static struct MHD_Response *make_response(const char *text, size_t size, const char *type)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(size, (void *)text, MHD_RESPMEM_MUST_COPY);

    if (response)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    return response;
}

static enum MHD_Result send_line(struct MHD_Connection *connection, unsigned status,
                                 const char *line)
{
    struct MHD_Response *response = make_response(line, strlen(line), PLAIN_TEXT);

    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");

    enum MHD_Result result = MHD_queue_response(connection, status, response);

    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result send_metrics(struct MHD_Connection *connection)
{
    char *text = NULL;
    size_t size = 0;
    FILE *stream = known.metrics ? NULL : open_memstream(&text, &size);

    if (stream) {
        metrics_print(stream, known.stats);
        if (fclose(stream) == 0)
            known.metrics = make_response(text, size, PROMETHEUS_TEXT);
        free(text);
    }
    return known.metrics ? MHD_queue_response(connection, MHD_HTTP_OK, known.metrics) : MHD_NO;
}

enum MHD_Result pages_answer(struct MHD_Connection *connection, const char *method,
                             const char *path)
{
    bool wants_metrics = strcmp(path, "/metrics") == 0;

    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return send_line(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "use GET\n");
    if (!wants_metrics && strcmp(path, "/healthz") != 0)
        return send_line(connection, MHD_HTTP_NOT_FOUND, "there are /healthz and /metrics\n");
    look_at_instance();

    const json_t *has_failed = json_object_get(known.stats, "failed");

    if (!has_failed)
        return send_line(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "no instance answers\n");
    if (wants_metrics)
        return send_metrics(connection);
    return json_is_false(has_failed)
               ? send_line(connection, MHD_HTTP_OK, "ok\n")
               : send_line(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "the instance has failed\n");
}
