/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-ctl stats --watch. */
#include "apps/common/timing.h"
#include "apps/ctl/client.h"
#include "apps/ctl/commands.h"
#include "apps/ctl/fields.h"

#include <unistd.h>

/* Negative differences come from a device that has started afresh. */
static double rate_of(const json_t *before, const json_t *after, const char *key, double seconds)
{
    long long difference = number_of(after, key) - number_of(before, key);

    return difference > 0 ? (double)difference / seconds : 0;
}

static json_t *port_rates(const json_t *before, const json_t *after, double seconds)
{
    return json_pack("{s:I, s:s, s:f, s:f, s:f, s:f, s:f}", "port", number_of(after, "port"),
                     "link", text_of(after, "link"), "rx_pps",
                     rate_of(before, after, "rx_packets", seconds), "rx_bps",
                     8 * rate_of(before, after, "rx_bytes", seconds), "tx_pps",
                     rate_of(before, after, "tx_packets", seconds), "tx_bps",
                     8 * rate_of(before, after, "tx_bytes", seconds), "missed_pps",
                     rate_of(before, after, "device_missed", seconds));
}

static json_t *rates_between(const json_t *before, const json_t *after, double seconds)
{
    json_t *ports = json_array();
    json_t *drops = json_object();
    const char *reason;
    json_t *each;
    size_t i;

    json_array_foreach (json_object_get(after, "ports"), i, each)
        json_array_append_new(
            ports, port_rates(json_array_get(json_object_get(before, "ports"), i), each, seconds));
    json_object_foreach (json_object_get(after, "drops"), reason, each) {
        double rate = rate_of(json_object_get(before, "drops"), json_object_get(after, "drops"),
                              reason, seconds);

        if (rate > 0)
            json_object_set_new(drops, reason, json_real(rate));
    }
    return json_pack("{s:f, s:I, s:o, s:o}", "seconds", seconds, "buffers_free",
                     number_of(json_object_get(after, "buffers"), "free"), "ports", ports,
                     "drops_pps", drops);
}

static double real_of(const json_t *object, const char *key)
{
    return json_real_value(json_object_get(object, key));
}

static void print_rates(json_t *rates, uint64_t number)
{
    enum { ROWS_TO_A_HEADING = 20 };
    char clock[sizeof("00:00:00")];
    const char *reason;
    json_t *each;
    size_t i;

    strftime(clock, sizeof(clock), "%T", localtime(&(time_t){time(NULL)}));
    if (number % ROWS_TO_A_HEADING == 0)
        printf("%-8s  %-5s  %-8s %10s %10s %10s %10s %10s %8s\n", "time", "port", "link", "rx pps",
               "rx Mbit/s", "tx pps", "tx Mbit/s", "missed pps", "buffers");
    json_array_foreach (json_object_get(rates, "ports"), i, each)
        printf("%s  port%lld  %-8s %10.0f %10.2f %10.0f %10.2f %10.0f %8lld\n", clock,
               number_of(each, "port"), text_of(each, "link"), real_of(each, "rx_pps"),
               real_of(each, "rx_bps") / 1e6, real_of(each, "tx_pps"),
               real_of(each, "tx_bps") / 1e6, real_of(each, "missed_pps"),
               number_of(rates, "buffers_free"));
    json_object_foreach (json_object_get(rates, "drops_pps"), reason, each)
        printf("%s  dropped %.1f pps: %s\n", clock, json_real_value(each), reason);
    json_decref(rates);
}

bool watch_rates(const struct options *options)
{
    json_t *before = ctl_ask(options->name, "stats");
    uint64_t asked_at = now_ns();

    catch_interrupts();
    for (uint64_t number = 0; before && (!options->count || number < options->count); number++) {
        sleep_ns((uint64_t)(options->interval_s * 1e9));
        if (interrupted)
            break;

        json_t *after = ctl_ask(text_of(before, "name"), "stats");
        uint64_t now = now_ns();
        json_t *rates = after ? rates_between(before, after, (double)(now - asked_at) / 1e9) : NULL;

        if (rates && options->json)
            print_json(stdout, rates);
        else if (rates)
            print_rates(rates, number);
        json_decref(before);
        before = after;
        asked_at = now;
        if (fflush(stdout) != 0)
            break;
    }

    bool has_answered = before != NULL;

    json_decref(before);
    return has_answered;
}
