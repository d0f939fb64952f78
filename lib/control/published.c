/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/control/published.h"

#include "lib/base/json.h"
#include "poller/base/dpdk.h"

#include <stdlib.h>
#include <udpdk/observe.h>

enum { PAGE_PATIENCE_MS = 1000, PAGE_POLL_US = 200 };

#define TERMINATE(text) ((text)[sizeof(text) - 1] = '\0')

static json_t *describe(struct publisher *publisher)
{
    json_t *counters = json_object();

    for (unsigned i = 0; i < RTE_MIN(publisher->count, (unsigned)MAX_APP_COUNTERS); i++) {
        struct app_counter *counter = &publisher->counters[i];
        const char *kind = counter->kind == UDPDK_KIND_DROPS   ? "drops"
                           : counter->kind == UDPDK_KIND_GAUGE ? "gauge"
                                                               : "events";

        TERMINATE(counter->name);
        TERMINATE(counter->meaning);
        counter->name[strspn(counter->name, APP_COUNTER_LETTERS)] = '\0';
        json_object_set_new(counters, counter->name,
                            json_pack("{s:s, s:I, s:o}", "kind", kind, "value",
                                      (json_int_t)counter->value, "meaning",
                                      json_text(counter->meaning)));
    }
    TERMINATE(publisher->program);
    return json_pack("{s:o, s:i, s:o}", "program", json_text(publisher->program), "pid",
                     publisher->pid, "counters", counters);
}

json_t *published_counters(struct shared *shared)
{
    struct publications *all = &shared->publications;
    struct publisher *copies = malloc(sizeof(all->publishers));
    json_t *list = json_array();

    if (!copies)
        return list;
    publications_lock(all);
    memcpy(copies, all->publishers, sizeof(all->publishers));
    publications_unlock(all);
    for (unsigned i = 0; i < MAX_PUBLISHERS; i++)
        if (publisher_is_live(&copies[i]))
            json_array_append_new(list, describe(&copies[i]));
    free(copies);
    return list;
}

static bool ask_for_page(struct publications *all, uint64_t from)
{
    const struct publisher *chosen = NULL;

    publications_lock(all);
    /* One that has died stays live for a while, beside its successor. */
    for (const struct publisher *one = all->publishers; one < all->publishers + MAX_PUBLISHERS;
         one++)
        if (publisher_is_live(one) && one->lists_sessions &&
            (!chosen || (!within_ms(clock_now(), chosen->updated_at, PAGE_PATIENCE_MS) &&
                         one->updated_at > chosen->updated_at)))
            chosen = one;
    all->page.serial++;
    all->page.asked = chosen ? chosen->token : 0;
    all->page.from = from;
    publications_unlock(all);
    return chosen != NULL;
}

json_t *published_sessions(struct shared *shared, uint64_t from)
{
    struct publications *all = &shared->publications;

    if (!ask_for_page(all, from))
        return json_pack("{s:s}", "error", "no program of this instance lists sessions");

    char *text = malloc(SESSION_PAGE_SIZE);
    bool is_answered = false;
    size_t length = 0;

    for (uint64_t start = clock_now();
         text && !is_answered && within_ms(clock_now(), start, PAGE_PATIENCE_MS);) {
        sleep_us(PAGE_POLL_US);
        publications_lock(all);
        is_answered = !all->page.asked;
        length = is_answered ? RTE_MIN(all->page.length, (size_t)SESSION_PAGE_SIZE) : 0;
        memcpy(text, all->page.json, length);
        publications_unlock(all);
    }

    json_t *page = length > 0 ? json_loadb(text, length, 0, NULL) : NULL;

    free(text);
    if (json_is_array(json_object_get(page, "sessions")))
        return page;
    json_decref(page);
    return json_pack("{s:s}", "error",
                     is_answered ? "the program's list of sessions is malformed"
                                 : "the program has not listed its sessions within a second");
}

void published_drops_start(struct shared *shared)
{
    struct publications *all = &shared->publications;

    publications_lock(all);
    all->drops_out = all->drops_in;
    all->drops_lost = 0;
    all->wants_drops = true;
    publications_unlock(all);
}

uint64_t published_drops_stop(struct shared *shared)
{
    struct publications *all = &shared->publications;

    publications_lock(all);

    uint64_t lost = all->wants_drops ? all->drops_lost : 0;

    all->wants_drops = false;
    publications_unlock(all);
    return lost;
}

static bool dequeue(struct publications *all, struct app_drop *drop)
{
    publications_lock(all);

    bool has_one = all->drops_in != all->drops_out;

    if (has_one)
        *drop = all->drops[all->drops_out++ % APP_DROP_SLOTS];
    publications_unlock(all);
    return has_one;
}

static void frame(struct app_drop *taken, struct published_drop *drop)
{
    const uint32_t header_size = taken->length ? sizeof(struct ethernet_header) : 0;
    uint16_t type = htons(taken->bytes[0] >> 4 == 6 ? ETHER_TYPE_IPV6 : ETHER_TYPE_IPV4);
    uint8_t *at = drop->frame + sizeof(struct ethernet_header) - sizeof(type);

    TERMINATE(taken->comment);

    json_t *comment = json_text(taken->comment);

    snprintf(drop->comment, sizeof(drop->comment), "dropped: %s",
             comment ? json_string_value(comment) : "");
    json_decref(comment);
    memset(drop->frame, 0, sizeof(struct ethernet_header));
    memcpy(mempcpy(at, &type, sizeof(type)), taken->bytes, sizeof(taken->bytes));
    drop->packet = (struct pcapng_packet){
        .time_ns = taken->time_ns,
        .length = header_size + RTE_MIN(taken->length, (uint32_t)UINT16_MAX),
        .captured = header_size + RTE_MIN(taken->length, (uint32_t)APP_DROP_BYTES),
        .bytes = drop->frame,
        .comment = drop->comment};
}

bool published_drop_next(struct shared *shared, const struct tap_config *config,
                         struct published_drop *drop)
{
    struct app_drop taken;

    for (unsigned i = 0; i < APP_DROP_SLOTS && dequeue(&shared->publications, &taken); i++) {
        frame(&taken, drop);
        if (config->filter_length == 0 ||
            dpdk.filter_matches(config->filter, config->filter_length, drop->frame,
                                drop->packet.captured, drop->packet.length)) {
            drop->packet.captured = RTE_MIN(drop->packet.captured, config->snap_length);
            return true;
        }
    }
    return false;
}
