/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/config/config.h"
#include "poller/base/spin.h"
#include "tests/check.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define MINIMAL "[port0]\ndevice = xdp:eth1\nip_addr = 192.0.2.1/24\n"

static struct config config;
static char message[4096];

static int load_path(const char *path)
{
    FILE *real_stderr = stderr;

    memset(message, 0, sizeof(message));
    config_release(&config);
    stderr = fmemopen(message, sizeof(message) - 1, "w");

    int result = config_load(&config, path);

    fclose(stderr);
    stderr = real_stderr;
    return result;
}

static int load_bytes(const char *bytes, size_t size)
{
    char path[64];
    int fd = memfd_create("config", 0);

    assert_int_equal(write(fd, bytes, size), size);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);

    int result = load_path(path);

    close(fd);
    return result;
}

static int load(const char *text)
{
    return load_bytes(text, strlen(text));
}

static void assert_is_minimal(int result)
{
    assert_string_equal(message, "");
    assert_int_equal(result, 0);
    assert_int_equal(config.port_count, 1);
    assert_string_equal(config.ports[0].device, "xdp:eth1");
    assert_int_equal(ip_to_v4(&config.ports[0].addresses[FAMILY_IPV4].entries[0].address),
                     inet_addr("192.0.2.1"));
    assert_int_equal(config.ports[0].addresses[FAMILY_IPV4].entries[0].length, 24);
}

TEST(three_lines_are_enough)
{
    assert_is_minimal(load(MINIMAL));
    assert_int_equal(config.mode, MODE_AUTO);
    assert_int_equal(config.hugepages, HUGEPAGES_AUTO);
    assert_int_equal(config.spin_us, DEFAULT_SPIN_US);
    assert_int_equal(CPU_COUNT(&config.primary_cores), 0);
}

TEST(every_key_is_read)
{
    assert_int_equal(load(MINIMAL
                          "gateway = 192.0.2.254\nmtu = 9000\nmac_addr = 02-AA-00-00-00-01\n"
                          "[port1]\ndevice = 03:00.1\nip_addr = 198.51.100.1\n"
                          "[port1_dst]\nmac_addr = 02:00:00:00:00:fe\n"
                          "[dpdk]\nlcores_primary = 0, 4-6\nlcores_secondary = 9\n"
                          "n_mem_channels = 4\nname = Du-1\nhugepages = OFF\n"
                          "eal_args = -d \"a  #b\" --x=1;2 # c\n"
                          "[poller]\nmode = Thread\nspin_us = 0\n"),
                     0);
    assert_int_equal(ip_to_v4(&config.ports[0].gateways[FAMILY_IPV4]), inet_addr("192.0.2.254"));
    assert_int_equal(config.ports[0].mtu, 9000);
    assert_int_equal(config.ports[0].mac.bytes[1], 0xaa);
    assert_int_equal(config.port_count, 2);
    assert_string_equal(config.ports[1].device, "03:00.1");
    assert_int_equal(config.ports[1].addresses[FAMILY_IPV4].entries[0].length, 0);
    assert_int_equal(config.ports[1].next_hop_mac.bytes[5], 0xfe);
    assert_false(mac_is_station(&config.ports[1].mac));
    assert_int_equal(CPU_COUNT(&config.primary_cores), 4);
    assert_true(CPU_ISSET(5, &config.primary_cores) && CPU_ISSET(9, &config.secondary_cores));
    assert_int_equal(config.memory_channels, 4);
    assert_string_equal(config.name, "Du-1");
    assert_int_equal(config.hugepages, HUGEPAGES_OFF);
    assert_string_equal(config.eal_args, "-d \"a  #b\" --x=1;2");
    assert_int_equal(config.mode, MODE_THREAD);
    assert_int_equal(config.spin_us, 0);
}

TEST(the_published_format_needs_no_device)
{
    assert_int_equal(load("[dpdk]\nlcores_primary=1\nlcores_secondary=3\nn_mem_channels=2\n"
                          "[port0]\nmac_addr=02:00:00:00:00:01\nip_addr=192.0.2.2\n"
                          "[port0_dst]\nmac_addr=02:00:00:00:00:02\n"),
                     0);
    assert_string_equal(config.ports[0].device, "");
    assert_int_equal(config.ports[0].next_hop_mac.bytes[5], 2);
}

