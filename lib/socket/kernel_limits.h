/* SPDX-License-Identifier: BSD-3-Clause */
/* What the host gives a socket of the kernel's. A socket of ours gets no less. */
#pragma once

#include <stdint.h>

/* net.core.rmem_default, or our own default if that is more. */
uint32_t kernel_default_receive_buffer(void);

/* net.core.rmem_max. Zero if the kernel does not tell. */
uint32_t kernel_largest_receive_buffer(void);
