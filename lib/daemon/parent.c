/* SPDX-License-Identifier: BSD-3-Clause */
/* The daemon's privileged process: it starts the instance in a child, and again when it must. */
#include "lib/client/find.h"
#include "lib/config/keys.h"
#include "lib/daemon/child.h"
#include "lib/daemon/daemon.h"
#include "lib/daemon/http.h"
#include "lib/daemon/observers.h"
#include "poller/base/clock.h"

#include <pwd.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define ACCOUNT "udpdk"

enum {
    /* Without that account: an id that Debian and systemd both leave unused. Unlike nobody's, no
     * other service has it. */
    SPARE_ID = 65520,
    STOP_TIMEOUT_MS = 65000, /* a little more than engines_flush() may take */
    ORPHANS_TIMEOUT_MS = 2000,
    FIRST_PAUSE_MS = 100,
    LONGEST_PAUSE_MS = 3200,
    STABLE_MS = 1000, /* an instance that has run so long is started again at once */
};

static struct {
    struct config config;
    struct service service;
    int locks[MAX_PORTS];
    unsigned lock_count;
    int signals;

    pid_t child; /* zero while there is none */
    int channel;
    int status;
    bool is_running;
    bool has_been_ready;
    bool must_end;
    bool must_restart;
    bool must_reload;
    uint64_t kill_at_ms; /* or zero */
    char last_fault[RTE_SIZEOF_FIELD(struct problem, text)];
} self = {.channel = -1};

static uint64_t now_ms(void)
{
    return clock_monotonic_ns() / NS_PER_MS;
}

struct daemon_report report_from_problem(int result, const struct problem *problem)
{
    struct daemon_report report = {.result = result, .port = problem->port};

    if (result < 0) {
        snprintf(report.key, sizeof(report.key), "%s", problem->key ? problem->key : "");
        snprintf(report.text, sizeof(report.text), "%s", problem->text);
    }
    return report;
}

struct problem problem_from_report(const struct daemon_report *report)
{
    struct problem problem = {.port = report->port % MAX_INTERFACES};
    char name[sizeof(report->key)];

    snprintf(name, sizeof(name), "%.*s", (int)sizeof(name) - 1, report->key);

    const struct config_key *key = config_key_named(name);

    problem_describe(&problem, key ? key->name : NULL, "%.*s", (int)sizeof(report->text) - 1,
                     report->text);
    return problem;
}

/* The first start's fault is the starter's to log. A later one's is logged when it changes. */
static void report_fault(int result, const struct problem *problem)
{
    struct daemon_report report = report_from_problem(result, problem);

    if (self.service.is_on_demand && !self.has_been_ready)
        starter_report(&report);
    else if (strcmp(problem->text, self.last_fault) != 0)
        config_report(&self.config, problem);
    memcpy(self.last_fault, problem->text, sizeof(self.last_fault));
}

static void stop_child(void)
{
    if (!self.child || self.kill_at_ms)
        return;
    self.kill_at_ms = now_ms() + STOP_TIMEOUT_MS;
    shutdown(self.channel, SHUT_WR);
    kill(self.child, SIGCONT);
}

static void finish_reload(int result, const struct problem *problem)
{
    if (result < 0) {
        config_report(&self.config, problem);
        log_error("the slices and rules stay as they were");
    } else {
        log_at(UDPDK_LOG_NOTICE, NULL, "reloaded: %d rule%s", result, result == 1 ? "" : "s");
    }
    systemd_notify("READY=1");
}

/* Here, since the child may no longer be able to open the files. */
static void reload(void)
{
    static struct config fresh;
    static struct policy_files files;
    struct problem problem = {0};

    self.must_reload = false;
    systemd_notify("RELOADING=1");
    if (config_load(&fresh, self.config.path) == 0) {
        if (!config_take_policy(&self.config, &fresh))
            log_warning("only [policy] is read again; restart the daemon for the other changes");

        int result = policy_files_open(&files, &self.config, &problem);

        if (result < 0)
            finish_reload(result, &problem);
        else
            unix_send_fds(self.channel, &files.paths, sizeof(files.paths), files.fds,
                          files.paths.count);
        policy_files_close(&files);
    } else {
        log_error("the slices and rules stay as they were");
        systemd_notify("READY=1");
    }
    config_release(&fresh);
}

