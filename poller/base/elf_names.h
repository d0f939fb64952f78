/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <link.h>
#include <stdbool.h>

/* Whether the name of a symbol that a loaded object imports or exports has `text` in it. */
bool elf_names_symbol(const struct dl_phdr_info *object, const char *text);
