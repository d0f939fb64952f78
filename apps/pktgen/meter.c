/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/pktgen/meter.h"

#include "apps/common/cli.h"
#include "apps/common/timing.h"

#include <inttypes.h>

void meter_start(struct meter *meter, FILE *log, bool json)
{
    uint64_t now = now_ns();

    *meter = (struct meter){.log = log, .json = json, .started_at = now, .reported_at = now};
}

void meter_count(struct meter *meter, uint64_t packets, uint64_t bytes, uint64_t coarse_now)
{
    if (packets == 0)
        return;
    if (meter->total.packets == 0)
        meter->first_packet_at = coarse_now;
    meter->last_packet_at = coarse_now;
    meter->total.packets += packets;
    meter->total.bytes += bytes;
}

/* A new stream counts from where it is first heard, and takes the place of the oldest. */
static struct stream *stream_of(struct meter *meter, uint32_t id, uint64_t number)
{
    for (uint64_t i = 0; i < meter->streams_seen && i < MAX_STREAMS; i++)
        if (meter->streams[i].id == id)
            return &meter->streams[i];

    struct stream *stream = &meter->streams[meter->streams_seen++ % MAX_STREAMS];

    *stream = (struct stream){.id = id, .first = number, .next = number};
    return stream;
}

void meter_follow_any(struct meter *meter, const struct stamp *stamp)
{
    uint64_t number = be64toh(stamp->number);
    struct stream *stream = stream_of(meter, stamp->stream, number);

    if (number < stream->next) {
        meter->total.reordered++;
        meter->total.lost -= number > stream->first && meter->total.lost > 0;
    } else if (number - stream->next <= UINT32_MAX) { /* else it is not from udpdk-pktgen */
        meter->total.lost += (int64_t)(number - stream->next);
        stream->next = number + 1;
    }
}

static void print_line(const struct meter *meter, FILE *file, bool is_total,
                       const struct counts *counts, uint64_t ns)
{
    double seconds = (double)(is_total ? ns : meter->reported_at - meter->started_at) / 1e9;
    double mpps = ns ? (double)counts->packets * 1e3 / (double)ns : 0;
    double gbps = ns ? (double)counts->bytes * 8 / (double)ns : 0;
    double offered = (double)counts->packets + (double)counts->lost;
    double loss = counts->lost > 0 ? 100 * (double)counts->lost / offered : 0;

    if (meter->json)
        print_json(file,
                   json_pack("{s:s, s:f, s:I, s:I, s:f, s:f, s:I, s:f, s:I}", "type",
                             is_total ? "total" : "second", "seconds", seconds, "packets",
                             (json_int_t)counts->packets, "bytes", (json_int_t)counts->bytes,
                             "mpps", mpps, "gbps", gbps, "lost", (json_int_t)counts->lost,
                             "loss_percent", loss, "reordered", (json_int_t)counts->reordered));
    else
        fprintf(file,
                "%-5s %6.1f s %11" PRIu64 " packets %9.4f Mpps %8.4f Gbit/s  lost %" PRId64
                " (%.2f%%)  reordered %" PRIu64 "\n",
                is_total ? "total" : "", seconds, counts->packets, mpps, gbps, counts->lost, loss,
                counts->reordered);
    fflush(file);
}

static void report(const struct meter *meter, bool is_total, const struct counts *counts,
                   uint64_t ns)
{
    print_line(meter, stdout, is_total, counts, ns);
    if (meter->log)
        print_line(meter, meter->log, is_total, counts, ns);
}

void meter_tick(struct meter *meter, uint64_t coarse_now)
{
    uint64_t seconds_reported = (meter->reported_at - meter->started_at) / NS_PER_SECOND;

    if (coarse_now < meter->started_at + (seconds_reported + 1) * NS_PER_SECOND)
        return;

    uint64_t since = meter->reported_at;
    struct counts second = {
        .packets = meter->total.packets - meter->reported.packets,
        .bytes = meter->total.bytes - meter->reported.bytes,
        .lost = meter->total.lost - meter->reported.lost,
        .reordered = meter->total.reordered - meter->reported.reordered,
    };

    meter->reported = meter->total;
    meter->reported_at = now_ns();
    report(meter, false, &second, meter->reported_at - since);
}

void meter_finish(struct meter *meter)
{
    uint64_t span = meter->last_packet_at - meter->first_packet_at;

    /* N packets span only N - 1 gaps. */
    if (meter->total.packets > 1)
        span += span / (meter->total.packets - 1);
    report(meter, true, &meter->total, span);
}