TEST(files_load_as_people_save_them)
{
    static const char *const files[] = {
        "[port0]\r\ndevice = xdp:eth1\r\nip_addr = 192.0.2.1/24\r\n",
        "[port0]\rdevice = xdp:eth1\rip_addr = 192.0.2.1/24",
        ("\ufeff" MINIMAL "\x1a"),
        "[PORT0]\nDevice = xdp:eth1\nIP_ADDR = 192.0.2.1/24\n",
        "  [ port0 ]\n    device = xdp:eth1\n\tip_addr\t=\t192.0.2.1 / 24  \n\n\n",
        "[port0]\ndevice = \"xdp:eth1\"\nip_addr = '192.0.2.1/24'\n",
        "[port0]\ndevice\u00a0= \u201cxdp:eth1\u201d\nip_addr: 192.0.2.1/24\n",
        "; it's\n[port0] # a\ndevice = xdp:eth1 ; b's\n  # c\nip_addr = 192.0.2.1/24 # d\n",
        "[port0];a\ndevice = 'xdp:eth1'#b\nip_addr=192.0.2.1/24;c\n",
        (MINIMAL "[dpdk]\n" MINIMAL),
    };

    for (size_t i = 0; i < COUNT_OF(files); i++)
        assert_is_minimal(load(files[i]));
}

TEST(utf16_loads)
{
    char wide[2 * sizeof(MINIMAL)] = "\xff\xfe";

    for (size_t i = 0; i < strlen(MINIMAL); i++)
        wide[2 + 2 * i] = MINIMAL[i];
    assert_is_minimal(load_bytes(wide, sizeof(wide)));
}

TEST(long_lines_stay_whole)
{
    static char text[40000];
    char word[3001] = "";

    memset(word, 'x', sizeof(word) - 1);
    snprintf(text, sizeof(text),
             "#%s\n[port0]\ndevice%9000s=%9000sxdp:eth1 ;%s\nip_addr = 192.0.2.1/24\n"
             "[dpdk]\neal_args = %s\n",
             word, "", "", word, word);
    assert_is_minimal(load(text));
    assert_string_equal(config.eal_args, word);
}

static void assert_one_message_with(const char *part)
{
    if (!strstr(message, part) || strchr(message, '\n') != message + strlen(message) - 1)
        fail_msg("wanted one line with <%s>, got <%s>", part, message);
}

static void assert_all_refused(const char *const cases[][2], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(load(cases[i][0]), -EINVAL);
        assert_one_message_with(cases[i][1]);
    }
}

TEST(a_fault_in_the_structure_is_reported_with_its_line_and_remedy)
{
    static const char *const cases[][2] = {
        {MINIMAL "mut = 1500\n", ":4: mut = 1500: unknown key; [port0] takes device, ip_addr"},
        {MINIMAL "[port8]\nmtu = 1500\n", ":5: mtu = 1500: unknown section [port8]; use"},
        {"mtu = 1500\n" MINIMAL, ":1: mtu = 1500: put a section"},
        {MINIMAL "\nmtu 1500\n", ":5: mtu 1500: write"},
        {MINIMAL "[dpdk\n", ":4: [dpdk: write"},
        {MINIMAL "[dpdk] name = x\n", ":4: [dpdk] name = x: write"},
        {MINIMAL "device = xdp:eth2\n", ":4: device = xdp:eth2: line 2 sets it too"},
        {MINIMAL "route = 10.1.0.0/16; 10.2.0.0/16\n", "10.2.0.0/16: put commas between"},
        {MINIMAL "[vxlan0]\nip_addr = 10.0.0.1\n", "[vxlan0] has no vni: add a line"},
        {MINIMAL "[vxlan0]\nip_addr = 10.0.0.1\nvni = 0\n", "[vxlan0] has no remote: add a line"},
        {MINIMAL "[vxlan1]\nvni = 1\n", "[vxlan0] has no ip_addr"},
        {MINIMAL "[vxlan8]\nvni = 1\n", "unknown section [vxlan8]"},
        {MINIMAL "[vxlan0]\nvni = 16777216\n", ":5: vni = 16777216: write a number"},
        {MINIMAL "[vxlan0]\nremote = 239.1.1.1\n", ":5: remote = 239.1.1.1: write the address"},
        {MINIMAL "[vxlan0]\ndevice = xdp:eth1\n", "unknown key; [vxlan0] takes ip_addr"},
        {MINIMAL "[vxlan0]\nvni = 1\nremote = 192.0.2.2\nip_addr = 192.0.2.1/32\n",
         ":7: ip_addr = 192.0.2.1/32: [port0] has it too"},
        {MINIMAL "[vxlan0]\nvni = 1\nremote = 192.0.2.2\nip_addr = 192.0.2.9/24\n",
         ":6: remote = 192.0.2.2: it lies in the overlay's own subnet"},
        {MINIMAL "[vxlan0]\nvni = 1\nremote = 192.0.2.2\nip_addr = 10.0.0.1\n"
                 "[vxlan1]\nvni = 1\nremote = 192.0.2.3\nip_addr = 10.0.1.1\n",
         ":9: vni = 1: [vxlan0] has it too"},
    };

    assert_all_refused(cases, COUNT_OF(cases));
}

