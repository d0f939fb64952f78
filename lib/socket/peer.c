/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/dst.h"

_Static_assert(MARKED_CONTROL_SIZE >= DST_MAX_CONTROL + CMSG_SPACE(sizeof(int)), "the mark fits");

const struct peer_ops *_Atomic the_peer_ops;

/* Of two control messages for the TTL, Linux takes the later. */
void peer_mark(struct tx_message *message, struct dst *dst, uint8_t mark,
               char control[MARKED_CONTROL_SIZE])
{
    struct cmsghdr header = {CMSG_LEN(sizeof(int)), dst->peer.is_ipv4 ? SOL_IP : SOL_IPV6,
                             dst->peer.is_ipv4 ? IP_TTL : IPV6_HOPLIMIT};
    size_t used = 0;

    memset(control, 0, MARKED_CONTROL_SIZE);
    if (message->control_size > 0)
        memcpy(control, message->control, message->control_size);
    /* They are well-formed, but may have a tail that is too short for another. */
    while (used + sizeof(header) <= message->control_size)
        used += CMSG_ALIGN(((const struct cmsghdr *)(control + used))->cmsg_len);
    memcpy(mempcpy(control + used, &header, sizeof(header)), &(int){mark}, sizeof(int));
    message->control = control;
    message->control_size = used + CMSG_SPACE(sizeof(int));
    dst->meta.ttl = mark;
    dst->frame_limit = 0; /* the template has the true TTL */
}
