/* SPDX-License-Identifier: BSD-3-Clause */
/* What udpdk-http answers. */
#pragma once

#include <microhttpd.h>

/* It may wait two seconds for the instance. */
enum MHD_Result pages_answer(struct MHD_Connection *connection, const char *method,
                             const char *path);
