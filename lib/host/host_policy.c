/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/host/host_policy.h"

#include "lib/base/spawn.h"
#include "lib/base/thread.h"
#include "lib/host/fallback.h"
#include "lib/host/monitor.h"
#include "poller/base/unix_socket.h"
#include "poller/engine/datapath.h"
#include "poller/engine/devices.h"

#include <stdlib.h>
#include <sys/socket.h>

enum {
    FIRST_REPORT_MS = 10000,
    CLIENT_SURVEY_S = 1,
    /* A flow that has had an ICMP error stays with the kernel for up to this long. */
    ERROR_MEMORY_MS = 600000,
    /* A flow's conntrack entry is renewed once an epoch. A flow that is idle for two expires. */
    EPOCH_MS = 10000,
};

static const struct host_range ALL_FLOWS = {
    .last = {{UINT64_MAX, UINT64_MAX}, {UINT64_MAX, UINT64_MAX}, UINT16_MAX, UINT16_MAX, 0}};
static const struct host_range LINK_LOCAL_FLOWS = {
    .first = {.local = {UINT64_C(0xfe80) << 48}},
    .last = {{(UINT64_C(0xfec0) << 48) - 1, UINT64_MAX},
             {UINT64_MAX, UINT64_MAX},
             UINT16_MAX,
             UINT16_MAX,
             0}};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t client_surveyed = PTHREAD_COND_INITIALIZER;
static void (*_Atomic on_change)(void);

static struct host_policy {
    struct shared *shared;
    struct host_view *view;
    struct monitor monitor;
    pthread_t thread;
    bool has_thread;
    bool is_stopping;
    bool is_shared[MAX_PORTS];
    unsigned clients_to_survey;
    uint64_t flows_tail;
    uint64_t epoch_began_at;
    struct monitor_report incoming; /* only the receiving thread uses it */
    struct monitor_report report;
    struct policy_view current;
    uint8_t has_errors[HOST_FLOW_SLOTS];
    uint64_t errors_cleared_at;
} * policy;

/* A table that the monitor has made for another interface does not count. */
static void choose_table(unsigned index)
{
    const struct monitor_request *request = &policy->monitor.command.request;
    struct host_table *table = &policy->current.tables[index];
    bool is_link = index < MAX_PORTS;

    *table = policy->report.tables[index];
    if (is_link && request->indexes[index] != policy->report.request.indexes[index])
        table->count = 0;
    if (policy->current.bypasses[index]) {
        *table = (struct host_table){.count = 1, .ranges = {ALL_FLOWS}};
    } else if (is_link && !policy->is_shared[index]) {
        /* Both sides derive this address from the MAC address, so the overlap is unintended. */
        memmove(table->ranges + 1, table->ranges, sizeof(table->ranges) - sizeof(*table->ranges));
        table->ranges[0] = LINK_LOCAL_FLOWS;
        table->count = RTE_MIN(table->count + 1, (unsigned)HOST_TABLE_RANGES);
    }
}

/* A tunnel has no kernel socket to fall back on, so the policy can only block it. */
static void check_tunnel(struct tunnel *tunnel)
{
    const struct interface *interfaces = policy->shared->interfaces.entries;
    const char *reason = NULL;

    for (const struct remote *remote = tunnel->remotes;
         remote < tunnel->remotes + tunnel->remote_count && !reason; remote++) {
        const struct interface *link = &interfaces[remote->route.interface];

        if (interface_shares_address(link, &remote->route.source))
            reason = policy_block_reason(&policy->current, &policy->current.tables[link->port],
                                         (struct endpoint){remote->route.source, 0},
                                         (struct endpoint){remote->address, tunnel->udp_port});
    }
    tunnel->is_barred = reason != NULL;
    if (reason)
        fallback_log(reason, "%s sends nothing, since its outer packets would have to go",
                     interfaces[tunnel->interface].name);
}

