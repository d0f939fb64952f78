/* SPDX-License-Identifier: BSD-3-Clause */
/* Where the compiler should spend code size. Calls between small functions cost a quarter of the
 * packet path, so its entry points absorb all that they call, except what is marked as rare. */
#pragma once

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define FLATTEN
#else
#define FLATTEN __attribute__((flatten))
#endif
#define NOINLINE __attribute__((noinline))

/* Reached without a call. A library that is dlopen()ed gets only some hundred bytes of this. */
#define FAST_TLS __attribute__((tls_model("initial-exec")))