TEST(a_wrong_value_is_reported_with_its_line_and_remedy)
{
    static const char *const cases[][2] = {
        {MINIMAL "queues = 0\n", ":4: queues = 0: write a number from 1 to 16"},
        {MINIMAL "queues = 17\n", ":4: queues = 17: write a number from 1 to 16"},
        {MINIMAL "queues = 2\n[port1]\ndevice = xdp:eth2\nqueues = 3\n",
         ":7: queues = 3: an earlier section has 2"},
        {MINIMAL "mtu = 575\n", ":4: mtu = 575: write a number from 576"},
        {MINIMAL "mtu = 9217\n", ":4: mtu = 9217: write"},
        {MINIMAL "mtu = 1,500\n", ":4: mtu = 1,500: write"},
        {MINIMAL "mtu = 4294968796\n", ":4: mtu = 4294968796: write"},
        {MINIMAL "mtu =\n", ":4: mtu = : write"},
        {MINIMAL "mac_addr = 01:00:00:00:00:01\n", ":4: mac_addr = 01:00:00:00:00:01: write"},
        {MINIMAL "mac_addr = 02:00:00:00:01\n", ":4: mac_addr = 02:00:00:00:01: write"},
        {MINIMAL "gateway = 192.0.3.1\n", ":4: gateway = 192.0.3.1: choose another host"},
        {MINIMAL "gateway = 192.0.2.1\n", ":4: gateway = 192.0.2.1: choose another host"},
        {MINIMAL "[dpdk]\nname = ../x\n", ":5: name = ../x: write"},
        {MINIMAL "[dpdk]\nname = %n\x1b\n", ":5: name = %n?: write"},
        {MINIMAL "[dpdk]\nlcores_primary = 3-1\n", ":5: lcores_primary = 3-1: write"},
        {MINIMAL "[dpdk]\nlcores_primary = 1,\n", ":5: lcores_primary = 1,: write"},
        {MINIMAL "[poller]\nmode = fork\n", ":5: mode = fork: write auto, process or thread"},
        {MINIMAL "[port1]\nip_addr = 10.0.0.1\n", "[port1] has no device: with several"},
        {MINIMAL "[port1]\nip_addr = 10.0.0.1\ndevice = xdp:eth1",
         ":6: device = xdp:eth1: [port0]"},
        {"[port0]\nip_addr = 192.0.2.1\ngateway = 192.0.2.9\n",
         ":3: gateway = 192.0.2.9: it would"},
        {"[port0]\nip_addr = 192.0.2.256\n", ":2: ip_addr = 192.0.2.256: write"},
        {"[port0]\nip_addr = 192.0.2.1/33\n", ":2: ip_addr = 192.0.2.1/33: write"},
        {"[port0]\nip_addr = 192.0.2.255/24\n", ":2: ip_addr = 192.0.2.255/24: write"},
        {"[port0]\nip_addr = 192.0.2.010\n", ":2: ip_addr = 192.0.2.010: write"},
        {"[port0]\nip_addr = 224.0.0.1\n", ":2: ip_addr = 224.0.0.1: write"},
        {"", "[port0] has no ip_addr: add a line"},
        {"[port0]\ndevice = packet:eth1\n", "[port0] has no ip_addr: add a line"},
        {"[port0]\ndevice = xdp:eth1\ngateway = 192.0.2.9\n", "remove its gateway, or add"},
        {"[port0]\ndevice = xdp:eth1\nvlan = 5\n", "remove its vlan, or add"},
        {MINIMAL "vlan = 5\n[port1]\ndevice = xdp:eth1\n", "[port0] has it too; then give"},
    };

    assert_all_refused(cases, COUNT_OF(cases));
}

