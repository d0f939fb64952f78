/* SPDX-License-Identifier: BSD-3-Clause */
/* What the fuzz targets share: an engine with every kind of interface and socket. */
#pragma once

#include "tests/fuzz/input.h"
#include "tests/unit/traffic.h"

/* Only the first call does anything. A failed assertion aborts from then on. */
void harness_start(void);

/* Leaves a frame for the next step, in memory that ends with it, so that ASan sees a read beyond.
 */
void harness_stage(const void *frame, size_t length, uint64_t offload_flags);

/* Runs a step, and reads all that has reached a socket or the wire. */
void harness_step(void);

/* Lets everything expire. Then every buffer must be back. */
void harness_settle(void);

/* A path with these contents, until the next call. */
const char *harness_file(const void *data, size_t size);
