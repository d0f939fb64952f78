/* SPDX-License-Identifier: BSD-3-Clause */
/* For programs written for the published UDPDK. New programs include <udpdk/udpdk.h>. */
#ifndef UDPDK_API_H
#define UDPDK_API_H

#include <udpdk/udpdk.h>

/* Such programs get these through that header, and often rely on it. */
#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#endif