static void publish_marks(_Atomic uint8_t *to, const uint8_t *from)
{
    for (unsigned slot = 0; slot < HOST_FLOW_SLOTS; slot++)
        if (load_relaxed(&to[slot]) != from[slot])
            store_relaxed(&to[slot], from[slot]);
}

static void apply(void)
{
    struct shared *shared = policy->shared;
    bool masquerades = false;

    for (unsigned index = 0; index <= REPORT_LOOPBACK; index++) {
        choose_table(index);
        masquerades |= index < MAX_PORTS && policy->current.tables[index].masquerades;
    }
    memcpy(policy->current.reasons, policy->report.reasons, sizeof(policy->current.reasons));
    memcpy(policy->current.raw_tables, policy->report.raw_tables,
           sizeof(policy->current.raw_tables));
    publish_marks(policy->view->translated, policy->report.translated);
    view_publish_policy(policy->view, &policy->current);
    store_relaxed(&policy->view->masquerades, masquerades);
    if (engine_lock(shared->engines[0]) < 0)
        return;
    for (unsigned port = 0; port < shared->port_count; port++)
        steering_set_host_policy(&shared->ports[port], &policy->current.tables[port],
                                 policy->current.bypasses[port] ? NULL : policy->report.translated);
    for (unsigned i = 0; i < shared->tunnels.count; i++)
        check_tunnel(&shared->tunnels.entries[i]);
    path_outdate(&shared->paths);
    engine_unlock(shared->engines[0]);
}

static void apply_translated(const struct host_flow *flow)
{
    struct shared *shared = policy->shared;
    uint32_t slot = host_flow_slot(flow);

    policy->report.translated[slot] = 1;
    store_relaxed(&policy->view->translated[slot], 1);
    if (engine_lock(shared->engines[0]) < 0)
        return;
    for (unsigned port = 0; port < shared->port_count; port++)
        if (!policy->current.bypasses[port])
            steering_add_translated(&shared->ports[port], slot);
    if (shared->l4_switch.ports[htons(flow->port)] ||
        shared->l4_switch.ports[htons(flow->peer_port)])
        path_outdate(&shared->paths);
    engine_unlock(shared->engines[0]);
}

static void pass_all_to_kernel(const char *reason)
{
    struct host_range all = ALL_FLOWS;

    all.reason = FIRST_TEXT_REASON;
    all.is_outbound = true;
    policy->report.request = policy->monitor.command.request;
    snprintf(policy->report.reasons[FIRST_TEXT_REASON], REASON_SIZE, "%s", reason);
    for (unsigned index = 0; index <= REPORT_LOOPBACK; index++)
        policy->report.tables[index] = (struct host_table){.count = 1, .ranges = {all}};
    memcpy(policy->report.raw_tables, policy->report.tables, sizeof(policy->report.raw_tables));
    apply();
}

/* Waits for a message, and applies it. Returns its type, or -EPIPE if the monitor has ended. */
static int receive_message(void)
{
    struct monitor_message message;
    int result = monitor_receive(&policy->monitor, &message, &policy->incoming);

    pthread_mutex_lock(&lock);
    if (result < 0) {
        if (!policy->is_stopping)
            pass_all_to_kernel("udpdk-monitor has ended, so udpdk cannot follow the host's policy");
    } else if (message.type == MONITOR_BUSY) {
        pass_all_to_kernel("the host's policy has changed, and udpdk is still reading it");
    } else if (message.type == MONITOR_FOLLOWING) {
        policy->clients_to_survey--;
        pthread_cond_signal(&client_surveyed);
    } else if (message.type == MONITOR_TRANSLATED) {
        apply_translated(&message.flow);
    } else {
        policy->report = policy->incoming;
        apply();
    }
    pthread_mutex_unlock(&lock);
    return result < 0 ? result : (int)message.type;
}

static void *monitor_thread(void *unused)
{
    pthread_setname_np(pthread_self(), "udpdk-host");
    for (int type = MONITOR_REPORT; type >= 0;) {
        type = receive_message();

        void (*callback)(void) = atomic_load(&on_change);

        if (callback && type != MONITOR_TRANSLATED && type != MONITOR_FOLLOWING)
            callback();
    }
    return unused;
}

