/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/pingpong/report.h"

#include "apps/common/cli.h"

#include <inttypes.h>

enum { BAR_WIDTH = 50 };

static const struct {
    const char *label;
    const char *key;
    unsigned per_mille;
} quantiles[] = {
    {"min", "min_us", 0},      {"median", "median_us", 500}, {"p99", "p99_us", 990},
    {"p99.9", "p999_us", 999}, {"max", "max_us", 1000},
};

enum { QUANTILES = sizeof(quantiles) / sizeof(quantiles[0]) };

static double us(uint64_t ns)
{
    return (double)ns / 1e3;
}

/* Bins end at 100, 150, 200, 300, 500, 700, 1000 ns, and so on. */
static uint64_t bin_end(uint64_t start)
{
    static const unsigned steps[] = {10, 15, 20, 30, 50, 70};

    for (uint64_t scale = 10;; scale *= 10)
        for (size_t i = 0; i < sizeof(steps) / sizeof(steps[0]); i++)
            if (steps[i] * scale > start)
                return steps[i] * scale;
}

/* Calls `visit` for each bin from the first sample's to the last's. */
static void for_each_bin(const struct histogram *samples,
                         void (*visit)(uint64_t from, uint64_t to, uint64_t count, void *context),
                         void *context)
{
    for (uint64_t from = 0, seen = 0; seen < samples->count; from = bin_end(from)) {
        uint64_t count = histogram_between(samples, from, bin_end(from));

        seen += count;
        if (seen > 0)
            visit(from, bin_end(from), count, context);
    }
}

static void print_bin(uint64_t from, uint64_t to, uint64_t count, void *total)
{
    printf("%10g - %-8g us %10" PRIu64 "%s", us(from), us(to), count, count ? " " : "");
    for (uint64_t i = 0; i * *(uint64_t *)total < count * BAR_WIDTH; i++)
        putchar('#');
    putchar('\n');
}

static void append_bin(uint64_t from, uint64_t to, uint64_t count, void *list)
{
    json_array_append_new(list, json_pack("{s:f, s:f, s:I}", "from_us", us(from), "to_us", us(to),
                                          "count", (json_int_t)count));
}

static double loss_percent(const struct ping_results *results)
{
    uint64_t sent = results->round_trips.count + results->lost;

    return sent ? 100.0 * (double)results->lost / (double)sent : 0;
}

static void report_text(const struct ping_results *results)
{
    const struct histogram *samples = &results->round_trips;
    uint64_t total = samples->count;

    printf("%" PRIu64 " sent, %" PRIu64 " received, %" PRIu64 " lost (%.4g%% loss), %" PRIu64
           " late\n",
           total + results->lost, total, results->lost, loss_percent(results), results->late);
    if (total == 0)
        return;
    printf("round trip, us:");
    for (size_t i = 0; i < QUANTILES; i++)
        printf("  %s %.2f", quantiles[i].label,
               us(histogram_quantile(samples, quantiles[i].per_mille)));
    putchar('\n');
    for_each_bin(samples, print_bin, &total);
}

static void report_json(const struct ping_results *results)
{
    const struct histogram *samples = &results->round_trips;
    json_t *bins = json_array();
    json_t *report = json_pack(
        "{s:I, s:I, s:I, s:I, s:f}", "sent", (json_int_t)samples->count + (json_int_t)results->lost,
        "received", (json_int_t)samples->count, "lost", (json_int_t)results->lost, "late",
        (json_int_t)results->late, "loss_percent", loss_percent(results));

    for (size_t i = 0; i < QUANTILES; i++) {
        double value = us(histogram_quantile(samples, quantiles[i].per_mille));

        json_object_set_new(report, quantiles[i].key,
                            samples->count ? json_real(value) : json_null());
    }
    for_each_bin(samples, append_bin, bins);
    json_object_set_new(report, "histogram", bins);
    print_json(stdout, report);
}

void report_pings(const struct ping_results *results, bool json)
{
    if (json)
        report_json(results);
    else
        report_text(results);
}
