/* SPDX-License-Identifier: BSD-3-Clause */
/* The capture of what DPDK, libbpf and libxdp log. */
#pragma once

#include "poller/base/log.h"

/* Diverts DPDK's log, which is then shown only at the debug level. */
void log_capture_dpdk(void);

/*
 * For a child whose death its parent must explain: turns the log off, and collects in `text` what
 * DPDK says as it panics or exits.
 */
void log_only_last_words(char *text, size_t size);

/* Takes a message from a library below us, as the diverted log does. */
void log_from_library(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));

/* Forgets what was captured. Call it before a step whose failure log_cause() should explain. */
void log_forget_cause(void);

/* The first error that DPDK logged since log_forget_cause(), else the text for `error`. */
const char *log_cause(int error);