/* Only interfaces on which udpdk and the kernel have an address in common. */
static void update_request(const struct links *links)
{
    struct monitor_request request = {.has_loopback = !policy->current.bypasses[REPORT_LOOPBACK]};

    for (unsigned port = 0; port < MAX_PORTS; port++) {
        if (policy->current.bypasses[port] || !links_overlap(&links->view, links->interfaces, port))
            continue;
        request.indexes[port] = links->devices[port]->kernel.index;
        request.own_ports |= (unsigned)!policy->is_shared[port] << port;
    }
    monitor_set_request(&policy->monitor, &request);
}

static int start_monitor(void)
{
    bool has_request = policy->monitor.is_request_new;

    policy->monitor.fd = spawn_monitor();
    if (policy->monitor.fd < 0)
        return policy->monitor.fd;
    monitor_flush(&policy->monitor);
    while (has_request && wait_for_fd(policy->monitor.fd, POLLIN, FIRST_REPORT_MS) &&
           receive_message() == MONITOR_BUSY)
        continue;

    int result = thread_start(&policy->thread, monitor_thread, NULL);

    policy->has_thread = result == 0;
    return result;
}

/* Returns whether the monitor is needed: for the policy, or for the kernel's neighbours. */
static bool read_settings(const struct links *links, bool is_daemon)
{
    const char *setting = secure_getenv("UDPDK_HOST_POLICY");
    bool bypasses_all = setting && strcasecmp(setting, "bypass") == 0;
    bool obeys_on_a_link = false;
    bool bypasses_a_link = false;
    bool shares = false;
    bool is_trial = false;

    if (setting && setting[0] && !bypasses_all && strcasecmp(setting, "obey") != 0)
        log_warning("UDPDK_HOST_POLICY is neither obey nor bypass, and is ignored");
    for (unsigned port = 0; port < MAX_PORTS; port++) {
        const struct device *device = links->devices[port];

        policy->is_shared[port] = device && device->settings->is_shared;
        policy->current.bypasses[port] = bypasses_all || !device ||
                                         device->settings->host_policy == HOST_POLICY_BYPASS ||
                                         device->settings->is_trial;
        is_trial |= device && device->settings->is_trial;
        shares |= policy->is_shared[port];
        obeys_on_a_link |= !policy->current.bypasses[port];
        bypasses_a_link |= device && policy->current.bypasses[port];
    }
    /* Only a socket that has a kernel socket uses the kernel's loopback interface. */
    policy->current.bypasses[REPORT_LOOPBACK] =
        bypasses_all || (bypasses_a_link && !obeys_on_a_link) || (!shares && !is_daemon);
    return obeys_on_a_link || (shares && !is_trial) || !policy->current.bypasses[REPORT_LOOPBACK];
}

void host_policy_start(struct shared *shared, struct host_view *view, const struct links *links,
                       bool is_daemon)
{
    static struct host_policy state;
    char reason[REASON_SIZE];

    /* Static, and not cleared the first time, so that unused pages stay unmapped. */
    if (state.shared)
        memset(&state, 0, sizeof(state));
    policy = &state;
    policy->shared = shared;
    policy->view = view;
    policy->monitor.fd = -1;

    bool needs_monitor = read_settings(links, is_daemon);

    update_request(links);
    apply();

    int result = needs_monitor ? start_monitor() : 0;

    if (result < 0) {
        snprintf(reason, sizeof(reason),
                 "udpdk-monitor cannot be run from the library's libexec folder (%s)",
                 strerror(-result));
        pass_all_to_kernel(reason);
    }
}

void host_policy_stop(void)
{
    if (!policy)
        return;
    pthread_mutex_lock(&lock);
    policy->is_stopping = true;
    pthread_mutex_unlock(&lock);
    shutdown(policy->monitor.fd, SHUT_RDWR);
    if (policy->has_thread)
        pthread_join(policy->thread, NULL);
    close_fd(&policy->monitor.fd);
    policy = NULL;
}

