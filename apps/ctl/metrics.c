/* SPDX-License-Identifier: BSD-3-Clause */
/* The statistics for Prometheus: udpdk-ctl metrics, and the daemon's /metrics. */
#include "apps/ctl/metrics.h"

#include "apps/ctl/client.h"
#include "apps/ctl/commands.h"
#include "apps/ctl/fields.h"

#include <string.h>

/* A field of the statistics. One whose name ends in _total is a counter, and the rest are gauges.
 */
struct metric {
    const char *name;
    const char *field;
    const char *help;
};

static const struct metric of_buffers[] = {
    {"udpdk_buffers", "total", "Packet buffers in the pool."},
    {"udpdk_buffers_free", "free", "Packet buffers that hold nothing."},
    {0},
};

static const struct metric of_ports[] = {
    {"udpdk_port_rx_packets_total", "rx_packets", "Frames received."},
    {"udpdk_port_rx_bytes_total", "rx_bytes", "Bytes of the frames received."},
    {"udpdk_port_tx_packets_total", "tx_packets", "Frames sent."},
    {"udpdk_port_tx_bytes_total", "tx_bytes", "Bytes of the frames sent."},
    {"udpdk_port_missed_total", "device_missed", "Frames that the device had no room for."},
    {"udpdk_port_rx_errors_total", "device_rx_errors", "Frames that the device found damaged."},
    {"udpdk_port_tx_errors_total", "device_tx_errors", "Frames that the device could not send."},
    {"udpdk_port_no_buffer_total", "device_no_buffer", "Times that the device found no buffer."},
    {0},
};

static const struct metric of_sockets[] = {
    {"udpdk_socket_rx_datagrams_total", "rx_datagrams", "Datagrams that have reached the socket."},
    {"udpdk_socket_rx_bytes_total", "rx_bytes", "Their payload."},
    {"udpdk_socket_rx_dropped_total", "rx_dropped", "Datagrams that it had no room for."},
    {"udpdk_socket_rx_queued", "rx_queued", "Datagrams that wait to be read."},
    {"udpdk_socket_tx_datagrams_total", "tx_datagrams", "Datagrams that have left the socket."},
    {"udpdk_socket_tx_bytes_total", "tx_bytes", "Their payload."},
    {"udpdk_socket_tx_queued", "tx_queued", "Datagrams that wait to leave."},
    {0},
};

struct report {
    json_t *families; /* by name */
    const json_t *stats;
};

/* Takes `labels`. */
static void add(const struct report *report, const struct metric *metric, json_t *labels,
                long long value)
{
    json_t *family = json_object_get(report->families, metric->name);
    json_t *all_labels = json_pack("{s:s}", "name", text_of(report->stats, "name"));

    if (!family) {
        family = json_pack("{s:s, s:s, s:[]}", "type",
                           strstr(metric->name, "_total") ? "counter" : "gauge", "help",
                           metric->help, "samples");
        json_object_set_new(report->families, metric->name, family);
    }
    json_object_update(all_labels, labels);
    json_decref(labels);
    json_array_append_new(json_object_get(family, "samples"),
                          json_pack("{s:o, s:I}", "labels", all_labels, "value", value));
}

static void add_fields(const struct report *report, const struct metric *metrics,
                       const json_t *object, json_t *labels)
{
    for (; metrics->name; metrics++)
        add(report, metrics, json_incref(labels), number_of(object, metrics->field));
    json_decref(labels);
}

static json_t *decimal(const json_t *object, const char *key)
{
    return json_sprintf("%lld", number_of(object, key));
}

static void add_port(const struct report *report, const json_t *port)
{
    json_t *labels =
        json_pack("{s:o, s:s}", "port", decimal(port, "port"), "device", text_of(port, "device"));

    add(report, &(struct metric){"udpdk_port_link_up", NULL, "1 if the link is up."},
        json_incref(labels), strcmp(text_of(port, "link"), "up") == 0);
    add_fields(report, of_ports, port, labels);
}

