/* SPDX-License-Identifier: BSD-3-Clause */
/* `host_eal_test before|after`: a program that starts an EAL of its own, before udpdk or after. */
#include "tests/api/sockets.h"

#include <rte_eal.h>
#include <rte_ethdev.h>
#include <rte_malloc.h>

static int fd;

static void start_eal(void)
{
    static char *arguments[] = {
        "host",           "--no-huge",        "-m64",
        "--no-pci",       "--no-shconf",      "--lcores=5@0",
        "--no-telemetry", "--vdev=net_null0", "--base-virtaddr=0x200000000000"};

    if (rte_eal_init(COUNT_OF(arguments), arguments) < 0)
        exit(EXIT_FAILURE);
}

TEST(both_work_and_the_programs_eal_is_its_own)
{
    struct rte_malloc_socket_stats heap;

    assert_int_equal(set_timeout(fd, SO_RCVTIMEO, 20, 0), 0);
    assert_echoes(fd);
    rte_malloc_get_socket_stats(0, &heap);
    assert_in_range(heap.heap_allocsz_bytes, 1, 4 << 20);
    assert_int_equal(rte_lcore_id(), 5);
    assert_int_equal(rte_eth_dev_count_avail(), 1);
}

TEST(the_eal_outlasts_udpdk)
{
    udpdk_cleanup();

    void *memory = rte_malloc(NULL, 64, 0);

    assert_non_null(memory);
    rte_free(memory);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_work_and_the_programs_eal_is_its_own),
        cmocka_unit_test(the_eal_outlasts_udpdk),
    };
    bool is_before = argc > 1 && strcmp(argv[1], "before") == 0;

    if (is_before)
        start_eal();
    if (udpdk_init_file(NULL) < 0)
        return EXIT_FAILURE;
    fd = echo_socket();
    if (!is_before)
        start_eal();
    return cmocka_run_group_tests(tests, NULL, NULL) || rte_eal_cleanup();
}
