/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk in a process that has started DPDK itself. */
#include "tests/api/sockets.h"

#include <rte_eal.h>
#include <rte_ethdev.h>
#include <rte_malloc.h>

static int start_with(const char *text)
{
    char path[] = "/tmp/udpdk-test-XXXXXX";
    int fd = mkstemp(path);

    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    close(fd);

    int result = udpdk_init_file(path);

    unlink(path);
    return result;
}

TEST(a_device_must_be_named_and_the_poller_be_a_thread)
{
    assert_fails(start_with("[port0]\nip_addr = 192.0.2.1/24\n"), EINVAL);
    assert_fails(
        start_with("[port0]\nip_addr = 192.0.2.1/24\ndevice = memif:/tmp/udpdk-test-memif\n"
                   "[poller]\nmode = process\n"),
        ENOTSUP);
}

TEST(the_hosts_eal_is_left_as_it_was)
{
    struct rte_malloc_socket_stats before;
    struct rte_malloc_socket_stats after;
    unsigned lcore = rte_lcore_id();
    char data[8];

    rte_malloc_get_socket_stats(0, &before);
    assert_fails(start_with("[port0]\nip_addr = 192.0.2.1/24\ndevice = net_none0\n"), ENODEV);
    assert_int_equal(start_with("[port0]\nip_addr = 192.0.2.1/24\ndevice = net_null1,no-rx=1\n"),
                     0);

    int fd = bound_socket(9);

    assert_int_equal(udpdk_sendto(fd, "echo", 4, 0, LOCAL(9)), 4);
    assert_int_equal(udpdk_recvfrom(fd, data, sizeof(data), 0, NULL, NULL), 4);
    assert_int_equal(rte_lcore_id(), lcore);
    udpdk_cleanup();

    rte_malloc_get_socket_stats(0, &after);
    /* The null driver keeps two small blocks. */
    assert_in_range(after.heap_allocsz_bytes - before.heap_allocsz_bytes, 0, 512);
    assert_int_equal(rte_eth_dev_count_avail(), 1);
}

int main(void)
{
    static char *arguments[] = {
        "host",           "--no-huge",        "-m256",
        "--no-pci",       "--no-shconf",      "--lcores=5@0",
        "--no-telemetry", "--vdev=net_null0", "--base-virtaddr=0x200000000000"};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_device_must_be_named_and_the_poller_be_a_thread),
        cmocka_unit_test(the_hosts_eal_is_left_as_it_was),
    };

    if (rte_eal_init(COUNT_OF(arguments), arguments) < 0)
        return 1;
    return cmocka_run_group_tests(tests, NULL, NULL) || rte_eal_cleanup();
}
