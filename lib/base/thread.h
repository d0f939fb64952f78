/* SPDX-License-Identifier: BSD-3-Clause */
/* The library's own threads. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Of the calling thread. */
bool thread_is_real_time(void);

/*
 * Starts a thread that takes none of the host's signals, and not its real-time policy. Threads and
 * processes that it starts inherit both. Returns 0 or a negative errno.
 */
int thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* In a daemon: threads that start from now on leave this signal unblocked. */
void thread_keep_signal(int signal);
