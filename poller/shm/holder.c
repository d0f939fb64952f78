/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/holder.h"

uint16_t this_holder = HOLDER_OWNER;
