/* SPDX-License-Identifier: BSD-3-Clause */
/* CMocka, with the headers that it wants before it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* The main() of one of the suites in unit_tests, which runs the one that it is asked for. */
#define UNIT_SUITE(name)                                           \
    static int name##_suite(void);                                 \
    static __attribute__((constructor)) void name##_announce(void) \
    {                                                              \
        unit_suite_announce(#name, name##_suite);                  \
    }                                                              \
    static int name##_suite(void)

void unit_suite_announce(const char *name, int (*run)(void));
