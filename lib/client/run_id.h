/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdint.h>

/* A secret that the processes of one program have in common. */
struct run_id {
    uint64_t words[2];
};
