/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/control/capture.h"

#include "lib/base/json.h"
#include "lib/base/thread.h"
#include "lib/control/published.h"
#include "poller/base/heap.h"
#include "poller/base/unix_socket.h"
#include "poller/engine/instance.h"
#include "wire/pcapng.h"

#include <stdlib.h>

#define HAS_FAILED "the instance has failed; restart it"

enum {
    POLL_MS = 1, /* while the rings are empty */
    SEND_WAIT_MS = 100,
    OUTPUT_SIZE = 128 << 10,
    LARGEST_BLOCK = TAP_MAX_BYTES + PCAPNG_MAX_OVERHEAD,
};

static struct capture {
    const struct instance *instance; /* NULL while there is no thread to join */
    pthread_t thread;
    _Atomic bool must_end;
    _Atomic bool has_ended;
    int client;
    uint64_t packets_left;
    struct tap_config *config;
    struct tap *taps[MAX_ENGINES];
    uint8_t *output;
    bool takes_app_drops;
    bool has_app_interface; /* it follows the ports, once it has a packet */
    uint64_t app_drops_lost;
} capture = {.client = -1};

static void set_tap(struct engine *engine, struct tap *tap)
{
    engine->tap = engine->drops.tap = tap;
    engine_update_stepper(engine);
}

/* 0, or -ENETDOWN if the instance has failed. */
static int attach(bool is_on)
{
    const struct shared *shared = capture.instance->shared;

    if (engine_lock(shared->engines[0]) < 0)
        return -ENETDOWN;
    for (unsigned i = 0; i < shared->engine_count; i++)
        set_tap(shared->engines[i], is_on ? capture.taps[i] : NULL);
    engine_unlock(shared->engines[0]);
    return 0;
}

static void release(void)
{
    for (unsigned i = 0; i < MAX_ENGINES; i++)
        tap_destroy(capture.taps[i]);
    heap_free(capture.config);
    free(capture.output);
    memset(capture.taps, 0, sizeof(capture.taps));
    capture.config = NULL;
    capture.output = NULL;
}

/* Waits for the client for as long as the instance runs. -EPIPE if it has gone. */
static int send_output(const uint8_t *end)
{
    for (const uint8_t *at = capture.output; at < end;) {
        ssize_t sent = send(capture.client, at, (size_t)(end - at), MSG_NOSIGNAL);

        if (sent < 0 && (errno != EAGAIN || (!wait_for_fd(capture.client, POLLOUT, SEND_WAIT_MS) &&
                                             atomic_load(&capture.must_end))))
            return -EPIPE;
        at += RTE_MAX(sent, (ssize_t)0);
    }
    return 0;
}

