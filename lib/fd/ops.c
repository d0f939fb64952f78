/* SPDX-License-Identifier: BSD-3-Clause */
/* Where the layers above plug in their implementations. */
#include "lib/fd/instance_ops.h"
#include "lib/fd/ksock_poll.h"

const struct instance_ops *instance_ops;
struct ksock_poller ksock_poller = {
    .due_at = KSOCK_POLL_NEVER, .stale_at = KSOCK_POLL_NEVER, .fd = -1};
_Atomic bool owner_is_gone;
_Atomic bool is_dormant;
