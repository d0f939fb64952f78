/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The locks that DPDK's processes share. It has no call that frees those of a dead process, but in
 * every version they lie at the start of the file "config" in its runtime folder.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct eal_locks {
    bool is_saved;
    uint8_t bytes[64]; /* what else is among them never changes */
};

/* Hold heap_lock() from the first to the second, so that this process has none of them. */
void eal_locks_save(struct eal_locks *locks);
void eal_locks_restore(const struct eal_locks *locks);
