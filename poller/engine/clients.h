/* SPDX-License-Identifier: BSD-3-Clause */
/* Supplying clients with buffers, and taking those back; see poller/shm/client.h. */
#pragma once

#include "poller/shm/engine.h"

/* With the first engine's lock: takes back what clients have returned, and supplies them. */
void clients_serve(struct engine *engine);

/* Buffers in those rings. */
unsigned clients_spare_buffers(const struct shared *shared);

/* ---- For the owner. These two take engine_lock() themselves. ---- */

/* 0 or a negative errno. */
int client_admit(struct shared *shared, unsigned number);

/* Takes back all its buffers, once it has no sock left. */
void client_dismiss(struct shared *shared, unsigned number);

/* Under engine_lock(): makes a sock the owner's, in whatever state the client has left it. */
void client_vacate(struct engine *engine, struct sock *sock);
