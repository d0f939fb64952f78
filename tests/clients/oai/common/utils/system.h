/* SPDX-License-Identifier: BSD-3-Clause */
/* Stands in for OAI's header of this name. */
#pragma once

#include <pthread.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { OAI_PRIORITY_RT = 50 };

/* Priority zero is the ordinary policy. */
void threadCreate(pthread_t *thread, void *(*run)(void *), void *argument, char *name, int core,
                  int priority);

#ifdef __cplusplus
}
#endif
