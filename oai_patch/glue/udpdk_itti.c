/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * For v2.3.0 and older, whose GTP-U task waits for its sockets in the kernel's epoll. There every
 * datagram would have to pass the poller and a wake-up. So a socket of udpdk's gets a thread that
 * blocks in the receive, as in later releases.
 */
#include "udpdk_oai.h"

#include <common/utils/ocp_itti/intertask_interface.h>
#include <common/utils/system.h>

#include <stdint.h>
#include <sys/stat.h>

/* gtp_itf.cpp's: receives one datagram, and handles it. */
void gtpv1uReceiver(int fd); /* NOLINT(readability-redundant-declaration) */

void udpdk_oai_subscribe(task_id_t task, int fd);

static ino_t inode_of(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 ? status.st_ino : 0;
}

static void *receive(void *argument)
{
    int fd = (int)(intptr_t)argument;
    ino_t inode = inode_of(fd);

    /* Until it is closed. udpdk may have handed it to the kernel before that. */
    while (udpdk_owner(fd) == UDPDK_FD_SOCKET || (inode && inode_of(fd) == inode))
        gtpv1uReceiver(fd);
    return NULL;
}

void udpdk_oai_subscribe(task_id_t task, int fd)
{
    static char name[] = "GTPrx";
    pthread_t thread;

    if (udpdk_owner(fd) == UDPDK_FD_SOCKET) /* NOLINTNEXTLINE(*-int-to-ptr) */
        threadCreate(&thread, receive, (void *)(intptr_t)fd, name, -1, OAI_PRIORITY_RT);
    else
        itti_subscribe_event_fd(task, fd);
}