static void hear_child(void)
{
    struct child_message message;

    if (recv(self.channel, &message, sizeof(message), 0) != sizeof(message)) {
        close_fd(&self.channel);
        return;
    }

    struct problem problem = problem_from_report(&message.report);
    int result = message.report.result;

    if (message.news == CHILD_RELOADED) {
        finish_reload(result, &problem);
    } else if (message.news == CHILD_REATTACH) {
        if (self.kill_at_ms || (message.index && !xdp_is_vacant(message.index)))
            return;
        self.must_restart = true;
        stop_child();
    } else if (result < 0) {
        report_fault(result, &problem);
    } else {
        self.is_running = self.has_been_ready = true;
        self.last_fault[0] = '\0';
        http_set_instance(self.child, message.folder);
        systemd_notify("READY=1");
        starter_report(&message.report);
    }
}

static void take_signal(void)
{
    struct signalfd_siginfo signal;

    if (read(self.signals, &signal, sizeof(signal)) != sizeof(signal) ||
        signal.ssi_signo == SIGCHLD)
        return;
    if (signal.ssi_signo == SIGHUP) {
        self.must_reload = true;
        return;
    }
    if (self.must_end && self.child)
        self.kill_at_ms = now_ms();
    self.must_end = true;
    systemd_notify("STOPPING=1");
    stop_child();
}

/* Returns whether any process of the instance's is left. */
static bool reap(void)
{
    pid_t pid;
    int status;

    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
        /* Its clients' requests would wait. A debugger's stop does not show here. */
        if (WIFSTOPPED(status))
            kill(pid, SIGCONT);
        if (pid != self.child || WIFSTOPPED(status))
            continue;
        self.child = 0;
        self.status = status;
    }
    return pid == 0;
}

/* Waits for one round of events, until `deadline_ms` unless that is zero. */
static void handle_events(uint64_t deadline_ms)
{
    struct pollfd fds[3 + STARTER_FDS] = {
        {self.signals, POLLIN, 0}, {self.channel, POLLIN, 0}, http_fd()};
    uint64_t now = now_ms();

    starter_fds(fds + 3);
    poll(fds, RTE_DIM(fds), !deadline_ms ? -1 : deadline_ms > now ? (int)(deadline_ms - now) : 0);
    starter_relay_log();
    if (fds[1].revents)
        hear_child();
    if (fds[2].revents)
        http_handle_event();
    if (fds[0].revents)
        take_signal();
}

static int fork_child(void)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    self.child = fork();
    if (self.child == 0) {
        for (unsigned i = 0; i < self.lock_count; i++)
            close(self.locks[i]);
        close(self.signals);
        close(ends[0]);
        starter_disown();
        http_disown();
        unsetenv("NOTIFY_SOCKET");
        child_run(&self.config, &self.service, ends[1]);
    }

    int result = self.child < 0 ? -errno : 0;

    close(ends[1]);
    self.channel = ends[0];
    self.child = RTE_MAX(self.child, 0);
    return result;
}

/* Returns when the child has ended, and its poller and monitor too. */
static void run_instance(void)
{
    self.is_running = self.must_restart = false;
    self.kill_at_ms = 0;
    self.status = W_EXITCODE(EXIT_FAILURE, 0);

    int result = fork_child();

    if (result < 0) {
        struct problem problem = {0};

        report_fault(PROBLEM(&problem, -result, NULL,
                             "cannot start a process (%s); check ulimit -a", strerror(-result)),
                     &problem);
    }
    while (reap() && self.child) {
        if (self.kill_at_ms && now_ms() >= self.kill_at_ms) {
            kill(self.child, SIGKILL);
            self.kill_at_ms = now_ms() + STOP_TIMEOUT_MS;
        }
        if (self.must_reload && self.is_running && !self.kill_at_ms)
            reload();
        handle_events(self.kill_at_ms);
    }
    while (self.channel >= 0 && wait_for_fd(self.channel, POLLIN, 0))
        hear_child();
    close_fd(&self.channel);
    http_suspend(); /* or reap() would take udpdk-http for one of the instance's */
    for (uint64_t deadline = now_ms() + ORPHANS_TIMEOUT_MS; reap() && now_ms() < deadline;)
        handle_events(deadline);
    http_resume();
    runtime_sweep();
}

static void explain_death(void)
{
    struct problem problem = {0};

    if (!WIFSIGNALED(self.status) || self.must_end)
        return;
    problem_describe(
        &problem, NULL, "the instance has died (%s)%s", strsignal(WTERMSIG(self.status)),
        self.has_been_ready ? ", and is started again" : "; set UDPDK_LOG=debug to see DPDK's log");
    report_fault(-EIO, &problem);
}

