/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * DPDK includes the intrinsics of every x86 extension, which is two thirds of the work of compiling
 * a file. For its baseline processor it uses only these.
 */
#ifdef __AVX__
#include_next <x86intrin.h>
#else
#include <nmmintrin.h>
#endif