/* Clients in other PID namespaces all have the pid 0, and Prometheus refuses equal labels. */
static void add_socket(const struct report *report, const json_t *socket, json_t *seen)
{
    char local[ENDPOINT_TEXT_SIZE];
    char key[2 * ENDPOINT_TEXT_SIZE];
    json_t *labels = json_pack("{s:o, s:o, s:s}", "pid", decimal(socket, "pid"), "fd",
                               decimal(socket, "fd"), "local", socket_name(socket, local));

    snprintf(key, sizeof(key), "%s %s %s", text_of(labels, "pid"), text_of(labels, "fd"),
             text_of(labels, "local"));
    if (number_of(seen, key) > 0)
        json_object_set_new(labels, "ordinal", decimal(seen, key));
    json_object_set_new(seen, key, json_integer(number_of(seen, key) + 1));
    add_fields(report, of_sockets, socket, labels);
}

static void add_application(const struct report *report, json_t *application)
{
    static const struct metric kinds[] = {
        {"udpdk_app_events_total", "events", "What an application counts."},
        {"udpdk_app_drops_total", "drops", "Packets that an application has dropped."},
        {"udpdk_app_level", "gauge", "How many an application has of something."},
        {0},
    };
    const char *name;
    json_t *counter;

    json_object_foreach (json_object_get(application, "counters"), name, counter)
        for (const struct metric *kind = kinds; kind->name; kind++)
            if (strcmp(kind->field, text_of(counter, "kind")) == 0)
                add(report, kind,
                    json_pack("{s:s, s:o, s:s}", "program", text_of(application, "program"), "pid",
                              decimal(application, "pid"), "counter", name),
                    number_of(counter, "value"));
}

static json_t *families_of(const json_t *stats)
{
    const struct report *report = &(struct report){json_object(), stats};
    json_t *seen = json_object();
    const char *reason;
    json_t *each;
    size_t i;

    add(report, &(struct metric){"udpdk_up", NULL, "0 if the instance has failed."},
        json_pack("{s:s, s:s}", "program", text_of(stats, "program"), "version",
                  text_of(stats, "version")),
        !json_is_true(json_object_get(stats, "failed")));
    add(report, &(struct metric){"udpdk_sockets", NULL, "Open sockets."}, NULL,
        (long long)json_array_size(json_object_get(stats, "sockets")));
    add_fields(report, of_buffers, json_object_get(stats, "buffers"), NULL);
    json_array_foreach (json_object_get(stats, "ports"), i, each)
        add_port(report, each);
    json_object_foreach (json_object_get(stats, "drops"), reason, each)
        add(report, &(struct metric){"udpdk_drops_total", NULL, "Packets that udpdk has dropped."},
            json_pack("{s:s}", "reason", reason), json_integer_value(each));
    json_array_foreach (json_object_get(stats, "sockets"), i, each)
        add_socket(report, each, seen);
    json_decref(seen);
    json_array_foreach (json_object_get(stats, "applications"), i, each)
        add_application(report, each);
    return report->families;
}

static void print_label_value(FILE *file, const char *text)
{
    for (; *text; text++) {
        if (strchr("\\\"\n", *text))
            fputc('\\', file);
        fputc(*text == '\n' ? 'n' : *text, file);
    }
}

static void print_sample(FILE *file, const char *name, const json_t *sample)
{
    const char *separator = "";
    const char *label;
    json_t *value;

    fprintf(file, "%s{", name);
    json_object_foreach (json_object_get(sample, "labels"), label, value) {
        fprintf(file, "%s%s=\"", separator, label);
        print_label_value(file, json_string_value(value));
        separator = "\",";
    }
    fprintf(file, "\"} %lld\n", number_of(sample, "value"));
}

void metrics_print(FILE *file, const json_t *stats)
{
    json_t *families = families_of(stats);
    const char *name;
    json_t *family;
    json_t *sample;
    size_t i;

    json_object_foreach (families, name, family) {
        fprintf(file, "# HELP %s %s\n# TYPE %s %s\n", name, text_of(family, "help"), name,
                text_of(family, "type"));
        json_array_foreach (json_object_get(family, "samples"), i, sample)
            print_sample(file, name, sample);
    }
    json_decref(families);
}

bool show_metrics(const struct options *options)
{
    json_t *stats = ctl_ask(options->name, "stats");

    if (!stats)
        return false;
    if (options->json)
        print_json(stdout, families_of(stats));
    else
        metrics_print(stdout, stats);
    json_decref(stats);
    return true;
}
