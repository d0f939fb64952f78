/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/conformance/stack.h"

#include <fcntl.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* The cast is for glibc's transparent unions of address types. */
#define FROM_LIBC(name) .name = (__typeof__(udpdk_##name) *)(void (*)(void))(name),
#define FROM_UDPDK(name) .name = udpdk_##name,

const struct stack kernel = {CALLS(FROM_LIBC)};

#ifdef ON_KERNEL

const struct stack api = {CALLS(FROM_LIBC)};

int start_stack(void)
{
    return 0;
}

void stop_stack(void)
{
}

#else

const struct stack api = {CALLS(FROM_UDPDK)};

int start_stack(void)
{
    return udpdk_init_file(NULL);
}

void stop_stack(void)
{
    udpdk_cleanup();
}

#endif
