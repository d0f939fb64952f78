/* SPDX-License-Identifier: BSD-3-Clause */
/* The doctor is a program in libexec, so that udpdk-ctl itself loads nothing of DPDK's. */
#include "apps/ctl/commands.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

bool run_doctor(const struct options *options)
{
    /* From this program's folder: where it is installed, and where it is built. */
    static const char *const places[] = {LIBEXEC_FROM_BIN, "../libexec"};
    char self[PATH_MAX] = "";
    char path[2 * PATH_MAX];
    const char *folder =
        readlink("/proc/self/exe", self, sizeof(self) - 1) > 0 ? dirname(self) : ".";

    for (size_t i = 0; i < sizeof(places) / sizeof(places[0]); i++) {
        snprintf(path, sizeof(path), "%s/%s/udpdk/udpdk-doctor", folder, places[i]);
        execl(path, "udpdk-ctl", options->json ? "json" : "text", options->config, NULL);
    }
    complain("cannot run %s (%s); install udpdk again", path, strerror(errno));
    return false;
}
