/* SPDX-License-Identifier: BSD-3-Clause */
/* From a configuration to the interface, next hop and source for a destination. */
#include "tests/unit/site.h"

#define TWO_PORTS                                                                                \
    "[port0]\ndevice = a\nip_addr = 192.0.2.1/24, 198.51.100.1/24\ngateway = 198.51.100.9\n"     \
    "ip6_addr = 2001:db8::1, fd00::1\ngateway6 = fe80::9\nroute = 10.0.0.0/8 via 192.0.2.9\n"    \
    "[port1]\ndevice = b\nip_addr = 10.1.0.1/16\nip6_addr = 2001:db8:1::1\ngateway = 10.1.0.8\n" \
    "route = 10.2.0.0/15 via 10.1.0.9, 192.0.2.77, 239.0.0.0/8, 2001:db8:8::/45 via fe80::8\n"

static int find(const char *to, const char *from, int place, struct route *route)
{
    struct route_query query = {.destination = address(to),
                                .source = address(from),
                                .index = place < 0 ? 0 : shared->interfaces.entries[place].index};

    return route_find(&shared->interfaces, &query, route);
}

static void assert_next_hop(const struct route *route, unsigned place, const char *hop,
                            const char *from)
{
    assert_address(route->next_hop, hop);
    assert_address(route->source, from);
    assert_int_equal(route->interface, place);
}

static void assert_route(const char *to, unsigned place, const char *hop, const char *from)
{
    struct route route;

    assert_int_equal(find(to, "::", -1, &route), 0);
    assert_next_hop(&route, place, hop, from);
}

TEST(the_longest_prefix_wins_and_then_the_first_section)
{
    configure(TWO_PORTS);
    assert_route("192.0.2.2", 0, "192.0.2.2", "192.0.2.1");
    assert_route("192.0.2.77", 1, "192.0.2.77", "10.1.0.1");
    assert_route("10.1.2.3", 1, "10.1.2.3", "10.1.0.1");
    assert_route("10.3.255.255", 1, "10.1.0.9", "10.1.0.1");
    assert_route("10.4.0.0", 0, "192.0.2.9", "192.0.2.1");
    assert_route("203.0.113.1", 0, "198.51.100.9", "198.51.100.1");
    assert_route("2001:db8:f::1", 1, "fe80::8", "2001:db8:1::1");
    assert_route("2001:db8:10::1", 0, "fe80::9", "2001:db8::1");
}

TEST(an_ipv6_source_has_the_right_scope_and_the_longest_match)
{
    configure(TWO_PORTS);
    assert_route("fd77::1", 0, "fe80::9", "fd00::1");
    assert_route("fe80::2", 0, "fe80::2", OUR_LINK_LOCAL);
    assert_route("ff02::9", 0, "ff02::9", OUR_LINK_LOCAL);
    assert_route("ff0e::9", 0, "ff0e::9", "fd00::1");
}

/* RFC 6724, section 5: scope counts for more than the outgoing interface. */
TEST(a_port_with_only_a_link_local_address_borrows_a_source)
{
    configure("[port0]\ndevice = a\nip6_addr = fe80::1\ngateway6 = fe80::9\n"
              "[port1]\ndevice = b\nip6_addr = fd00::1\n[port2]\ndevice = c\nip6_addr = " OURS6);
    assert_route("2001:db8:1::2", 0, "fe80::9", OURS6);
    assert_route("fe80::2", 0, "fe80::2", "fe80::1");
}

TEST(a_group_needs_no_gateway_and_follows_its_source)
{
    struct route route;

    configure(TWO_PORTS);
    assert_route("239.1.1.1", 1, "239.1.1.1", "10.1.0.1");
    assert_route("232.1.1.1", 0, "232.1.1.1", "192.0.2.1");
    assert_int_equal(find("232.1.1.1", "10.1.0.1", -1, &route), 0);
    assert_next_hop(&route, 1, "232.1.1.1", "10.1.0.1");
    assert_int_equal(find("10.1.255.255", "::", -1, &route), 0);
    assert_int_equal(route.kind, DESTINATION_BROADCAST);
}

TEST(a_named_interface_has_only_its_own_routes)
{
    struct route route;

    configure(TWO_PORTS);
    assert_int_equal(find("192.0.2.2", "::", 1, &route), 0);
    assert_next_hop(&route, 1, "10.1.0.8", "10.1.0.1");
    assert_int_equal(find("fe80::2", "::", 1, &route), 0);
    assert_next_hop(&route, 1, "fe80::2", OUR_LINK_LOCAL);
    assert_int_equal(find("fd00::2", "::", 1, &route), -ENETUNREACH);
}