/* Only an instance ends a daemon whose clients have gone, and none may start again. */
static bool is_awaited(void)
{
    for (unsigned i = 0; i < MAX_PARTIES; i++) {
        struct party_entry entry = self.service.parties->entries[i];

        if (entry.state != PARTY_NONE && entry.party.pid > 0 &&
            (kill(entry.party.pid, 0) == 0 || errno == EPERM))
            return true;
    }
    return false;
}

static int supervise(void)
{
    for (unsigned failures = 0;;) {
        uint64_t started_at = now_ms();

        run_instance();
        explain_death();
        if (self.must_end || (self.status == 0 && !self.must_restart))
            return EXIT_SUCCESS;

        bool is_planned = self.must_restart || self.status == W_EXITCODE(EXIT_RESTART, 0);
        bool was_stable = self.is_running && now_ms() - started_at >= STABLE_MS;

        failures = was_stable ? 0 : failures + 1;
        if (!self.has_been_ready ||
            (self.service.is_on_demand && !self.is_running && !is_awaited()))
            return EXIT_FAILURE;
        if (is_planned)
            log_notice("the instance is started again");

        unsigned pause_ms = failures == 0 ? 0
                            : is_planned  ? FIRST_PAUSE_MS
                                          : FIRST_PAUSE_MS << RTE_MIN(failures - 1, 8U);

        for (uint64_t deadline = now_ms() + RTE_MIN(pause_ms, (unsigned)LONGEST_PAUSE_MS);
             !self.must_end && now_ms() < deadline;)
            handle_events(deadline);
        if (self.must_end)
            return EXIT_SUCCESS;
    }
}

static int take_locks(struct problem *problem)
{
    struct unix_address addresses[MAX_PORTS];
    unsigned count = rendezvous_addresses(&self.config, addresses);

    if (!self.service.is_on_demand)
        find_await_vacancy(&self.config);
    for (; self.lock_count < count; self.lock_count++) {
        int fd = self.locks[self.lock_count] =
            unix_listen(&addresses[self.lock_count], RENDEZVOUS_LOCK);

        if (fd >= 0)
            continue;
        if (self.service.is_on_demand && fd == -EADDRINUSE)
            return fd;
        return PROBLEM(
            problem, -fd, "device",
            "another daemon has it; stop that one, or the programs that it was started for");
    }
    return 0;
}

/* It serves other programs too. Without privileges, it keeps what it cannot change. */
static void shed_starters_limits(void)
{
    enum { DESCRIPTORS = 65536 };
    struct rlimit files;

    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    if (getpriority(PRIO_PROCESS, 0) > 0)
        setpriority(PRIO_PROCESS, 0, 0);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_max < DESCRIPTORS)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS, DESCRIPTORS});
}

static int prepare(struct problem *problem)
{
    const struct passwd *account = geteuid() == 0 ? getpwnam(ACCOUNT) : NULL;
    sigset_t signals;

    self.service.uid = account ? account->pw_uid : SPARE_ID;
    self.service.gid = account ? account->pw_gid : SPARE_ID;
    /* The children write these without privileges. Of the first, this process reads only the pids.
     */
    self.service.parties = mmap(NULL, sizeof(struct parties), PROT_READ | PROT_WRITE,
                                MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    self.service.saved_policy = memfd_create("udpdk-policy", MFD_CLOEXEC);

    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    sigemptyset(&signals);
    for (const int *each = (const int[]){SIGTERM, SIGINT, SIGHUP, SIGCHLD, 0}; *each; each++)
        sigaddset(&signals, *each);
    self.signals = signalfd(-1, &signals, SFD_CLOEXEC);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (self.service.is_on_demand)
        shed_starters_limits();
    if (self.signals < 0 || self.service.saved_policy < 0 || self.service.parties == MAP_FAILED)
        return PROBLEM(problem, ENOMEM, NULL, "out of memory or descriptors; check ulimit -a");
    return config_require_devices(&self.config, problem) ?: take_locks(problem) ?: http_open(&self.config, problem);
}

int udpdk_daemon_run(const char *path, const char *on_demand)
{
    struct problem problem = {0};
    int status = EXIT_FAILURE;

    self.service.is_on_demand = on_demand != NULL;
    self.service.default_name = on_demand;
    if (on_demand && starter_open() < 0) {
        log_error("--" DAEMON_ON_DEMAND " is for the library's own use");
        return EXIT_FAILURE;
    }
    path = config_path(path);
    if (path && config_load(&self.config, path) == 0) {
        int result = prepare(&problem);

        if (result < 0)
            report_fault(result, &problem);
        else
            status = supervise();
    }
    starter_relay_log();
    config_release(&self.config);
    return status;
}
