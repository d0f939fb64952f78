/* SPDX-License-Identifier: BSD-3-Clause */
/* The owner's side of what applications publish. */
#pragma once

#include "poller/engine/instance.h"
#include "wire/pcapng.h"

#include <jansson.h>

/* An array with an object for each application. */
json_t *published_counters(struct shared *shared);

/* Waits for the first application that lists sessions, and returns its page or an error. */
json_t *published_sessions(struct shared *shared, uint64_t from);

/* Starts or ends the taking of drops. The end returns how many have found no room. */
void published_drops_start(struct shared *shared);
uint64_t published_drops_stop(struct shared *shared);

/* A drop as an Ethernet frame without addresses. `packet` points into the rest. */
struct published_drop {
    struct pcapng_packet packet;
    uint8_t frame[sizeof(struct ethernet_header) + APP_DROP_BYTES];
    char comment[PCAPNG_MAX_TEXT];
};

/* Takes the next that the capture's filter lets pass. False if there is none. */
bool published_drop_next(struct shared *shared, const struct tap_config *config,
                         struct published_drop *drop);
