/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_if_nametoindex() and udpdk_if_indextoname(). */
#include "lib/fd/call.h"

#include <udpdk/udpdk.h>

unsigned int udpdk_if_nametoindex(const char *ifname)
{
    struct call call;

    if (!call_begin_on_instance(&call))
        return 0;

    int result = !ifname       ? -EFAULT
                 : call.shared ? interface_by_name(&call.shared->interfaces, ifname)
                               : -ENETDOWN;

    if (result >= 0)
        result = call.shared->interfaces.entries[result].index;
    return call_end(&call, result) < 0 ? 0 : (unsigned)result;
}

char *udpdk_if_indextoname(unsigned int ifindex, char *ifname)
{
    struct call call;

    if (!call_begin_on_instance(&call))
        return NULL;

    int result = !ifname       ? -EFAULT
                 : call.shared ? interface_by_index(&call.shared->interfaces, (int)ifindex)
                               : -ENETDOWN;

    if (result >= 0)
        snprintf(ifname, IF_NAMESIZE, "%s", call.shared->interfaces.entries[result].name);
    return call_end(&call, result == -ENODEV ? -ENXIO : result) < 0 ? NULL : ifname;
}
