/* SPDX-License-Identifier: BSD-3-Clause */
/* The slices, intents and rules that the configuration's [policy] names. */
#pragma once

#include "lib/config/config.h"

/* Descriptors in the order of `config->policy`. They are opened by whoever may read them. */
struct policy_files {
    struct policy_paths paths;
    int fds[MAX_POLICY_FILES];
};

/* Call policy_files_close() whatever the result. */
int policy_files_open(struct policy_files *files, const struct config *config,
                      struct problem *problem);
void policy_files_close(struct policy_files *files);

/* Replaces all slices and rules with theirs, or changes nothing. Returns the number of rules. */
int policy_files_apply(const struct policy_files *files, struct problem *problem);
