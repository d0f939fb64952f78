/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/run/witness.h"

#include "apps/run/children.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LOOK_PERIOD_MS = 100 };

/* Linux signals a group's youngest first, so ours has come by the time that the parent asks. */
static bool takes_the_same(const siginfo_t *theirs)
{
    siginfo_t ours;
    sigset_t one;

    sigemptyset(&one);
    sigaddset(&one, theirs->si_signo);
    return sigtimedwait(&one, &ours, &(struct timespec){0}) > 0 && ours.si_pid == theirs->si_pid;
}

static _Noreturn void serve(int line, pid_t parent, pid_t program)
{
    siginfo_t info;

    prctl(PR_SET_NAME,
          "udpdk-witness"); /* a signal to all of udpdk-run's name is not the group's */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;) {
        if (poll(&(struct pollfd){line, POLLIN, 0}, 1, LOOK_PERIOD_MS) > 0) {
            if (recv(line, &info, sizeof(info), 0) <= 0)
                _exit(0);
            send(line, &(bool){takes_the_same(&info)}, sizeof(bool), MSG_NOSIGNAL);
        } else if (process_is_stopped(parent) && !process_is_stopped(program)) {
            kill(parent, SIGCONT);
        }
    }
}

bool witness_start(struct witness *witness, pid_t program)
{
    pid_t parent = getpid();
    int line[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, line) < 0)
        return false;
    *witness = (struct witness){fork(), line[0]};
    close(line[witness->pid != 0]);
    if (witness->pid == 0)
        serve(line[1], parent, program);
    return witness->pid > 0;
}

bool witness_has_seen(const struct witness *witness, const siginfo_t *info)
{
    bool has_seen = false;
    siginfo_t change = {0};

    /* It may have been stopped with the group, and we alone continued. */
    if (info->si_signo == SIGCONT ||
        (waitid(P_PID, (id_t)witness->pid, &change, WSTOPPED | WNOHANG) == 0 && change.si_pid))
        kill(witness->pid, SIGCONT);
    if (send(witness->line, info, sizeof(*info), MSG_NOSIGNAL) > 0)
        recv(witness->line, &has_seen, sizeof(has_seen), 0);
    return has_seen;
}

void witness_stop(const struct witness *witness)
{
    kill(witness->pid, SIGKILL);
    waitpid(witness->pid, NULL, 0);
}
