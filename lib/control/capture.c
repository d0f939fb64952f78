/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/control/capture.h"

#include "lib/base/json.h"
#include "lib/base/thread.h"
#include "poller/base/heap.h"
#include "poller/base/unix_socket.h"
#include "poller/engine/engine.h"
#include "wire/pcapng.h"

#include <stdlib.h>

#define HAS_FAILED "the instance has failed; restart it"

enum {
    LOOK_MS = 1, /* at rings that were empty */
    PATIENCE_MS = 100,
    OUTPUT_SIZE = 128 << 10,
    LARGEST_BLOCK = TAP_MAX_BYTES + PCAPNG_MAX_OVERHEAD,
};

static struct capture {
    const struct instance *instance; /* NULL while there is no thread to join */
    pthread_t thread;
    _Atomic bool must_end;
    _Atomic bool has_ended;
    int client;
    uint64_t wanted; /* packets, still */
    struct tap_wish *wish;
    struct tap *taps[MAX_ENGINES];
    uint8_t *output;
} capture = {.client = -1};

static void set_tap(struct engine *engine, struct tap *tap)
{
    engine->tap = engine->drops.tap = tap;
}

/* False if the instance has failed. */
static bool attach(bool is_on)
{
    const struct shared *shared = capture.instance->shared;

    if (!engine_lock(shared->engines[0]))
        return false;
    for (unsigned i = 0; i < shared->engine_count; i++)
        set_tap(shared->engines[i], is_on ? capture.taps[i] : NULL);
    engine_unlock(shared->engines[0]);
    return true;
}

static void release(void)
{
    for (unsigned i = 0; i < MAX_ENGINES; i++)
        tap_destroy(capture.taps[i]);
    heap_free(capture.wish);
    free(capture.output);
    memset(capture.taps, 0, sizeof(capture.taps));
    capture.wish = NULL;
    capture.output = NULL;
}

/* Waits for the client for as long as the instance runs. False if it has gone. */
static bool send_output(const uint8_t *end)
{
    for (const uint8_t *at = capture.output; at < end;) {
        ssize_t sent = send(capture.client, at, (size_t)(end - at), MSG_NOSIGNAL);

        if (sent < 0 && (errno != EAGAIN || (!wait_for_fd(capture.client, POLLOUT, PATIENCE_MS) &&
                                             atomic_load(&capture.must_end))))
            return false;
        at += RTE_MAX(sent, (ssize_t)0);
    }
    return true;
}

static bool send_header(void)
{
    const struct instance *instance = capture.instance;
    uint8_t *out = mempcpy(capture.output, "{}\n", strlen("{}\n"));

    out = pcapng_write_section(out, "udpdk " UDPDK_VERSION);
    for (unsigned i = 0; i < instance->shared->port_count; i++) {
        json_t *device = json_text(instance->devices[i].settings->device);
        char name[IF_NAMESIZE];

        out = pcapng_write_interface(out, config_section_name(instance->devices[i].index, name),
                                     device ? json_string_value(device) : "",
                                     capture.wish->snap_length);
        json_decref(device);
    }
    return send_output(out);
}

/* NULL if the ring is empty. */
static uint8_t *write_next(uint8_t *out, unsigned queue)
{
    struct rte_ring *ring = capture.taps[queue]->ring;
    struct tap_record record;
    uint64_t bytes[TAP_MAX_BYTES / TAP_UNIT + 1];
    const unsigned header_units = sizeof(record) / TAP_UNIT;
    char comment[PCAPNG_MAX_TEXT];

    if (!rte_ring_sc_dequeue_bulk_elem(ring, &record, TAP_UNIT, header_units, NULL))
        return NULL;
    rte_ring_sc_dequeue_bulk_elem(ring, bytes, TAP_UNIT, tap_units(&record) - header_units, NULL);
    if (record.is_dropped)
        snprintf(comment, sizeof(comment), "dropped: %s: %s", drop_name(record.reason),
                 drop_meaning(record.reason));
    return pcapng_write_packet(out,
                               &(struct pcapng_packet){record.port, record.time_ns, record.length,
                                                       record.captured, bytes, record.direction,
                                                       queue, record.is_dropped ? comment : NULL});
}

