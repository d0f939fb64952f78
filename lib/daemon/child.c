/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/daemon/child.h"

#include "lib/init/instance.h"
#include "lib/init/privilege.h"
#include "lib/qos/saved.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define END_SIGNAL SIGTERM
#define RESTART_SIGNAL SIGUSR1

enum { RESTART_TIMEOUT_S = 5 };

static struct instance instance;
static int parent;

static void tell(enum child_news news, unsigned index, int result, const struct problem *problem)
{
    struct child_message message = {news, index, report_from_problem(result, problem), ""};

    memcpy(message.folder, instance.runtime.folder, sizeof(message.folder));
    send(parent, &message, sizeof(message), MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void end(void)
{
    kill(getpid(), END_SIGNAL);
}

static void restart(void)
{
    kill(getpid(), RESTART_SIGNAL);
}

static void reattach(unsigned xdp_index)
{
    tell(CHILD_REATTACH, xdp_index, 0, &(struct problem){0});
}

/* False if the parent has gone, or has shut its side down to ask for the end. */
static bool serve_parent(void)
{
    static struct policy_files files;
    struct problem problem = {0};
    unsigned count = MAX_POLICY_FILES;

    memset(files.fds, -1, sizeof(files.fds));
    if (unix_receive_fds(parent, &files.paths, sizeof(files.paths), files.fds, &count) <= 0)
        return false;

    int result = policy_files_apply(&files, &problem);

    policy_files_close(&files);
    if (result >= 0)
        policy_save(instance.service->saved_policy);
    tell(CHILD_RELOADED, 0, result, &problem);
    return true;
}

/* Returns the exit status. */
static int await_end(void)
{
    struct signalfd_siginfo signal = {0};
    sigset_t awaited;

    sigemptyset(&awaited);
    sigaddset(&awaited, END_SIGNAL);
    sigaddset(&awaited, RESTART_SIGNAL);

    struct pollfd fds[] = {{signalfd(-1, &awaited, SFD_CLOEXEC), POLLIN, 0}, {parent, POLLIN, 0}};

    while (poll(fds, RTE_DIM(fds), -1) < 0 || (!fds[0].revents && serve_parent()))
        continue;
    if (fds[0].revents && read(fds[0].fd, &signal, sizeof(signal)) < 0)
        return EXIT_FAILURE;
    return signal.ssi_signo == RESTART_SIGNAL ? EXIT_RESTART : EXIT_SUCCESS;
}

_Noreturn void child_run(const struct config *config, struct service *service, int channel)
{
    struct problem problem = {0};

    parent = channel;
    service->end = end;
    service->restart = restart;
    service->reattach = reattach;
    instance.config = *config;
    instance.service = service;
    setsid(); /* without the terminal, into which it could type */
    prctl(PR_SET_NAME, "udpdk-instance");
    privilege_prepare();

    int result = instance_start(&instance, START_RUN, &problem);

    if (result == 0)
        instance_log_start(&instance);
    tell(CHILD_STARTED, 0, result, &problem);
    if (result < 0)
        _exit(EXIT_FAILURE);

    int status = await_end();

    /* After a failure a thread may never end. */
    if (status == EXIT_RESTART)
        alarm(RESTART_TIMEOUT_S);
    instance_stop();
    _exit(status);
}
