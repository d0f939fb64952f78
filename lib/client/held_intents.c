/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/client/held_intents.h"

#include "lib/client/remote.h"
#include "lib/qos/commands.h"
#include "lib/qos/intent.h"
#include "poller/base/mutex.h"

#include <stdlib.h>

struct held_intent {
    struct held_intent *next;
    struct slice_spec slice;
    char *text;
};

static struct mutex lock = MUTEX_INITIALIZER;
static struct held_intent *first; /* the oldest, so that it is the last to lose its slice */

static int ask_owner(const void *bytes, size_t size, struct problem *problem)
{
    return remote_change_policy((struct client_request){.verb = REQUEST_HOLD_INTENT}, bytes, size,
                                problem);
}

static void destroy(struct held_intent *intent)
{
    free(intent->text);
    free(intent);
}

/* Puts `intent`, or nothing, in the place of the one with that name, or else last. */
static void replace(const char *name, struct held_intent *intent)
{
    struct held_intent **link = &first;

    while (*link && strcmp((*link)->slice.name, name) != 0)
        link = &(*link)->next;

    struct held_intent *old = *link;
    struct held_intent *rest = old ? old->next : NULL;

    if (intent)
        intent->next = rest;
    *link = intent ?: rest;
    if (old)
        destroy(old);
}

static bool has_room_for(const char *name)
{
    unsigned others = 0;

    for (const struct held_intent *intent = first; intent; intent = intent->next)
        others += strcmp(intent->slice.name, name) != 0;
    return others < MAX_SLICES - 1;
}

int held_intents_change(const void *bytes, size_t size, struct problem *problem)
{
    struct held_intent *intent = calloc(1, sizeof(*intent));

    if (!intent)
        return PROBLEM(problem, ENOMEM, NULL, "out of memory");

    int removes = policy_decode(bytes, size, &intent->text, problem)
                      ?: intent_read_slice(intent->text, &intent->slice, problem);

    mutex_lock(&lock);

    int result = removes < 0 ? removes : ask_owner(bytes, size, problem);

    /* Between two instances only the copy changes. */
    if (result == -ENETDOWN && (removes || has_room_for(intent->slice.name)))
        result = 0;
    if (result >= 0)
        replace(intent->slice.name, removes ? NULL : intent);
    if (result < 0 || removes)
        destroy(intent);
    mutex_unlock(&lock);
    return result;
}

void held_intents_replay(void)
{
    struct problem problem = {0};

    for (const struct held_intent *intent = first; intent; intent = intent->next)
        if (ask_owner(intent->text, strlen(intent->text), &problem) < 0)
            log_error("the new instance refuses the slice %s: %s", intent->slice.name,
                      problem.text);
}

void held_intents_forget(void)
{
    while (first)
        replace(first->slice.name, NULL);
}
