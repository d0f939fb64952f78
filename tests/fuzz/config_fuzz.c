/* SPDX-License-Identifier: BSD-3-Clause */
/* A configuration file. It is refused in one clean line, or else its interfaces are built. */
#include "lib/init/interfaces.h"
#include "tests/fuzz/harness.h"

static void count_line(int level, const char *message, void *count)
{
    assert_int_equal(level, UDPDK_LOG_ERROR);
    assert_null(strpbrk(message, "\n\r\x1b"));
    ++*(int *)count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct config config;
    static int lines;

    lines = 0;
    udpdk_log_to(count_line, &lines);

    int result = config_load(&config, harness_file(data, size));

    assert_int_equal(lines, result < 0);
    if (result == 0)
        interfaces_check(&config, NULL, &(struct problem){0});
    config_release(&config);
    return 0;
}
