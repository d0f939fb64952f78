/* SPDX-License-Identifier: BSD-3-Clause */
/* The slices' names and settings, and the overflow's nodes. One thread at a time. */
#pragma once

#include "lib/base/words.h"
#include "poller/shm/shared.h"

struct slice_spec {
    char name[SLICE_NAME_SIZE]; /* empty in a free place */
    uint8_t priority;
    uint64_t guaranteed; /* bits a second; zero for none */
    uint64_t max;
    unsigned given; /* a bit for each word */
};

/* These return 0 or -EINVAL. The third is for after the last word; the fourth does all. */
int slice_take_name(struct slice_spec *spec, const char *name, struct refusal *refusal);
int slice_take_word(struct slice_spec *spec, const struct word *word, struct refusal *refusal);
int slice_check(const struct slice_spec *spec, struct refusal *refusal);
int slice_read(struct slice_spec *spec, char *line, struct refusal *refusal);

void slices_start(struct shared *shared);

/* Its place, or -ENOENT. */
int slices_find(const char *name, struct refusal *refusal);

/* The place that it has or would get, once there is memory for it; or a negative errno. */
int slices_make_room(const char *name, struct refusal *refusal);

/* A `spec` without a name frees the place. False if the instance has failed. */
bool slices_set(unsigned place, const struct slice_spec *spec);
const struct slice_spec *slices_get(unsigned place);

/* Takes the addresses of the overflow's nodes. Returns how many, or a negative errno. */
int overflow_configure(struct shared *shared, char *text, struct refusal *refusal);
