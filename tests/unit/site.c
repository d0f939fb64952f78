/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/unit/site.h"

#include "lib/init/interfaces.h"

#include <sys/mman.h>
#include <unistd.h>

int site_set_up(void **state)
{
    rig_set_up(state);
    configure("[port0]\nip_addr = " OURS4 "/24\nip6_addr = " OURS6 "\n"
              "[port0_dst]\nmac_addr = 02:00:00:00:00:02\n");
    return 0;
}

static void load(struct config *config, const char *text)
{
    char path[64];
    int fd = memfd_create("config", 0);

    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    assert_int_equal(config_load(config, path), 0);
    close(fd);
}

const char *try_configure(const char *text)
{
    static struct config config;
    static struct device devices[MAX_PORTS];
    static struct problem problem;
    struct interface links[MAX_PORTS];

    load(&config, text);
    for (unsigned i = config.section_count; i-- > 0;) {
        devices[config.ports[i].port].index = i;
        links[config.ports[i].port] = (struct interface){.mac = mac_of(US), .mtu = DEFAULT_MTU};
    }
    memset(&shared->interfaces, 0, sizeof(shared->interfaces));
    memset(&shared->groups, 0, sizeof(shared->groups));
    interface_table_init(&shared->interfaces);

    int result = interfaces_build(shared, &config, devices, links, &problem);

    config_release(&config);
    return result < 0 ? problem.text : "";
}

void configure(const char *text)
{
    assert_string_equal(try_configure(text), "");
}

struct ip_address address(const char *text)
{
    bool is_v6 = strchr(text, ':') != NULL;
    struct in6_addr bytes;

    assert_int_equal(inet_pton(is_v6 ? AF_INET6 : AF_INET, text, &bytes), 1);
    return ip_read(is_v6 ? FAMILY_IPV6 : FAMILY_IPV4, &bytes);
}

void assert_address(struct ip_address found, const char *expected)
{
    struct ip_address wanted = address(expected);
    char text[INET6_ADDRSTRLEN];

    if (!ip_equal(&found, &wanted))
        fail_msg("%s, not %s", inet_ntop(AF_INET6, &found, text, sizeof(text)), expected);
}

struct sock *open_dual_sock(unsigned index, uint16_t port)
{
    struct sock *sock = open_sock(index, port);

    switch_unbind(&shared->l4_switch, &sock->binding);
    sock->binding.is_ipv6 = true;
    assert_int_equal(switch_bind(&shared->l4_switch, &sock->binding,
                                 &(struct endpoint){ip_any(FAMILY_IPV6), htons(port)}, 0),
                     0);
    return sock;
}

void assert_receives(struct sock *sock, size_t length)
{
    struct rte_mbuf *datagram = queue_pop(&sock->rx);

    assert_pattern(datagram, length);
    rte_pktmbuf_free(datagram);
}