void host_policy_disown(void)
{
    close_fd(&policy->monitor.fd);
}

void host_policy_on_change(void (*callback)(void))
{
    atomic_store(&on_change, callback);
}

void host_policy_follow_links(const struct links *links)
{
    pthread_mutex_lock(&lock);
    update_request(links);
    monitor_flush(&policy->monitor);
    apply();
    pthread_mutex_unlock(&lock);
}

void host_policy_probe_neighbour(int index, const struct ip_address *address)
{
    pthread_mutex_lock(&lock);
    monitor_add_neighbour(&policy->monitor, index, address);
    pthread_mutex_unlock(&lock);
}

void host_policy_follow_client(unsigned number, pid_t pid)
{
    struct timespec end;

    if (!policy)
        return;
    clock_gettime(CLOCK_MONOTONIC, &end);
    end.tv_sec += CLIENT_SURVEY_S;
    pthread_mutex_lock(&lock);

    /* A monitor that is behind has been waited for once, and must not hold up every client. */
    bool waits = policy->clients_to_survey == 0;

    policy->clients_to_survey += monitor_set_client(&policy->monitor, number, pid) && pid;
    while (waits && policy->clients_to_survey > 0)
        waits = pthread_cond_clockwait(&client_surveyed, &lock, CLOCK_MONOTONIC, &end) == 0;
    pthread_mutex_unlock(&lock);
}

/* Lets the XDP programs take the flows that senders have reported, and tells conntrack of them. */
static void read_flows(void)
{
    uint64_t end = load_acquire(&policy->view->flows.head);
    struct flow_record record;

    while (mailbox_take(MAILBOX(policy->view->flows), &policy->flows_tail, end, &record,
                        sizeof(record)))
        if (record.port < MAX_PORTS &&
            steering_add_known(&policy->shared->ports[record.port], &record.flow) &&
            record.is_sent && policy->current.tables[record.port].records)
            monitor_add_flow(&policy->monitor, &record.flow);
}

void host_policy_run_timers(void)
{
    struct shared *shared = policy->shared;
    bool is_tracked = false;

    pthread_mutex_lock(&lock);
    read_flows();
    monitor_flush(&policy->monitor);

    bool epoch_ends = !within_ms(clock_now(), policy->epoch_began_at, EPOCH_MS);

    if (epoch_ends) {
        policy->epoch_began_at = clock_now();
        atomic_fetch_add(&policy->view->epoch, 1);
    }
    for (unsigned port = 0; port < shared->port_count; port++) {
        is_tracked |= policy->current.tables[port].tracks;
        if (epoch_ends)
            steering_end_epoch(&shared->ports[port]);
    }
    if (is_tracked && engine_lock(shared->engines[0]) == 0) {
        bool expires = !within_ms(clock_now(), policy->errors_cleared_at, ERROR_MEMORY_MS);
        bool has_new_errors = false;

        if (expires) {
            memset(policy->has_errors, 0, sizeof(policy->has_errors));
            policy->errors_cleared_at = clock_now();
        }
        for (unsigned port = 0; port < shared->port_count; port++)
            has_new_errors |=
                steering_read_errors(&shared->ports[port], policy->has_errors, expires);
        if (has_new_errors || expires)
            publish_marks(policy->view->has_errors, policy->has_errors);
        if (has_new_errors)
            path_outdate(&shared->paths);
        engine_unlock(shared->engines[0]);
    }
    pthread_mutex_unlock(&lock);
}

bool host_policy_needs_timer(void)
{
    pthread_mutex_lock(&lock);

    bool needs = policy->monitor.is_request_new;

    for (const struct host_table *table = policy->current.tables;
         table < policy->current.tables + MAX_PORTS; table++)
        needs |= table->tracks || table->records || table->masquerades;
    pthread_mutex_unlock(&lock);
    return needs;
}
