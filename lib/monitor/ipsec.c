/* SPDX-License-Identifier: BSD-3-Clause */
/* IPsec's policies. */
#include "lib/monitor/checks.h"
#include "lib/monitor/query.h"

#include <netinet/in.h>

#include <errno.h>
#include <linux/xfrm.h>
#include <string.h>

/* A mask that is no prefix counts as the longest prefix within it. */
static struct range port_range(uint16_t port, uint16_t mask)
{
    return range_of_prefix(bits_of_port(ntohs(port)),
                           (unsigned)__builtin_clz(~((uint32_t)ntohs(mask) << 16)));
}

/* Those that let datagrams pass are left out, whatever their priority. */
static void apply_policy(const struct nlmsghdr *message, void *context)
{
    struct scope *scope = context;
    struct xfrm_userpolicy_info policy;
    struct attributes attributes = attributes_of(message, sizeof(policy));
    const struct xfrm_selector *selector = &policy.sel;
    size_t size = scope_address_bits(scope) / 8;

    memcpy(&policy, mnl_nlmsg_get_payload(message), sizeof(policy));

    bool out = policy.dir == XFRM_POLICY_OUT;
    struct box box;

    /* One with a mark or an interface's id is for packets that something else has touched. */
    if ((!out && policy.dir != XFRM_POLICY_IN) || selector->family != scope->family ||
        (selector->proto != 0 && selector->proto != IPPROTO_UDP && !scope->is_raw) ||
        (policy.action == XFRM_POLICY_ALLOW && !attributes.at[XFRMA_TMPL]) ||
        attribute_u32(attributes.at[XFRMA_MARK]) || attribute_u32(attributes.at[XFRMA_IF_ID]))
        return;
    box.on[out ? AXIS_LOCAL : AXIS_PEER] =
        range_of_prefix(bits_from(&selector->saddr, size), selector->prefixlen_s);
    box.on[out ? AXIS_PEER : AXIS_LOCAL] =
        range_of_prefix(bits_from(&selector->daddr, size), selector->prefixlen_d);
    box.on[out ? AXIS_PORT : AXIS_PEER_PORT] = port_range(selector->sport, selector->sport_mask);
    box.on[out ? AXIS_PEER_PORT : AXIS_PORT] = port_range(selector->dport, selector->dport_mask);
    scope_touch(scope, box, out, "an IPsec policy applies to it");
}

static void apply_default(const struct nlmsghdr *message, void *scope)
{
    const struct xfrm_userpolicy_default *defaults = mnl_nlmsg_get_payload(message);

    if (defaults->in == XFRM_USERPOLICY_BLOCK || defaults->out == XFRM_USERPOLICY_BLOCK)
        scope_touch_all(scope, "IPsec's default policy is to block");
}

int ipsec_apply(struct scope *scope)
{
    union netlink_request request;

    netlink_begin(&request, XFRM_MSG_GETPOLICY, NLM_F_DUMP, sizeof(struct xfrm_userpolicy_id));

    int result = query_run(NETLINK_XFRM, &request, apply_policy, scope);

    if (result < 0)
        return result == -EPROTONOSUPPORT ? 0 : result; /* this kernel has no IPsec */
    netlink_begin(&request, XFRM_MSG_GETDEFAULT, 0, sizeof(struct xfrm_userpolicy_default));
    result = query_run(NETLINK_XFRM, &request, apply_default, scope);
    return result == -EINVAL ? 0 : result; /* before Linux 5.15 */
}