TEST(our_own_addresses_stay_inside)
{
    struct route route;

    configure(TWO_PORTS);
    assert_route("198.51.100.1", 0, "198.51.100.1", "198.51.100.1");
    assert_route("127.0.0.9", INTERFACE_LOOPBACK, "127.0.0.9", "127.0.0.1");
    assert_int_equal(find("2001:db8:1::1", "::", -1, &route), 0);
    assert_int_equal(route.kind, DESTINATION_LOCAL);
    assert_int_equal(find("192.0.2.2", "127.0.0.1", -1, &route), -EINVAL);
}

TEST(a_default_route_serves_one_family)
{
    struct route route;

    configure("[port0]\nip_addr = 192.0.2.1/24\nip6_addr = fd00::1\ngateway6 = fd00::9\n");
    assert_int_equal(find("10.0.0.1", "::", -1, &route), -ENETUNREACH);
    configure("[port0]\nip_addr = 192.0.2.1/24\nip6_addr = fd00::1\ngateway = 192.0.2.9\n");
    assert_int_equal(find("::10.0.0.1", "::", -1, &route), -ENETUNREACH);
}

TEST(a_gateway_goes_before_a_fixed_next_hop)
{
    configure(
        "[port0]\ndevice = a\nip_addr = 192.0.2.1/24\n[port0_dst]\nmac_addr = 02:00:00:00:00:02\n"
        "[port1]\ndevice = b\nip_addr = 10.0.0.1/8\ngateway = 10.0.0.9\n");
    assert_route("203.0.113.1", 1, "10.0.0.9", "10.0.0.1");
}

TEST(an_mtu_must_suit_the_device_and_ipv6)
{
    assert_string_equal(try_configure("[port0]\nip6_addr = fd00::1\nmtu = 1279\n"),
                        "IPv6 needs an MTU of at least 1280, not 1279");
    assert_string_equal(try_configure("[port0]\ndevice = a\nip6_addr = fd00::1\n[port1]\n"
                                      "device = a\nvlan = 5\nip6_addr = fd01::1\nmtu = 1501\n"),
                        "its device has 1500; raise that in [port0]");
}

TEST(the_largest_configuration_fits_the_tables)
{
    static char text[16384];
    FILE *file = fmemopen(text, sizeof(text), "w");

    for (unsigned i = 0; i < MAX_INTERFACES; i++) {
        if (i < MAX_PORT_SECTIONS)
            fprintf(file,
                    "[port%u_dst]\nmac_addr = 02:00:00:00:00:02\n[port%u]\ndevice = a\nvlan = %u\n",
                    i, i, i + 1);
        else
            fprintf(file, "[vxlan%u]\nvni = %u\nremote = 10.0.0.2\n", i - MAX_PORT_SECTIONS, i);
        fprintf(file, "gateway = 10.%u.0.9\ngateway6 = fe80::9", i);
        for (unsigned k = 0; k < MAX_FAMILY_ADDRESSES; k++)
            fprintf(file, "%s 10.%u.%u.1/24", k ? "," : "\nip_addr =", i, k);
        for (unsigned k = 0; k < MAX_FAMILY_ADDRESSES; k++)
            fprintf(file, "%s fd00:%u:%u::1", k ? "," : "\nip6_addr =", i, k);
        for (unsigned k = 0; k < MAX_STATIC_ROUTES; k++)
            fprintf(file, "%s 11.%u.%u.0/24", k ? "," : "\nroute =", i, k);
        fputc('\n', file);
    }
    fclose(file);
    configure(text);
    assert_true(shared->interfaces.route_count <= COUNT_OF(shared->interfaces.routes));
    assert_true(shared->interfaces.known_count <= COUNT_OF(shared->interfaces.known));
    assert_route("11.7.15.1", 7, "11.7.15.1", "10.7.0.1");
}

UNIT_SUITE(route)
{
    const struct CMUnitTest tests[] = {
        SITE_TEST(the_longest_prefix_wins_and_then_the_first_section),
        SITE_TEST(an_ipv6_source_has_the_right_scope_and_the_longest_match),
        SITE_TEST(a_port_with_only_a_link_local_address_borrows_a_source),
        SITE_TEST(a_group_needs_no_gateway_and_follows_its_source),
        SITE_TEST(a_named_interface_has_only_its_own_routes),
        SITE_TEST(our_own_addresses_stay_inside),
        SITE_TEST(a_default_route_serves_one_family),
        SITE_TEST(a_gateway_goes_before_a_fixed_next_hop),
        SITE_TEST(an_mtu_must_suit_the_device_and_ipv6),
        SITE_TEST(the_largest_configuration_fits_the_tables),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
