/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/pktgen/lanes.h"

#include "apps/common/cli.h"
#include "apps/common/histogram.h"

#include <inttypes.h>

/* The histograms count in these, which keeps each to a few pages. */
enum { UNIT_NS = 256 };

static struct lane {
    uint64_t bytes;
    uint64_t last_delay;
    uint64_t variation; /* the sum of the differences between delays in a row */
    struct histogram delays;
} lanes[MAX_SLICES][LANES];

static struct trailer first;
static uint64_t end; /* one more than the highest number */

void lanes_count(const struct trailer *trailer, size_t length, uint64_t now_ns)
{
    if (first.slices == 0)
        first = *trailer;
    if (trailer->stream != first.stream)
        return;

    unsigned service = (unsigned)(trailer->number / first.slices % first.services);
    struct lane *lane = &lanes[trailer->number % first.slices][lane_of_service(service)];
    uint64_t delay = now_ns > trailer->sent_ns ? now_ns - trailer->sent_ns : 0;

    if (lane->delays.count > 0)
        lane->variation +=
            delay > lane->last_delay ? delay - lane->last_delay : lane->last_delay - delay;
    lane->last_delay = delay;
    lane->bytes += length;
    histogram_add(&lane->delays, delay / UNIT_NS);
    end = trailer->number >= end ? trailer->number + 1 : end;
}

/* Among the numbers below `end`. */
static uint64_t sent_in(unsigned slice, unsigned lane)
{
    uint64_t round = (uint64_t)first.slices * first.services;
    uint64_t sent = 0;

    for (unsigned service = 0; service < first.services; service++)
        if (lane_of_service(service) == lane)
            sent += end / round + (service * first.slices + slice < end % round);
    return sent;
}

static json_t *delay_us(const struct lane *lane, unsigned per_mille)
{
    return lane->delays.count
               ? json_real((double)(histogram_quantile(&lane->delays, per_mille) * UNIT_NS) / 1e3)
               : json_null();
}

static void print_line(FILE *file, json_t *line)
{
    fprintf(file, "slice %2lld lane %lld %11lld packets  lost %9lld (%6.2f%%)",
            json_integer_value(json_object_get(line, "slice")),
            json_integer_value(json_object_get(line, "lane")),
            json_integer_value(json_object_get(line, "packets")),
            json_integer_value(json_object_get(line, "lost")),
            json_real_value(json_object_get(line, "loss_percent")));
    if (json_is_real(json_object_get(line, "median_us")))
        fprintf(file, "  delay: median %.1f, p99 %.1f, jitter %.1f us",
                json_real_value(json_object_get(line, "median_us")),
                json_real_value(json_object_get(line, "p99_us")),
                json_real_value(json_object_get(line, "jitter_us")));
    fputc('\n', file);
    json_decref(line);
}

static void report_lane(struct meter *meter, unsigned slice, unsigned index, uint64_t sent)
{
    const struct lane *lane = &lanes[slice][index];
    uint64_t count = lane->delays.count;
    int64_t lost = (int64_t)(sent - count);
    json_t *line =
        json_pack("{s:s, s:i, s:i, s:I, s:I, s:I, s:f, s:o, s:o, s:o, s:o}", "type", "lane",
                  "slice", slice, "lane", index, "packets", (json_int_t)count, "bytes",
                  (json_int_t)lane->bytes, "lost", (json_int_t)lost, "loss_percent",
                  100 * (double)lost / (double)sent, "median_us", delay_us(lane, 500), "p99_us",
                  delay_us(lane, 990), "max_us", delay_us(lane, 1000), "jitter_us",
                  count ? json_real((double)lane->variation / (double)(count - (count > 1)) / 1e3)
                        : json_null());

    meter->total.lost += lost;
    if (meter->log)
        (meter->json ? print_json : print_line)(meter->log, json_incref(line));
    (meter->json ? print_json : print_line)(stdout, line);
}

void lanes_report(struct meter *meter)
{
    for (unsigned slice = 0; slice < first.slices; slice++)
        for (unsigned lane = LANES; lane-- > 0;)
            if (sent_in(slice, lane) > 0)
                report_lane(meter, slice, lane, sent_in(slice, lane));
}
