/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/base/installed.h"

#include <dlfcn.h>
#include <libgen.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* From the library's folder, where it is installed and where it is built; then from libexec. */
static const char *const places[] = {LIBEXEC_INSTALL_PATH, "../libexec/udpdk", BIN_INSTALL_PATH,
                                     "../bin", "."};

bool find_installed(const char *name, char path[PATH_MAX])
{
    char file[PATH_MAX];
    struct link_map *self = NULL;

    if (!dladdr1(places, &(Dl_info){0}, (void **)&self, RTLD_DL_LINKMAP) ||
        !realpath(self->l_name[0] ? self->l_name : "/proc/self/exe", file))
        return false;

    const char *folder = dirname(file);

    for (size_t i = 0; i < sizeof(places) / sizeof(places[0]); i++)
        if (snprintf(path, PATH_MAX, "%s/%s/%s", folder, places[i], name) < PATH_MAX &&
            access(path, F_OK) == 0)
            return true;
    return false;
}
