/* SPDX-License-Identifier: BSD-3-Clause */
/* Stands in for OAI's header of this name, with what the glue and gtp_like.c use of it. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

typedef enum { TASK_GTPV1_U } task_id_t;

void itti_subscribe_event_fd(task_id_t task, int fd);

/* Waits in the kernel's epoll, and returns a descriptor that is readable, or -1. */
int itti_wait(void);

/* gtp_like.c's. */
void gtpv1uReceiver(int fd);

#ifdef __cplusplus
}
#endif
