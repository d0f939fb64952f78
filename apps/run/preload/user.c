/* SPDX-License-Identifier: BSD-3-Clause */
/* A program that changes its user may no longer share packet memory with the instance's others. */
#include "apps/run/preload/preload.h"

#include <errno.h>

static int report(int result)
{
    int error = errno;

    if (result == 0 && has_joined && !is_vfork_child())
        library.user_changed();
    errno = error;
    return result;
}

EXPORTED int setuid(uid_t uid)
{
    return report(LIBC(setuid)(uid));
}

EXPORTED int seteuid(uid_t uid)
{
    return report(LIBC(seteuid)(uid));
}

EXPORTED int setreuid(uid_t ruid, uid_t euid)
{
    return report(LIBC(setreuid)(ruid, euid));
}

EXPORTED int setresuid(uid_t ruid, uid_t euid, uid_t suid)
{
    return report(LIBC(setresuid)(ruid, euid, suid));
}
