/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/status.h"

#include "apps/common/cli.h"
#include "apps/upf/workers.h"

#include <inttypes.h>

enum { GAUGES = 5, MEANING_SIZE = 192 };

/* With the latest case, from which an operator can tell the cause. */
static const char *explain(const struct n4 *n4, enum counter which, const struct clue *clue,
                           char text[MEANING_SIZE])
{
    const char *meaning = counter_texts[which].meaning;
    char address[INET6_ADDRSTRLEN];

    if (which == COUNT_PFCP_REFUSED && n4->last_refusal[0]) {
        snprintf(text, MEANING_SIZE, "last: %.185s", n4->last_refusal);
        return text;
    }
    if (!clue)
        return meaning;
    ip_addr_text(
        (struct ip_addr){{clue->address[0], clue->address[1], clue->address[2], clue->address[3]}},
        address);
    if (which == COUNT_UNKNOWN_TEID || which == COUNT_ERROR_INDICATIONS)
        snprintf(text, MEANING_SIZE, "%s; last: 0x%08" PRIx32 " from %s", meaning,
                 (uint32_t)clue->number, address);
    else if (which == COUNT_TOO_BIG)
        snprintf(text, MEANING_SIZE, "%s; last: %" PRIu32 " bytes for %s, and the MTU is %u",
                 meaning, (uint32_t)clue->number, address, n4->settings->n6_mtu);
    else
        snprintf(text, MEANING_SIZE, "%s; last: %s", meaning, address);
    return text;
}

void status_print(const struct n4 *n4, bool as_json)
{
    struct workers_summary summary = workers_summarise();
    json_t *line = json_pack("{s:I, s:i, s:i}", "sessions", (json_int_t)n4->table.by_seid.count,
                             "workers", summary.count, "most_workers", summary.most);
    char text[MEANING_SIZE];

    if (!as_json)
        printf("sessions %zu  workers %u, at most %u so far\n", n4->table.by_seid.count,
               summary.count, summary.most);
    for (enum counter which = 0; which < COUNTER_COUNT; which++) {
        json_object_set_new(line, counter_texts[which].name,
                            json_integer((json_int_t)summary.counters[which]));
        if (!as_json && summary.counters[which] > 0)
            printf("  %-20s %14" PRIu64 "  %s\n", counter_texts[which].name,
                   summary.counters[which], explain(n4, which, summary.clues[which], text));
    }
    if (as_json)
        print_json(stdout, line);
    else
        json_decref(line);
    fflush(stdout);
}

static void fill_gauges(const struct n4 *n4, unsigned workers, struct udpdk_app_counter out[GAUGES])
{
    const struct index *paths = &n4->table.paths;
    uint64_t smfs = 0;
    uint64_t silent = 0;
    uint64_t down = 0;

    for (const struct association *one = n4->associations;
         one < n4->associations + MAX_ASSOCIATIONS; one++) {
        smfs += one->node.length > 0;
        silent += one->node.length > 0 && one->is_silent;
    }
    for (size_t i = 0; i < index_size(paths); i++)
        down += paths->entries[i].value && ((const struct path *)paths->entries[i].value)->is_down;

    const struct udpdk_app_counter gauges[GAUGES] = {
        {"associations", "SMFs", smfs, UDPDK_KIND_GAUGE},
        {"silent_smfs", "of those, the ones that do not answer", silent, UDPDK_KIND_GAUGE},
        {"sessions", "udpdk-ctl sessions lists them", n4->table.by_seid.count, UDPDK_KIND_GAUGE},
        {"paths_down", "GTP-U peers that do not answer echo requests", down, UDPDK_KIND_GAUGE},
        {"workers", "threads that forward", workers, UDPDK_KIND_GAUGE},
    };

    memcpy(out, gauges, sizeof(gauges));
}

bool status_publish(struct n4 *n4)
{
    struct workers_summary summary = workers_summarise();
    struct udpdk_app_counter counters[GAUGES + COUNTER_COUNT];
    char texts[COUNTER_COUNT][MEANING_SIZE];

    fill_gauges(n4, summary.count, counters);
    for (enum counter which = 0; which < COUNTER_COUNT; which++)
        counters[GAUGES + which] = (struct udpdk_app_counter){
            counter_texts[which].name, explain(n4, which, summary.clues[which], texts[which]),
            summary.counters[which], which >= FIRST_DROP ? UDPDK_KIND_DROPS : UDPDK_KIND_EVENTS};
    return udpdk_publish(counters, GAUGES + COUNTER_COUNT, list_sessions, n4) > 0;
}
