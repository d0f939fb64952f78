/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/common/interrupt.h"

#include "apps/common/cli.h"

#include <errno.h>
#include <string.h>
#include <udpdk/udpdk.h>

_Atomic bool interrupted;
_Atomic int interrupted_socket = -1;

static void on_signal(int number)
{
    int error = errno;

    interrupted = true;
    /* Both calls also end a receive that is just about to start. */
    udpdk_interrupt(number); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
    shutdown(interrupted_socket, SHUT_RD);
    errno = error;
}

void catch_interrupts(void)
{
    struct sigaction action = {.sa_handler = on_signal};

    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

bool failure_is_harmless(const char *action)
{
    if (errno == EAGAIN || errno == EINTR || errno == ENOBUFS)
        return true;
    complain("cannot %s: %s", action, strerror(errno));
    return false;
}
