/* SPDX-License-Identifier: BSD-3-Clause */
/* The application's side of its counters, sessions and drops. published.c is the owner's. */
#include "lib/fd/call.h"
#include "poller/base/random.h"

#include <stdarg.h>
#include <stdlib.h>
#include <udpdk/observe.h>
#include <unistd.h>

/* A forked child gets another. */
static uint64_t own_token(void)
{
    static _Atomic uint64_t seed;
    uint64_t none = 0;

    if (!seed)
        atomic_compare_exchange_strong(&seed, &none, random_u64() | UINT64_C(1) << 63);
    return seed ^ (uint64_t)getpid();
}

static bool is_valid(const struct udpdk_app_counter *counter)
{
    size_t length = counter->name ? strspn(counter->name, APP_COUNTER_LETTERS) : 0;

    return length > 0 && length < sizeof((struct app_counter){0}.name) && !counter->name[length] &&
           counter->kind >= UDPDK_KIND_EVENTS && counter->kind <= UDPDK_KIND_GAUGE;
}

static struct publisher *find_slot(struct publications *all, uint64_t token)
{
    struct publisher *unused = NULL;

    for (struct publisher *slot = all->publishers; slot < all->publishers + MAX_PUBLISHERS;
         slot++) {
        if (slot->token == token)
            return slot;
        if (!unused && !publisher_is_live(slot))
            unused = slot;
    }
    return unused;
}

static void fill(struct publisher *slot, const struct udpdk_app_counter *counters, unsigned count)
{
    slot->updated_at = clock_now();
    slot->pid = getpid();
    slot->count = count;
    snprintf(slot->program, sizeof(slot->program), "%s", program_invocation_short_name);
    for (unsigned i = 0; i < count; i++) {
        struct app_counter *to = &slot->counters[i];

        snprintf(to->name, sizeof(to->name), "%s", counters[i].name);
        snprintf(to->meaning, sizeof(to->meaning), "%s",
                 counters[i].meaning ? counters[i].meaning : "");
        to->value = counters[i].value;
        to->kind = counters[i].kind;
    }
}

static void hand_in(uint64_t serial, const char *json, size_t length)
{
    struct call call;

    if (!call_begin_on_instance(&call))
        return;
    if (call.shared) {
        struct session_page *page = &call.shared->publications.page;

        publications_lock(&call.shared->publications);
        if (page->serial == serial && page->asked == own_token()) {
            memcpy(page->json, json, page->length = length <= SESSION_PAGE_SIZE ? length : 0);
            page->asked = 0;
        }
        publications_unlock(&call.shared->publications);
    }
    call_end(&call, 0);
}

int udpdk_publish(const struct udpdk_app_counter *counters, unsigned int count,
                  udpdk_session_lister *lister, void *context)
{
    struct call call;
    bool is_right = count <= MAX_APP_COUNTERS && (counters || count == 0);

    for (unsigned i = 0; is_right && i < count; i++)
        is_right = is_valid(&counters[i]);
    if (!is_right)
        return (int)public_result(-EINVAL);
    if (!call_begin_on_instance(&call))
        return -1;
    if (!call.shared)
        return (int)call_end(&call, -ENETDOWN);

    struct publications *all = &call.shared->publications;
    uint64_t token = own_token();

    publications_lock(all);

    struct publisher *slot = find_slot(all, token);
    bool is_asked = lister && all->page.asked == token;
    uint64_t serial = all->page.serial;
    uint64_t from = all->page.from;

    if (slot) {
        slot->token = token;
        slot->lists_sessions = lister != NULL;
        fill(slot, counters, count);
    }
    publications_unlock(all);
    if (call_end(&call, slot ? 0 : -ENOSPC) < 0)
        return -1;

    /* Outside the call and the lock, since the lister may take long, or call udpdk. */
    char *json = is_asked ? malloc(SESSION_PAGE_SIZE) : NULL;

    if (!json)
        return 0;
    hand_in(serial, json, lister(from, json, SESSION_PAGE_SIZE, context));
    free(json);
    return 1;
}

static void enqueue(struct publications *all, const struct app_drop *drop)
{
    publications_lock(all);
    if (all->drops_in - all->drops_out < APP_DROP_SLOTS)
        all->drops[all->drops_in++ % APP_DROP_SLOTS] = *drop;
    else
        all->drops_lost++;
    publications_unlock(all);
}

void udpdk_capture_drop(const void *packet, size_t length, const char *format, ...)
{
    int error = errno;
    struct call call;

    if (call_begin_on_instance(&call)) {
        if (call.shared && load_relaxed(&call.shared->publications.wants_drops)) {
            struct app_drop drop = {.time_ns = clock_real_ns(),
                                    .length = packet ? RTE_MIN(length, (size_t)UINT16_MAX) : 0};
            va_list arguments;

            va_start(arguments, format);
            vsnprintf(drop.comment, sizeof(drop.comment), format, arguments);
            va_end(arguments);
            if (packet)
                memcpy(drop.bytes, packet, RTE_MIN(length, sizeof(drop.bytes)));
            enqueue(&call.shared->publications, &drop);
        }
        call_end(&call, 0);
    }
    errno = error;
}
