/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/counters.h"

const struct counter_text counter_texts[COUNTER_COUNT] = {
#define X(id, name, meaning) {name, meaning},
    COUNTERS(X)
#undef X
};
