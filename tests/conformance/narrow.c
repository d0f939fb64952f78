/* SPDX-License-Identifier: BSD-3-Clause */
/* For a host whose lo has an MTU of 1,500. These run only when they are named. */
#include "tests/conformance/conformance.h"

CASE(the_mtu_of_lo_in_each_mode, ALL)
{
    for (int i = 0; i < 2; i++) {
        const char *host = i ? ip->own : ip->loopback;

        for (int mode = IP_PMTUDISC_DONT; mode <= IP_PMTUDISC_OMIT; mode++) {
            int receiver = bound(ip->any, PORT), fd = connected(host, PORT);

            note("%s mode=%d", host, mode);
            SHOW(set(fd, ip->level, ip->mtu_discover, mode));
            SHOW(set(fd, ip->level, ip->recverr, 1));
            SHOW(get(fd, ip->level, ip->mtu));
            SHOW_EACH(put(fd, n - ip->headers, 0) < 0 ? -1 : await(receiver), 1500, 1501, 9000);
            SHOW(take_error(fd));
            SHOW_EACH(put_with(fd, 4000, NULL, 0, segment_message(n - ip->headers)), 1500, 1501);
            SHOW(drain(receiver));
            release_all();
        }
    }
}
