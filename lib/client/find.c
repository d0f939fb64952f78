/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/client/find.h"

#include "lib/base/spawn.h"
#include "lib/client/pass.h"
#include "lib/config/keys.h"
#include "poller/base/clock.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    VERDICT_TIMEOUT_MS = 10000,
    QUICK_VERDICT_MS = 100,
    START_TIMEOUT_MS = 60000, /* a NIC's firmware may take its time */
    VACANCY_TIMEOUT_MS = 5000,
    RETRY_US = 5000,
};

struct search {
    const struct config *config;
    enum find_flags flags;
    struct hello hello;
    struct verdict verdict;
    struct problem *problem;
    uint64_t deadline_ms;
    unsigned starts;
};

static uint64_t now_ms(void)
{
    return clock_monotonic_ns() / NS_PER_MS;
}

static struct hello make_hello(const struct config *config, enum purpose purpose)
{
    struct hello hello;

    memset(&hello, 0, sizeof(hello));
    hello.version = RENDEZVOUS_VERSION;
    hello.purpose = purpose;
    hello.run = rendezvous_run_id();
    hello.ports = ports_digest(config);
    hello.outlasts = log_is_preloaded();
    hello.bypasses_host_policy = bypasses_host_policy(config);
    for (unsigned i = 0; config_only_shares(config) && i < config->section_count; i++)
        snprintf(hello.shared_devices[i], sizeof(hello.shared_devices[i]), "%.19s",
                 config->ports[i].device);
    return hello;
}

/* Returns 0, or -EAGAIN if the owner has just gone. */
static int ask(struct search *search, int connection, const char *key)
{
    const char *subject =
        strcmp(key, "name") == 0 ? "a running instance has this name" : "a daemon runs for it";
    struct verdict *verdict = &search->verdict;

    int pass = search->hello.purpose == PURPOSE_JOIN ? pass_get(search->hello.run) : -1;

    if (unix_send(connection, &search->hello, sizeof(search->hello), pass) < 0)
        return -EAGAIN;
    if (!wait_for_fd(connection, POLLIN,
                     search->flags & FIND_AT_ONCE ? QUICK_VERDICT_MS : VERDICT_TIMEOUT_MS))
        return PROBLEM(search->problem, ETIMEDOUT, key,
                       "%s, and it does not answer; see whether it is stopped", subject);

    int none;
    ssize_t length = unix_receive(connection, verdict, sizeof(*verdict), &none);

    close_fd(&none);
    if (length <= 0)
        return -EAGAIN;
    if (length != sizeof(*verdict) || !build_is_ours(verdict->build))
        return PROBLEM(search->problem, EEXIST, key,
                       "%s, and it has another version of udpdk; stop it", subject);
    verdict->reason[sizeof(verdict->reason) - 1] = verdict->name[NAME_SIZE - 1] = '\0';
    return verdict->refusal ? PROBLEM(search->problem, verdict->refusal, key, "%s, and %s", subject,
                                      verdict->reason)
                            : 0;
}

/* An owner has its clients in its power, and anybody can listen in /tmp or at an abstract name. */
static int check_listener(int connection, const char *key, struct problem *problem)
{
    struct ucred owner = {.uid = (uid_t)-1};

    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &owner, &(socklen_t){sizeof(owner)});
    if (owner.uid == 0 || owner.uid == geteuid() || owner.uid == getuid())
        return 0;
    return PROBLEM(problem, EACCES, key,
                   "user %u runs the instance for it; to share one among users, let root run "
                   "udpdk-daemon with a [dpdk] group",
                   owner.uid);
}

static int try_address(struct search *search, const struct unix_address *address, bool is_guarded)
{
    const char *key = address->name.sun_path[0] ? "name" : "device";
    int connection = unix_connect(address, SOCK_SEQPACKET);

    if (connection == -EMFILE || connection == -ENFILE)
        return PROBLEM(search->problem, EMFILE, NULL,
                       "too few descriptors are free; raise ulimit -n");
    if (connection < 0)
        return connection == -EAGAIN ? -EAGAIN : -ENOENT;

    int result = is_guarded ? 0 : check_listener(connection, key, search->problem);

    if (result == 0)
        result = ask(search, connection, key);
    if (result < 0)
        close_fd(&connection);
    return result < 0 ? result : connection;
}

static int try_name(struct search *search)
{
    char folder[FOLDER_SIZE];
    int result = -ENOENT;

    for (enum runtime_base base = 0; base < RUNTIME_BASES && result == -ENOENT; base++) {
        if (!search->config->name[0] || !runtime_folder_in(base, search->config->name, folder))
            continue;

        struct unix_address address = rendezvous_in_folder(folder);

        result = try_address(search, &address, base != RUNTIME_IN_TMP);
    }
    return result;
}

