/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* Writes an instance's answer to "stats" in Prometheus's text format, version 0.0.4. */
void metrics_print(FILE *file, const json_t *stats);