#define SECOND "[port1]\ndevice = xdp:eth1\n"
#define FOUR_ROUTES "10.0.0.1, 10.0.0.2, 10.0.0.3, 10.0.0.4, "

static void assert_address(const struct ip_address *address, const char *ipv6_text)
{
    struct in6_addr expected;

    assert_int_equal(inet_pton(AF_INET6, ipv6_text, &expected), 1);
    assert_memory_equal(address, &expected, sizeof(expected));
}

TEST(address_lists_and_routes_are_read)
{
    const struct port_settings *port = &config.ports[0];

    assert_int_equal(
        load("[port0]\nip_addr = 192.0.2.1/24 , 10.0.0.1/8\n"
             "ip6_addr = 2001:DB8::1,fd00::1/112\ngateway6 = fe80::1\n"
             "route = 172.16.0.0/12 VIA 10.0.0.9, fd01::/16 via fd00::9, 198.51.100.7\n"),
        0);
    assert_int_equal(port->addresses[FAMILY_IPV4].count, 2);
    assert_address(&port->addresses[FAMILY_IPV4].entries[1].address, "::ffff:10.0.0.1");
    assert_address(&port->addresses[FAMILY_IPV6].entries[0].address, "2001:db8::1");
    assert_int_equal(port->addresses[FAMILY_IPV6].entries[0].length, 64);
    assert_int_equal(port->addresses[FAMILY_IPV6].entries[1].length, 112);
    assert_address(&port->gateways[FAMILY_IPV6], "fe80::1");
    assert_int_equal(port->route_count, 3);
    assert_int_equal(port->routes[0].prefix.length, 12);
    assert_address(&port->routes[0].gateway, "::ffff:10.0.0.9");
    assert_address(&port->routes[1].gateway, "fd00::9");
    assert_int_equal(port->routes[2].prefix.length, 32);
    assert_true(ip_is_any(&port->routes[2].gateway));
}

TEST(any_section_sets_the_queues_of_all)
{
    assert_is_minimal(load(MINIMAL));
    assert_int_equal(config.queues, 1);
    assert_int_equal(load(MINIMAL "[port1]\ndevice = xdp:eth2\nqueues = 16\n"), 0);
    assert_int_equal(config.queues, 16);
    assert_int_equal(config.ports[0].queues, 16);
}

TEST(sections_share_a_device_by_vlan)
{
    assert_int_equal(load(MINIMAL "ip6_addr = fe80::1\n"
                                  "[port1]\ndevice = xdp:eth2\nip6_addr = fe80::1\n"
                                  "[port2]\ndevice = xdp:eth1\nvlan = 4094\nip6_addr = fd00::1\n"),
                     0);
    assert_int_equal(config.section_count, 3);
    assert_int_equal(config.port_count, 2);
    assert_int_equal(config.ports[1].port, 1);
    assert_int_equal(config.ports[2].port, 0);
    assert_int_equal(config.ports[2].vlan, 4094);
    assert_true(config.ports[0].has_vlans && !config.ports[1].has_vlans);
}

