/* SPDX-License-Identifier: BSD-3-Clause */
/* All suites are one program, since each link optimizes the whole engine anew. */
#include "poller/base/dpdk.h"
#include "tests/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct suite {
    const char *name;
    int (*run)(void);
} suites[64];
static size_t suite_count;

void unit_suite_announce(const char *name, int (*run)(void))
{
    if (suite_count == COUNT_OF(suites))
        abort();
    suites[suite_count++] = (struct suite){name, run};
}

int main(int argc, char **argv)
{
    if (dpdk_load())
        return 1;
    for (size_t i = 0; argc == 2 && i < suite_count; i++)
        if (strcmp(argv[1], suites[i].name) == 0)
            return suites[i].run();
    fputs("Usage: unit_tests SUITE, where tests/unit/SUITE_test.c is its source\n", stderr);
    return 2;
}
