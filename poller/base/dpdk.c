/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/base/dpdk.h"

#include "poller/base/elf_names.h"
#include "poller/base/installed.h"

#include <dlfcn.h>
#include <link.h>

struct dpdk dpdk;

const char *dpdk_load(void)
{
    char path[PATH_MAX];

    if (dpdk.error)
        return NULL;
    if (!find_installed(DPDK_MODULE, path))
        return DPDK_MODULE " is not in the library's libexec folder";

    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const struct dpdk *table = module ? dlsym(module, "udpdk_dpdk") : NULL;

    if (!table)
        return dlerror();
    dpdk = *table;
    return NULL;
}

static int names_eal_init(struct dl_phdr_info *object, size_t size, void *unused)
{
    const char *file = basename(object->dlpi_name);

    (void)size;
    (void)unused;
    if (strcmp(file, DPDK_MODULE) == 0 || strstr(file, "librte_") == file)
        return false;
    return elf_names_symbol(object, "rte_eal_init");
}

bool dpdk_is_programs_own(void)
{
    return dl_iterate_phdr(names_eal_init, NULL);
}
