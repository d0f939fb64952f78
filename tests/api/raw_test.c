/* SPDX-License-Identifier: BSD-3-Clause */
/* What raw sockets have beyond Linux's, with udpdk-ran's mirror as the gateway; and [app]. */
#include "tests/api/sockets.h"

#include <netinet/ip.h>
#include <udpdk/zero_copy.h>

static int prefix_socket(int length, bool is_shared)
{
    int fd = udpdk_socket(AF_INET, SOCK_RAW, IPPROTO_RAW);

    assert_int_equal(udpdk_setsockopt(fd, SOL_UDPDK, UDPDK_PREFIX_LENGTH, &length, sizeof(int)), 0);
    assert_int_equal(udpdk_setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &(int){is_shared}, sizeof(int)),
                     0);
    assert_int_equal(set_timeout(fd, SO_RCVTIMEO, 20, 0), 0);
    return fd;
}

static const char *record_setting(const char *key, const char *value, void *seen)
{
    sprintf(strchr(seen, '\0'), "%s=%s;", key, value);
    return strcmp(key, "last") == 0 ? "leave it out" : NULL;
}

TEST(the_applications_settings_are_its_own)
{
    char seen[100] = "";

    assert_fails(udpdk_read_settings(NULL, record_setting, seen), EINVAL);
    assert_string_equal(seen, "colour=Dark Red;last=;");
    assert_fails(udpdk_read_settings("/no/such/file", record_setting, seen), ENOENT);
    assert_int_equal(udpdk_read_settings("loopback:", record_setting, seen), 0);
    assert_int_equal(udpdk_init_file(NULL), 0);
}

TEST(a_prefix_has_one_owner_or_a_group)
{
    int first = prefix_socket(16, false);
    int second = prefix_socket(16, true);
    int third = prefix_socket(16, true);
    int host = prefix_socket(32, false);
    int icmp = udpdk_socket(AF_INET, SOCK_RAW, IPPROTO_ICMP);

    assert_fails(udpdk_setsockopt(icmp, SOL_UDPDK, UDPDK_PREFIX_LENGTH, &(int){8}, sizeof(int)),
                 ENOPROTOOPT);
    assert_fails(udpdk_setsockopt(host, SOL_UDPDK, UDPDK_PREFIX_LENGTH, &(int){33}, sizeof(int)),
                 EINVAL);
    assert_fails(udpdk_bind(host, AT(OURS, 0)), EADDRINUSE);
    assert_int_equal(udpdk_bind(first, AT("10.60.1.2", 0)), 0);
    assert_fails(udpdk_bind(first, AT("10.61.0.0", 0)), EINVAL);
    assert_fails(udpdk_connect(first, AT(PEER, 0)), EOPNOTSUPP);
    assert_fails(udpdk_bind(second, AT("10.60.0.0", 0)), EADDRINUSE);
    udpdk_close(first);
    assert_int_equal(udpdk_bind(second, AT("10.60.0.0", 0)), 0);
    assert_int_equal(udpdk_bind(third, AT("10.60.0.0", 0)), 0);
    udpdk_close(second);
    udpdk_close(third);
    udpdk_close(host);
    udpdk_close(icmp);
}

TEST(the_last_of_sixteen_prefixes_works_and_a_further_one_is_refused)
{
    enum { COUNT = 17, SIZE = 28 };
    const struct iphdr header = {.ihl = 5,
                                 .version = 4,
                                 .ttl = 9,
                                 .protocol = IPPROTO_UDP,
                                 .saddr = inet_addr("10.60.0.15"),
                                 .daddr = inet_addr("198.18.0.1")};
    struct udpdk_buffer buffers[3];
    struct iphdr reply;
    int fds[COUNT];

    for (uint32_t i = 0; i < COUNT; i++) {
        struct sockaddr_in start = {AF_INET, 0, {htonl(0x0a3c0000 + i)}, {0}};

        fds[i] = prefix_socket(32, false);
        assert_int_equal(udpdk_bind(fds[i], (struct sockaddr *)&start, sizeof(start)) < 0 ? errno
                                                                                          : 0,
                         i < 16 ? 0 : ENOBUFS);
    }
    assert_int_equal(udpdk_buffers_get(buffers, 3, SIZE), 3);
    for (unsigned i = 0; i < 3; i++) {
        memcpy(memset(buffers[i].data, 0, SIZE), &header, sizeof(header));
        buffers[i].address.v4 = (struct sockaddr_in){AF_INET, 0, {header.daddr}, {0}};
    }
    buffers[2].length = 1501;
    assert_int_equal(udpdk_buffers_send(fds[0], buffers, 3, 0), 2);
    assert_fails(udpdk_buffers_send(fds[0], buffers + 2, 1, 0), EMSGSIZE);
    assert_int_equal(udpdk_buffers_return(buffers + 2, 1), 0);
    for (unsigned i = 0; i < 2; i++) {
        assert_int_equal(udpdk_recv(fds[15], &reply, sizeof(reply), MSG_TRUNC), SIZE);
        assert_true(reply.saddr == header.daddr && ntohs(reply.tot_len) == SIZE);
    }
    udpdk_cleanup();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_applications_settings_are_its_own),
        cmocka_unit_test(a_prefix_has_one_owner_or_a_group),
        cmocka_unit_test(the_last_of_sixteen_prefixes_works_and_a_further_one_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
