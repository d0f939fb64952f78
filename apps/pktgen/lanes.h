/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-pktgen's delay, jitter and loss for each slice and lane, of the first sender that it hears.
 */
#pragma once

#include "apps/pktgen/meter.h"
#include "apps/pktgen/users.h"

void lanes_count(const struct trailer *trailer, size_t length, uint64_t now_ns);

/* Prints a line for each, and gives the meter their loss. */
void lanes_report(struct meter *meter);
