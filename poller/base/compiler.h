/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Calls between small functions would be a quarter of the packet path. So its entry points are
 * FLATTEN, which inlines all that they call, except for the rare cases that are NOINLINE.
 */
#pragma once

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define FLATTEN
#else
#define FLATTEN __attribute__((flatten))
#endif
#define NOINLINE __attribute__((noinline))

/* Reached without a call. A library that is dlopen()ed gets only some hundred bytes of this. */
#define FAST_TLS __attribute__((tls_model("initial-exec")))
