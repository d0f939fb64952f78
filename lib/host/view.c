/* SPDX-License-Identifier: BSD-3-Clause */
/* Publishing the owner's view, and keeping each process's copy of it. */
#include "lib/host/state.h"
#include "poller/base/mutex.h"

#include <stdlib.h>

struct host host;

static struct mutex lock = MUTEX_INITIALIZER;

/* Only so that threads of one process do not race. Between processes, the generations serve. */
static pthread_mutex_t copy_lock = PTHREAD_MUTEX_INITIALIZER;

/* Without the unused ranges, whose pages then stay unmapped. */
static void copy_tables(struct host_table *to, const struct host_table *from, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        memcpy(&to[i], &from[i], offsetof(struct host_table, ranges));
        to[i].count = RTE_MIN(to[i].count, (unsigned)HOST_TABLE_RANGES);
        memcpy(to[i].ranges, from[i].ranges, to[i].count * sizeof(*to->ranges));
    }
}

static void copy_policy(struct policy_view *to, const struct policy_view *from)
{
    memcpy(to, from, offsetof(struct policy_view, tables));
    copy_tables(to->tables, from->tables, RTE_DIM(to->tables));
    copy_tables(to->raw_tables, from->raw_tables, RTE_DIM(to->raw_tables));
}

void view_publish_links(struct host_view *view, const struct link_view *links)
{
    pthread_mutex_lock(&copy_lock);
    view->links[~load_relaxed(&view->links_generation) & 1] = *links;
    atomic_fetch_add(&view->links_generation, 1);
    pthread_mutex_unlock(&copy_lock);
}

void view_publish_policy(struct host_view *view, const struct policy_view *policy)
{
    pthread_mutex_lock(&copy_lock);
    copy_policy(&view->policy[~load_relaxed(&view->policy_generation) & 1], policy);
    atomic_fetch_add(&view->policy_generation, 1);
    pthread_mutex_unlock(&copy_lock);
}

static bool is_outdated(void)
{
    return host.view && (host.links_generation != load_acquire(&host.view->links_generation) ||
                         host.policy_generation != load_acquire(&host.view->policy_generation));
}

void host_lock(void)
{
    mutex_lock(&lock);
    while (is_outdated()) {
        pthread_mutex_lock(&copy_lock);
        host.links_generation = load_acquire(&host.view->links_generation);
        host.policy_generation = load_acquire(&host.view->policy_generation);
        host.links = host.view->links[host.links_generation & 1];
        copy_policy(host.policy, &host.view->policy[host.policy_generation & 1]);
        atomic_thread_fence(memory_order_acquire);
        pthread_mutex_unlock(&copy_lock);
    }
}

void host_unlock(void)
{
    mutex_unlock(&lock);
}

int host_attach(struct shared *shared, int netlink)
{
    struct host fresh = {.shared = shared,
                         .view = shared->host,
                         .queries = netlink_borrow(netlink),
                         .answers = calloc(ANSWER_SLOTS, sizeof(*fresh.answers)),
                         .recorded = calloc(HOST_FLOW_SLOTS, sizeof(*fresh.recorded)),
                         .policy = calloc(1, sizeof(*fresh.policy))};

    fresh.namespace = fresh.view->has_links ? fresh.view->namespace : namespace_of(netlink);
    mutex_lock(&lock);
    host = fresh;
    mutex_unlock(&lock);
    return fresh.answers && fresh.recorded && fresh.policy ? 0 : -ENOMEM;
}

void host_detach(void)
{
    mutex_lock(&lock);
    netlink_close(host.queries);
    free(host.answers);
    free(host.recorded);
    free(host.policy);
    host = (struct host){0};
    mutex_unlock(&lock);
}

void host_after_fork(int netlink)
{
    lock = (struct mutex)MUTEX_INITIALIZER;
    copy_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    netlink_close(host.queries);
    host.queries = netlink_borrow(netlink);
    /* Another thread may have been writing these. */
    host.links_generation = 0;
    free(host.answers);
    host.answers = calloc(ANSWER_SLOTS, sizeof(*host.answers));
}

static bool has_interface(bool is_shared)
{
    for (unsigned i = 0; host.shared && i < host.shared->interfaces.count; i++)
        if (host.shared->interfaces.entries[i].is_shared == is_shared)
            return true;
    return false;
}

bool host_shares(void)
{
    return has_interface(true);
}

bool host_has_own(void)
{
    return has_interface(false);
}

bool host_has_socket(int fd)
{
    return !host.namespace || namespace_of(fd) == host.namespace;
}

unsigned host_addresses(unsigned port, struct ip_prefix addresses[MAX_HOST_ADDRESSES])
{
    host_lock();

    const struct kernel_interface *link = &host.links.entries[port];
    unsigned count = RTE_MIN(link->address_count, (unsigned)MAX_HOST_ADDRESSES);

    memcpy(addresses, link->addresses, count * sizeof(*addresses));
    host_unlock();
    return count;
}

enum destination_kind links_classify(const struct link_view *links,
                                     const struct ip_address *address, int *slot)
{
    for (const struct kernel_interface *link = links->entries; link < links->entries + MAX_PORTS;
         link++) {
        for (unsigned i = 0; i < link->address_count && link->is_shared; i++) {
            bool is_local = ip_equal(&link->addresses[i].address, address);

            if (!is_local && !prefix_is_broadcast(&link->addresses[i], address))
                continue;
            if (slot)
                *slot = link->slot;
            return is_local ? DESTINATION_LOCAL : DESTINATION_BROADCAST;
        }
    }
    return DESTINATION_REMOTE;
}

enum destination_kind host_classify(const struct ip_address *address)
{
    host_lock();

    enum destination_kind kind = links_classify(&host.links, address, NULL);

    host_unlock();
    return kind;
}

bool links_overlap(const struct link_view *links, const struct interface_table *interfaces,
                   unsigned port)
{
    for (unsigned i = 0; links->entries[port].kind && i < interfaces->count; i++)
        if (interfaces->entries[i].port == port && links->overlaps[i].shared)
            return true;
    return links->entries[port].is_shared;
}
