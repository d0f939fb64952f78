/* SPDX-License-Identifier: BSD-3-Clause */
/* The netlink helper, with the kernel as its peer. It only asks about the loopback interface. */
#include "poller/base/netlink.h"
#include "tests/check.h"

#include <errno.h>
#include <linux/rtnetlink.h>

enum { LOOPBACK = 1 };

static void count_loopback(const struct nlmsghdr *link, void *count)
{
    if (((const struct ifinfomsg *)mnl_nlmsg_get_payload(link))->ifi_index != LOOPBACK)
        return;
    assert_string_equal(
        attribute_text(attributes_of(link, sizeof(struct ifinfomsg)).at[IFLA_IFNAME]), "lo");
    ++*(int *)count;
}

/* Returns how often the reply has the loopback interface, or a negative errno. */
static int get_link(struct netlink *netlink, uint16_t flags, int index)
{
    union netlink_request request;
    struct ifinfomsg *header = netlink_begin(&request, RTM_GETLINK, flags, sizeof(*header));
    int count = 0;

    header->ifi_index = index;

    int result = netlink_query(netlink, &request, count_loopback, &count);

    return result < 0 ? result : count;
}

TEST(no_kind_of_reply_leaves_anything_for_the_next_request)
{
    const uint16_t kinds[] = {0, NLM_F_ACK, NLM_F_DUMP};
    struct netlink *netlink = netlink_open(NETLINK_ROUTE, NULL);

    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        assert_int_equal(get_link(netlink, kinds[i], kinds[i] == NLM_F_DUMP ? 0 : LOOPBACK), 1);
        assert_int_equal(get_link(netlink, 0, INT32_MAX), -ENODEV);
    }
    netlink_close(netlink);
    assert_int_equal(get_link(NULL, 0, LOOPBACK), -EBADF);
}

UNIT_SUITE(netlink)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_kind_of_reply_leaves_anything_for_the_next_request),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