/* -EAGAIN if a daemon has the address, though it may be starting or ending. */
static int try_lock(struct search *search, const struct unix_address *address)
{
    int connection = unix_connect(address, RENDEZVOUS_LOCK);

    if (connection < 0)
        return connection == -EAGAIN ? -EAGAIN : -ENOENT;

    int result = check_listener(connection, "device", search->problem);

    close_fd(&connection);
    return result ?: -EAGAIN;
}

static int try_ports(struct search *search)
{
    struct unix_address addresses[MAX_PORTS];
    unsigned count = rendezvous_addresses(search->config, addresses);
    int result = -ENOENT;

    for (unsigned i = 0; i < count && result == -ENOENT; i++) {
        result = try_address(search, &addresses[i], false);
        if (result == -ENOENT)
            result = try_lock(search, &addresses[i]);
    }
    return result;
}

static int read_report(int connection, struct problem *problem)
{
    struct daemon_report report;

    if (!wait_for_fd(connection, POLLIN, START_TIMEOUT_MS) ||
        recv(connection, &report, sizeof(report), 0) != sizeof(report))
        return PROBLEM(problem, EIO, NULL,
                       "udpdk-daemon has not started; run it by hand, with UDPDK_LOG=debug");
    if (report.result == 0 || !report.text[0])
        return 0;

    const struct config_key *key = config_key_named(report.key);

    problem->port = report.port;
    /* The caller takes these for answers of a daemon that runs. */
    if (report.result == -ENOENT || report.result == -EAGAIN || report.result == -EACCES)
        report.result = report.result == -EACCES ? -EPERM : -EIO;
    return PROBLEM(problem, -report.result, key ? key->name : NULL, "%s", report.text);
}

/* Returns -EAGAIN once it runs, or another has been quicker. */
static int start_daemon(struct search *search)
{
    const struct config *config = search->config;
    struct run_id run = search->hello.run;
    char name[sizeof("--" DAEMON_ON_DEMAND "=") + NAME_SIZE] = "--" DAEMON_ON_DEMAND "=";
    char variable[sizeof(RUN_ID_VARIABLE "=") + 2 * sizeof(run)];

    runtime_default_name(name + strlen(name));
    snprintf(variable, sizeof(variable), RUN_ID_VARIABLE "=%016" PRIx64 "%016" PRIx64, run.words[0],
             run.words[1]);

    int connection = spawn_daemon((char *[]){"udpdk-daemon", name, "-c", config->path, NULL},
                                  variable, !log_goes_to_stderr());

    if (connection < 0)
        return PROBLEM(search->problem, connection == -EMFILE ? EMFILE : ENOEXEC, NULL,
                       "cannot run udpdk-daemon (%s); %s", strerror(-connection),
                       connection == -EMFILE ? "raise ulimit -n"
                                             : "see that it is installed with the library");

    int result = read_report(connection, search->problem);

    close_fd(&connection);
    if (++search->starts == 1)
        search->deadline_ms = now_ms() + VERDICT_TIMEOUT_MS;
    return result < 0 ? result : -EAGAIN;
}

static int look_once(struct search *search)
{
    int result = try_name(search);

    if (result == -ENOENT && (search->flags & (FIND_DAEMON | FIND_START)))
        result = try_ports(search);
    return result == -ENOENT && (search->flags & FIND_START) ? start_daemon(search) : result;
}

int find_owner(const struct config *config, enum purpose purpose, enum find_flags flags,
               char name[NAME_SIZE], struct problem *problem)
{
    struct search search = {config, flags, make_hello(config, purpose), .problem = problem,
                            .deadline_ms = now_ms() + VERDICT_TIMEOUT_MS};
    int result;

    search.hello.shares_sockets = (flags & FIND_SHARES_SOCKETS) != 0;
    while ((result = look_once(&search)) == -EAGAIN && !(flags & FIND_AT_ONCE)) {
        if (now_ms() > search.deadline_ms)
            return PROBLEM(problem, ETIMEDOUT, "device",
                           "a daemon has it, but runs no instance; see the daemon's log");
        sleep_us(RETRY_US);
    }
    if (result == -ENOENT || result == -EAGAIN)
        return PROBLEM(problem, ENOENT, NULL, "no instance runs for it");
    if (result >= 0 && search.verdict.reason[0] && purpose == PURPOSE_JOIN)
        log_notice("%s: %s", search.verdict.name, search.verdict.reason);
    if (result >= 0 && name)
        memcpy(name, search.verdict.name, NAME_SIZE);
    return result;
}

void find_await_vacancy(const struct config *config)
{
    struct search search = {config, 0, make_hello(config, PURPOSE_ASK),
                            .problem = &(struct problem){0}};
    uint64_t deadline = now_ms() + VACANCY_TIMEOUT_MS;
    int result;

    while ((result = try_ports(&search)) == -EAGAIN && now_ms() < deadline)
        sleep_us(RETRY_US);
    close_fd(&result);
}
