/* SPDX-License-Identifier: BSD-3-Clause */
/* How udpdk-run tells libudpdk-preload.so what to do: through the environment. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define SETTING_CONFIG "UDPDK_CONFIG"
#define SETTING_LOOPBACK "UDPDK_LOOPBACK"
/* The library reads these three. */
#define SETTING_SAME_HOST "UDPDK_SAME_HOST"
#define SETTING_HOST_POLICY "UDPDK_HOST_POLICY"
#define SETTING_RUN_ID "UDPDK_RUN_ID"
/* /proc/PID/fd/N, a file with a struct counts. All of the run's processes inherit and map it. */
#define SETTING_COUNTS "UDPDK_RUN_COUNTS"

enum path { BY_UDPDK, BY_KERNEL, BY_PEERS, PATHS };
enum direction { SENT, RECEIVED, DIRECTIONS };

struct counts {
    _Atomic uint64_t datagrams[PATHS][DIRECTIONS];
};