static int send_header(void)
{
    const struct instance *instance = capture.instance;
    uint8_t *out = mempcpy(capture.output, "{}\n", strlen("{}\n"));

    out = pcapng_write_section(out, "udpdk " UDPDK_VERSION);
    for (unsigned i = 0; i < instance->shared->port_count; i++) {
        json_t *device = json_text(instance->devices[i].settings->device);
        char name[IF_NAMESIZE];

        out = pcapng_write_interface(out, config_section_name(instance->devices[i].index, name),
                                     device ? json_string_value(device) : "",
                                     capture.config->snap_length);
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

static int send_app_drops(void)
{
    struct shared *shared = capture.instance->shared;
    struct published_drop drop;
    uint8_t *out = capture.output;
    int count = 0;

    for (; capture.packets_left > 0 && out + LARGEST_BLOCK <= capture.output + OUTPUT_SIZE &&
           published_drop_next(shared, capture.config, &drop);
         capture.packets_left--, count++) {
        if (!capture.has_app_interface)
            out = pcapng_write_interface(out, "application", "", capture.config->snap_length);
        capture.has_app_interface = true;
        drop.packet.interface = shared->port_count;
        out = pcapng_write_packet(out, &drop.packet);
    }
    return send_output(out) < 0 ? -EPIPE : count;
}

/* Sends up to a buffer from each ring. Returns how many packets, or -EPIPE if the client has gone.
 */
static int send_some(void)
{
    int count = capture.takes_app_drops ? send_app_drops() : 0;

    for (unsigned queue = 0; count >= 0 && queue < capture.instance->shared->engine_count;
         queue++) {
        uint8_t *out = capture.output;

        for (uint8_t *next;
             capture.packets_left > 0 && out + LARGEST_BLOCK <= capture.output + OUTPUT_SIZE &&
             (next = write_next(out, queue)) != NULL;
             out = next) {
            capture.packets_left--;
            count++;
        }
        if (send_output(out) < 0)
            return -EPIPE;
    }
    return count;
}

static void send_statistics(void)
{
    const struct shared *shared = capture.instance->shared;
    uint8_t *out = capture.output;

    for (unsigned port = 0; port < shared->port_count; port++) {
        uint64_t lost = port == 0 ? capture.app_drops_lost : 0;

        for (unsigned i = 0; i < shared->engine_count; i++)
            lost += capture.taps[i]->lost[port];
        out = pcapng_write_statistics(out, port, clock_real_ns(), lost);
    }
    send_output(out);
}

/* The client asks for the end by shutting its side down, and still gets what was captured. */
static void *run(void *unused)
{
    (void)unused;
    if (capture.takes_app_drops)
        published_drops_start(capture.instance->shared);

    int sent = send_header();

    pthread_setname_np(pthread_self(), "udpdk-capture");
    log_info("a capture has begun");
    while (sent >= 0 && capture.packets_left > 0 && !atomic_load(&capture.must_end) &&
           !wait_for_fd(capture.client, POLLRDHUP, sent > 0 ? 0 : POLL_MS))
        sent = send_some();

    bool is_detached = attach(false) == 0;

    capture.app_drops_lost = published_drops_stop(capture.instance->shared);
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

static int allocate(const struct control_request *request, uint32_t ports)
{
    capture.output = malloc(OUTPUT_SIZE);
    capture.config = heap_alloc(sizeof(*capture.config));
    if (!capture.output || !capture.config)
        return -ENOMEM;
    *capture.config = request->tap;
    capture.config->ports = ports;
    for (unsigned i = 0; i < capture.instance->shared->engine_count; i++)
        if (!(capture.taps[i] = tap_create(capture.config)))
            return -ENOMEM;
    return 0;
}

int capture_start(const struct instance *instance, const struct control_request *request,
                  int client, struct problem *problem)
{
    uint32_t ports = 0;
    int result = 0;

    for (unsigned i = 0; i < instance->config.section_count; i++)
        if (request->section < 0 || (unsigned)request->section == i)
            ports |= 1U << instance->config.ports[i].port;
    if (ports == 0)
        return PROBLEM(problem, ENODEV, NULL, "the instance has no such port");
    if (load_relaxed(&instance->shared->failed))
        return PROBLEM(problem, ENETDOWN, NULL, HAS_FAILED);
    /* A capture whose client has hung up is about to end. */
    if (capture.instance && !atomic_load(&capture.has_ended) && !wait_for_fd(capture.client, 0, 0))
        return PROBLEM(problem, EBUSY, NULL,
                       "another capture is running; there can be one at a time");
    capture_stop();
    capture.instance = instance;
    capture.client = client;
    capture.takes_app_drops = request->tap.drops && request->section < 0;
    capture.packets_left = request->count ? request->count : UINT64_MAX;
    if (allocate(request, ports) < 0)
        result =
            PROBLEM(problem, ENOMEM, NULL, "the instance is out of memory; reserve more hugepages");
    else if (attach(true) < 0)
        result = PROBLEM(problem, ENETDOWN, NULL, HAS_FAILED);
    else if (thread_start(&capture.thread, run, NULL) < 0)
        result = PROBLEM(problem, EAGAIN, NULL,
                         "the instance cannot start a thread; raise its ulimit -u");
    if (result < 0) {
        attach(false);
        release();
        capture = (struct capture){.client = -1};
    }
    return result;
}

void capture_stop(void)
{
    if (!capture.instance)
        return;
    atomic_store(&capture.must_end, true);
    pthread_join(capture.thread, NULL);
    for (unsigned i = 0; capture.config && i < capture.instance->shared->engine_count; i++)
        set_tap(capture.instance->shared->engines[i], NULL);
    release();
    capture = (struct capture){.client = -1};
}

void capture_disown(void)
{
    close_fd(&capture.client);
}