TEST(a_fault_in_addresses_routes_or_vlans_is_reported)
{
    static const char *const cases[][2] = {
        {MINIMAL "ip6_addr = 10.0.0.1\n", ":4: ip6_addr = 10.0.0.1: write a host's IPv6 address"},
        {MINIMAL "ip6_addr = ::ffff:10.0.0.1\n", ":4: ip6_addr = ::ffff:10.0.0.1: write"},
        {MINIMAL "ip6_addr = ff02::1\n", ":4: ip6_addr = ff02::1: write"},
        {MINIMAL "ip6_addr = ::1\n", ":4: ip6_addr = ::1: write"},
        {MINIMAL "ip6_addr = fd00::1/129\n", ":4: ip6_addr = fd00::1/129: write"},
        {MINIMAL "ip6_addr = fe80::1%eth1\n", ":4: ip6_addr = fe80::1%eth1: write"},
        {MINIMAL "ip6_addr = fd00::1,\n", ":4: ip6_addr = fd00::1,: write"},
        {MINIMAL "ip6_addr = fd00::1 fd00::2\n", "or up to 4 with commas between"},
        {MINIMAL "ip6_addr = 1::1, 1::2, 1::3, 1::4, 1::5\n", "or up to 4 with commas between"},
        {MINIMAL "ip6_addr = fd00::1, fd00:0::1/8\n", "/8: give each address once"},
        {"[port0]\nip_addr = fd00::1\n", ":2: ip_addr = fd00::1: write a host's IPv4 address"},
        {MINIMAL "gateway6 = 192.0.2.9\n", ":4: gateway6 = 192.0.2.9: write a host's IPv6"},
        {MINIMAL "gateway6 = fe80::1\n", ":4: gateway6 = fe80::1: it needs an ip6_addr in this"},
        {"[port0]\nip6_addr = fd00::1\ngateway = 10.0.0.1\n", "it needs an ip_addr in this"},
        {MINIMAL "ip6_addr = fd00::1\ngateway6 = fd01::1\n", "another host within ip6_addr's"},
        {MINIMAL "ip6_addr = fd00::1/0\ngateway6 = fd00::2\n", "a prefix length, such as /64"},
        {MINIMAL "route = 10.0.0.0/33\n", ":4: route = 10.0.0.0/33: write a prefix and"},
        {MINIMAL "route = 10.0.0.0/8 via\n", ":4: route = 10.0.0.0/8 via: write"},
        {MINIMAL "route = 10.0.0.0/8 via fe80::1\n", "via fe80::1: write"},
        {MINIMAL "route = " FOUR_ROUTES FOUR_ROUTES FOUR_ROUTES FOUR_ROUTES "10.0.0.5\n",
         "or up to 16 with"},
        {MINIMAL "route = 10.0.0.0/8, fd00::/8\n", "route 2 needs an ip6_addr in this section"},
        {MINIMAL "route = 10.0.0.0/8 via 192.0.2.255\n", "as the gateway of route 1, choose"},
        {MINIMAL "vlan = 0\n", ":4: vlan = 0: write a number from 1 to 4094"},
        {MINIMAL "vlan = 4095\n", ":4: vlan = 4095: write"},
        {MINIMAL "vlan = 5\n" SECOND "vlan = 5\nip_addr = 10.0.0.1\n", "each a vlan of its own"},
        {MINIMAL SECOND "vlan = 5\nip_addr = 192.0.2.1\n", ":7: ip_addr = 192.0.2.1: [port0] has"},
        {MINIMAL SECOND "vlan = 5\nip_addr = 10.0.0.1\nmac_addr = 02:00:00:00:00:09\n",
         "a device has one; set it in [port0]"},
        {MINIMAL "[port1]\ndevice = b\nip6_addr = 1::1\n[port2]\ndevice = c\nip6_addr = 2::1\n"
                 "[port3]\ndevice = d\nip6_addr = 3::1\n[port4]\ndevice = e\nip6_addr = 4::1\n",
         ":14: device = e: an instance has at most 4 devices"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(load(cases[i][0]), -EINVAL);
        assert_one_message_with(cases[i][1]);
    }
}

static int load_device(const char *device, const char *variable)
{
    char text[256];

    setenv("PCIDEVICE_A-B_COM_VF", variable, 1);
    snprintf(text, sizeof(text), "[port0]\ndevice = %s\nip_addr = 192.0.2.1\n", device);
    return load(text);
}

TEST(a_device_comes_from_the_plugins_variable)
{
    static const char *const cases[][3] = {
        {"$PCIDEVICE_A-B_COM_VF", "0000:03:02.1", "0000:03:02.1"},
        {"$PCIDEVICE_A-B_COM_VF,a=1,b=[2]", "0000:3b:0a.7", "0000:3b:0a.7,a=1,b=[2]"},
        {"$PCIDEVICE_A-B_COM_VF[0]", "0000:03:02.1,0000:03:04.3", "0000:03:02.1"},
        {"$PCIDEVICE_A-B_COM_VF[1],a=1", "0000:03:02.1,10000:03:04.3", "10000:03:04.3,a=1"},
        {"memif:/$PCIDEVICE_A-B_COM_VF", "0000:03:02.1", "memif:/$PCIDEVICE_A-B_COM_VF"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(load_device(cases[i][0], cases[i][1]), 0);
        assert_int_equal(config_require_devices(&config, &(struct problem){0}), 0);
        assert_string_equal(config.ports[0].device, cases[i][2]);
        assert_string_equal(config_device_as_written(&config, 0), cases[i][0]);
    }
}

TEST(only_an_owner_needs_an_address_in_the_variable)
{
    static const char *const cases[][3] = {
        {"$PCIDEVICE_ABSENT", "0000:03:02.1", "is not set"},
        {"$PCIDEVICE_A-B_COM_VF", "", "is not set"},
        {"$PCIDEVICE_A-B_COM_VF", "0000:03:02.1,0000:03:04.3", "choose one with [0] to [1]"},
        {"$PCIDEVICE_A-B_COM_VF[2]", "0000:03:02.1,0000:03:04.3", "last address is [1]"},
        {"$PCIDEVICE_A-B_COM_VF", "{\"0000:03:02.1\":{},\"0000:03:04.3\":{}}", "without _INFO"},
        {"$PCIDEVICE_A-B_COM_VF", "mlx5_core.sf.4", "'mlx5_core.sf.4', and no PCI address"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct problem problem = {0};

        assert_int_equal(load_device(cases[i][0], cases[i][1]), 0);
        assert_string_equal(config_device_as_written(&config, 0), cases[i][0]);
        assert_true(config_require_devices(&config, &problem) < 0);
        assert_non_null(strstr(problem.text, cases[i][2]));
    }
}

TEST(a_malformed_variable_is_refused)
{
    static const char *const cases[] = {
        "$HOME",
        "$PCIDEVICE_",
        "${PCIDEVICE_X}",
        "$PCIDEVICE_X[",
        "$PCIDEVICE_X[-1]",
        "$PCIDEVICE_X[0]y",
        "$PCIDEVICE_A.COM/VF",
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(load_device(cases[i], ""), -EINVAL);
        assert_one_message_with("write a PCI address, $PCIDEVICE_NAME");
    }
}

TEST(http_takes_an_address_and_a_port)
{
    static const char *const wrong[] = {
        "9473",           ":9473",           "127.0.0.1",
        "127.0.0.1:0",    "127.0.0.1:65536", "::1:9473",
        "[::1]",          "[::1:9473",       "[127.0.0.1]:9473",
        "localhost:9473", "224.0.0.1:9473",  "127.0.0.1:9473/metrics",
    };
    char text[256];

    assert_is_minimal(load(MINIMAL "[dpdk]\nhttp = [::1]:65535\n"));
    assert_true(ip_is_loopback(&config.http.address) && !ip_is_v4(&config.http.address));
    assert_int_equal(config.http.port, 65535);
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        snprintf(text, sizeof(text), MINIMAL "[dpdk]\nhttp = %s\n", wrong[i]);
        assert_int_equal(load(text), -EINVAL);
        assert_one_message_with("write an address and a port");
    }
}

TEST(what_is_no_configuration_file_is_refused)
{
    assert_int_equal(load_path("/no/such.ini"), -ENOENT);
    assert_one_message_with("/no/such.ini: cannot read it");
    assert_int_equal(load_path("/"), -EISDIR);
    assert_int_equal(load_path("/dev/zero"), -EFBIG);
    assert_int_equal(load_bytes("\177ELF\0\0", 6), -EILSEQ);
}

UNIT_SUITE(config)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(three_lines_are_enough),
        cmocka_unit_test(every_key_is_read),
        cmocka_unit_test(the_published_format_needs_no_device),
        cmocka_unit_test(files_load_as_people_save_them),
        cmocka_unit_test(utf16_loads),
        cmocka_unit_test(long_lines_stay_whole),
        cmocka_unit_test(a_fault_in_the_structure_is_reported_with_its_line_and_remedy),
        cmocka_unit_test(a_wrong_value_is_reported_with_its_line_and_remedy),
        cmocka_unit_test(address_lists_and_routes_are_read),
        cmocka_unit_test(any_section_sets_the_queues_of_all),
        cmocka_unit_test(sections_share_a_device_by_vlan),
        cmocka_unit_test(a_fault_in_addresses_routes_or_vlans_is_reported),
        cmocka_unit_test(a_device_comes_from_the_plugins_variable),
        cmocka_unit_test(only_an_owner_needs_an_address_in_the_variable),
        cmocka_unit_test(a_malformed_variable_is_refused),
        cmocka_unit_test(http_takes_an_address_and_a_port),
        cmocka_unit_test(what_is_no_configuration_file_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
