/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/owner/reuseport.h"

#include "poller/base/log.h"
#include "poller/base/netlink.h"
#include "poller/engine/sock_control.h"

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>

static struct {
    struct netlink *netlink;
    uint32_t changes; /* the switch's `group_changes`, as of the last look */
    uint64_t looked_at;
    unsigned count;
    struct reuse_group {
        struct endpoint local;
        int device;
        bool is_ipv6;
        int strangers; /* the kernel's members, less ours */
    } groups[MAX_SOCKETS];
} state;

static bool is_member(const struct binding *binding)
{
    return binding->reuse_port && binding->has_ksock && binding->local.port &&
           !binding->remote.port;
}

static struct reuse_group group_of(const struct binding *binding)
{
    return (struct reuse_group){binding->local, binding->device, binding->is_ipv6, 0};
}

static struct reuse_group *find(struct reuse_group key)
{
    for (struct reuse_group *group = state.groups; group < state.groups + state.count; group++)
        if (group->local.port == key.local.port && group->device == key.device &&
            group->is_ipv6 == key.is_ipv6 && ip_equal(&group->local.address, &key.local.address))
            return group;
    return NULL;
}

/* Without the engines' locks: whatever changes meanwhile is counted, and brings another look. */
static void count_ours(const struct shared *shared)
{
    state.count = 0;
    for (const struct sock *sock = shared->socks; sock < shared->socks + MAX_SOCKETS; sock++) {
        if (!is_member(&sock->binding))
            continue;

        struct reuse_group key = group_of(&sock->binding);
        struct reuse_group *group = find(key);

        if (!group)
            *(group = &state.groups[state.count++]) = key;
        group->strangers--;
    }
}

static void count_socket(const struct nlmsghdr *message, void *unused)
{
    const struct inet_diag_msg *socket = mnl_nlmsg_get_payload(message);
    struct reuse_group key = {{ip_from_v4(socket->id.idiag_src[0]), socket->id.idiag_sport},
                              (int)socket->id.idiag_if,
                              socket->idiag_family == AF_INET6,
                              0};

    (void)unused;
    if (key.is_ipv6)
        memcpy(&key.local.address, socket->id.idiag_src, sizeof(key.local.address));

    struct reuse_group *group = find(key);

    if (group)
        group->strangers++;
}

static int count_the_kernels(bool is_ipv6)
{
    union netlink_request request;
    struct inet_diag_req_v2 *query =
        netlink_begin(&request, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, sizeof(*query));
    unsigned wanted = 0;

    query->sdiag_family = is_ipv6 ? AF_INET6 : AF_INET;
    query->sdiag_protocol = IPPROTO_UDP;
    query->idiag_states = 1U << TCP_CLOSE; /* not connected */
    /* Servers mostly have one port, and then the kernel leaves the others out. */
    for (const struct reuse_group *group = state.groups; group < state.groups + state.count;
         group++)
        if (group->is_ipv6 == is_ipv6)
            query->id.idiag_sport =
                wanted++ == 0 || query->id.idiag_sport == group->local.port ? group->local.port : 0;
    if (wanted > 0 && !state.netlink)
        state.netlink = netlink_open(NETLINK_SOCK_DIAG, NULL);
    return wanted > 0 ? netlink_query(state.netlink, &request, count_socket, NULL) : 0;
}

static void mark_members(struct shared *shared)
{
    for (struct sock *sock = shared->socks; sock < shared->socks + MAX_SOCKETS; sock++) {
        struct binding *binding = &sock->binding;
        const struct reuse_group *group = is_member(binding) ? find(group_of(binding)) : NULL;
        bool has_strangers = group && group->strangers > 0;

        if (has_strangers == binding->has_strangers || engine_lock(shared->engines[0]) < 0)
            continue;
        binding->has_strangers = has_strangers;
        socks_changed_on_port(shared, binding_place(binding));
        engine_unlock(shared->engines[0]);
        if (has_strangers)
            log_info("port %u receives through the kernel: a member of its SO_REUSEPORT group is "
                     "not on udpdk",
                     ntohs(binding->local.port));
    }
}

int reuseport_follow(struct shared *shared)
{
    uint32_t changes = load_relaxed(&shared->l4_switch.group_changes);
    uint64_t now = clock_now();

    if (changes != state.changes ||
        (state.count > 0 && !within_ms(now, state.looked_at, TIMER_PERIOD_MS - 1))) {
        state.changes = changes;
        state.looked_at = now;
        count_ours(shared);

        int result = count_the_kernels(false) ?: count_the_kernels(true);

        if (result < 0)
            log_warning("cannot list the kernel's UDP sockets (%s), so a member of an SO_REUSEPORT "
                        "group that is not on udpdk gets nothing; load the module udp_diag",
                        strerror(-result));
        mark_members(shared);
    }
    return state.count > 0 ? TIMER_PERIOD_MS : -1;
}

void reuseport_leave_all_to_kernel(struct shared *shared)
{
    if (engine_lock(shared->engines[0]) < 0)
        return;
    for (struct sock *sock = shared->socks; sock < shared->socks + MAX_SOCKETS; sock++) {
        if (sock->binding.has_ksock && sock->binding.local.port) {
            sock->binding.has_strangers = true;
            socks_changed_on_port(shared, binding_place(&sock->binding));
        }
    }
    engine_unlock(shared->engines[0]);
}

void reuseport_stop(void)
{
    netlink_close(state.netlink);
    state.netlink = NULL;
    state.count = state.changes = 0;
}