/* A share from each ring. Returns how many packets, or -1 if the client has gone. */
static int send_some(void)
{
    int count = 0;

    for (unsigned queue = 0; queue < capture.instance->shared->engine_count; queue++) {
        uint8_t *out = capture.output;

        for (uint8_t *next;
             capture.wanted > 0 && out + LARGEST_BLOCK <= capture.output + OUTPUT_SIZE &&
             (next = write_next(out, queue)) != NULL;
             out = next) {
            capture.wanted--;
            count++;
        }
        if (!send_output(out))
            return -1;
    }
    return count;
}

static void send_statistics(void)
{
    const struct shared *shared = capture.instance->shared;
    uint8_t *out = capture.output;

    for (unsigned port = 0; port < shared->port_count; port++) {
        uint64_t lost = 0;

        for (unsigned i = 0; i < shared->engine_count; i++)
            lost += capture.taps[i]->lost[port];
        out = pcapng_write_statistics(out, port, clock_real_ns(), lost);
    }
    send_output(out);
}

/* The client asks for the end by shutting its side down, and still gets what was captured. */
static void *run(void *unused)
{
    int sent = send_header() ? 0 : -1;

    (void)unused;
    pthread_setname_np(pthread_self(), "udpdk-capture");
    log_info("a capture has begun");
    while (sent >= 0 && capture.wanted > 0 && !atomic_load(&capture.must_end) &&
           !wait_for_fd(capture.client, POLLRDHUP, sent > 0 ? 0 : LOOK_MS))
        sent = send_some();

    bool is_detached = attach(false);

    while (sent >= 0 && (sent = send_some()) > 0)
        continue;
    if (sent >= 0)
        send_statistics();
    /* When an instance fails, a thread may still be at work in another queue's engine. */
    if (is_detached)
        release();
    log_info("the capture has ended");
    atomic_store(&capture.has_ended, true);
    close_fd(&capture.client);
    return NULL;
}

static bool allocate(const struct control_request *request, uint32_t ports)
{
    capture.output = malloc(OUTPUT_SIZE);
    capture.wish = heap_alloc(sizeof(*capture.wish));

    bool has_all = capture.output && capture.wish;

    if (has_all) {
        *capture.wish = request->wish;
        capture.wish->ports = ports;
    }
    for (unsigned i = 0; has_all && i < capture.instance->shared->engine_count; i++)
        has_all = (capture.taps[i] = tap_create(capture.wish)) != NULL;
    return has_all;
}

/* One whose client has gone is about to end. */
static bool is_running(void)
{
    return capture.instance && !atomic_load(&capture.has_ended) &&
           !wait_for_fd(capture.client, 0, 0);
}

const char *capture_start(const struct instance *instance, const struct control_request *request,
                          int client)
{
    const char *refusal = NULL;
    uint32_t ports = 0;

    for (unsigned i = 0; i < instance->config.section_count; i++)
        if (request->section < 0 || (unsigned)request->section == i)
            ports |= 1U << instance->config.ports[i].port;
    if (ports == 0)
        return "the instance has no such port";
    if (load_relaxed(&instance->shared->failed))
        return HAS_FAILED;
    if (is_running())
        return "another capture is running; there can be one at a time";
    capture_stop();
    capture.instance = instance;
    capture.client = client;
    capture.wanted = request->count ? request->count : UINT64_MAX;
    if (!allocate(request, ports))
        refusal = "the instance is out of memory; reserve more hugepages";
    else if (!attach(true))
        refusal = HAS_FAILED;
    else if (thread_start(&capture.thread, run, NULL) < 0)
        refusal = "the instance cannot start a thread; raise its ulimit -u";
    if (refusal) {
        attach(false);
        release();
        capture = (struct capture){.client = -1};
    }
    return refusal;
}

void capture_stop(void)
{
    if (!capture.instance)
        return;
    atomic_store(&capture.must_end, true);
    pthread_join(capture.thread, NULL);
    for (unsigned i = 0; capture.wish && i < capture.instance->shared->engine_count; i++)
        set_tap(capture.instance->shared->engines[i], NULL);
    release();
    capture = (struct capture){.client = -1};
}

void capture_disown(void)
{
    close_fd(&capture.client);
}
