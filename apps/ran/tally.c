/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/ran/tally.h"

#include "apps/common/cli.h"
#include "apps/common/timing.h"

#include <stddef.h>

void tally_begin(struct tally *tally, uint64_t from_ns)
{
    memset(tally, 0, offsetof(struct tally, delays));
    tally->from_ns = from_ns;
    for (enum delay which = 0; which < DELAYS; which++)
        histogram_clear(&tally->delays[which]);
}

void tally_merge(struct tally *into, const struct tally *part)
{
    into->sent += part->sent;
    into->seen.packets += part->seen.packets;
    into->seen.bytes += part->seen.bytes;
    into->asked += part->asked;
    into->received += part->received;
    into->received_bytes += part->received_bytes;
    into->reordered += part->reordered;
    into->strays += part->strays;
    into->repeats += part->repeats;
    into->failures += part->failures;
    for (enum delay which = 0; which < DELAYS; which++)
        histogram_merge(&into->delays[which], &part->delays[which]);
}

static void set_count(json_t *line, const char *key, int64_t count)
{
    json_object_set_new(line, key, json_integer(count));
}

/* Null if there is nothing to divide by. */
static void set_ratio(json_t *line, const char *key, double part, double whole)
{
    json_object_set_new(line, key, whole > 0 ? json_real(part / whole) : json_null());
}

static void set_delays(json_t *line, const char *name, const struct histogram *delays)
{
    static const struct {
        const char *name;
        unsigned per_mille;
    } quantiles[] = {{"median", 500}, {"p99", 990}, {"max", 1000}};

    for (size_t i = 0; i < sizeof(quantiles) / sizeof(quantiles[0]); i++) {
        char key[64];

        snprintf(key, sizeof(key), "%s_%s_us", name, quantiles[i].name);
        set_ratio(line, key, (double)histogram_quantile(delays, quantiles[i].per_mille),
                  delays->count ? 1000 : 0);
    }
}

static json_t *describe(const struct tally *tally, const char *type, uint64_t started_at)
{
    static const char *const names[DELAYS][2] = {{"round_trip"},
                                                 {"establishment", "establishments"},
                                                 {"modification", "modifications"},
                                                 {"deletion", "deletions"}};
    double seconds = (double)(tally->to_ns - tally->from_ns) / NS_PER_SECOND;
    int64_t uplink_lost = (int64_t)(tally->sent - tally->seen.packets);
    int64_t downlink_lost = (int64_t)(tally->asked - tally->received);
    json_t *line =
        json_pack("{s:s, s:f, s:f}", "type", type, "time",
                  (double)(tally->to_ns - started_at) / NS_PER_SECOND, "seconds", seconds);

    set_count(line, "sessions", (int64_t)tally->sessions);
    set_count(line, "uplink_sent", (int64_t)tally->sent);
    set_count(line, "uplink_lost", uplink_lost);
    set_ratio(line, "uplink_loss_percent", 100.0 * (double)uplink_lost, (double)tally->sent);
    set_ratio(line, "uplink_pps", (double)tally->seen.packets, seconds);
    set_ratio(line, "uplink_mbps", 8.0 * (double)tally->seen.bytes / 1e6, seconds);
    set_count(line, "downlink_received", (int64_t)tally->received);
    set_count(line, "downlink_lost", downlink_lost);
    set_ratio(line, "downlink_loss_percent", 100.0 * (double)downlink_lost, (double)tally->asked);
    set_ratio(line, "downlink_pps", (double)tally->received, seconds);
    set_ratio(line, "downlink_mbps", 8.0 * (double)tally->received_bytes / 1e6, seconds);
    set_count(line, "reordered", (int64_t)tally->reordered);
    set_count(line, "strays", (int64_t)tally->strays);
    for (enum delay which = 0; which < DELAYS; which++) {
        if (names[which][1])
            set_count(line, names[which][1], (int64_t)tally->delays[which].count);
        set_delays(line, names[which][0], &tally->delays[which]);
    }
    set_count(line, "repeats", (int64_t)tally->repeats);
    set_count(line, "failures", (int64_t)tally->failures);
    return line;
}

static void print_csv(json_t *line, bool is_header)
{
    const char *separator = "";
    const char *key;
    json_t *value;

    json_object_foreach (line, key, value) {
        fputs(separator, stdout);
        if (is_header || json_is_string(value))
            fputs(is_header ? key : json_string_value(value), stdout);
        else if (!json_is_null(value))
            json_dumpf(value, stdout, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
        separator = ",";
    }
    putchar('\n');
}

static void print_row(const json_t *line, bool is_first)
{
    static const struct {
        const char *key;
        int width;
        int decimals;
    } columns[] = {{"sessions", 9, 0},
                   {"uplink_pps", 10, 0},
                   {"uplink_mbps", 9, 1},
                   {"uplink_loss_percent", 7, 2},
                   {"downlink_pps", 10, 0},
                   {"downlink_mbps", 9, 1},
                   {"downlink_loss_percent", 7, 2},
                   {"round_trip_median_us", 8, 1},
                   {"round_trip_p99_us", 8, 1},
                   {"deletions", 9, 0},
                   {"establishment_median_us", 8, 1},
                   {"modification_median_us", 8, 1},
                   {"deletion_median_us", 8, 1},
                   {"failures", 7, 0}};
    const char *type = json_string_value(json_object_get(line, "type"));

    if (is_first)
        puts("                   -------- uplink -------- ------- downlink --------  round trip, "
             "us           ----- median, us -----\n"
             "    time sessions       pps   Mbit/s loss %       pps   Mbit/s loss %  median     "
             "p99  deleted  estab.  modif.  delet. failed");
    if (strcmp(type, "interval") == 0)
        printf("%8.2f", json_number_value(json_object_get(line, "time")));
    else
        printf("%8s", type);
    for (size_t i = 0; i < sizeof(columns) / sizeof(columns[0]); i++) {
        const json_t *value = json_object_get(line, columns[i].key);

        if (json_is_null(value))
            printf(" %*s", columns[i].width - 1, "-");
        else
            printf(" %*.*f", columns[i].width - 1, columns[i].decimals, json_number_value(value));
    }
    putchar('\n');
}

void tally_print(const struct tally *tally, const char *type, uint64_t started_at,
                 enum format format)
{
    static bool has_printed;
    json_t *line = describe(tally, type, started_at);

    if (format == FORMAT_CSV && !has_printed)
        print_csv(line, true);
    if (format == FORMAT_CSV)
        print_csv(line, false);
    else if (format == FORMAT_JSON)
        print_json(stdout, json_incref(line));
    else
        print_row(line, !has_printed);
    json_decref(line);
    has_printed = true;
    fflush(stdout);
}
