/* SPDX-License-Identifier: BSD-3-Clause */
/* Emptying the running instance's pool behind its back, which no call of udpdk's can do. */
#pragma once

/* Takes every buffer that is in no cache, also those that come back within 20 ms. Returns how many.
 */
long hoard_take(void);

/* The same for the first engine's cache too. The engine must be idle. */
long hoard_take_all(void);

long hoard_give_back(void);

/* The buffers that bear some process's tag, and so would outlast a sweep. */
long hoard_count_tagged(void);
