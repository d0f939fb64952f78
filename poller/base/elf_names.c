/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/base/elf_names.h"

#include <string.h>

/* NOLINTBEGIN(performance-no-int-to-ptr) */
bool elf_names_symbol(const struct dl_phdr_info *object, const char *text)
{
    const ElfW(Dyn) *entry = NULL;
    ElfW(Addr) names = 0;
    size_t size = 0;

    for (unsigned i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
            entry = (const void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
    for (; entry && entry->d_tag != DT_NULL; entry++) {
        names = entry->d_tag == DT_STRTAB ? entry->d_un.d_ptr : names;
        size = entry->d_tag == DT_STRSZ ? entry->d_un.d_val : size;
    }
    /* The loader leaves a read-only section, such as the vDSO's, as it is. */
    if (names != 0 && names < object->dlpi_addr)
        names += object->dlpi_addr;
    return names != 0 && memmem((const void *)names, size, text, strlen(text));
}
/* NOLINTEND(performance-no-int-to-ptr) */
