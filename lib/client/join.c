/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/client/join.h"

#include "lib/client/remote.h"
#include "lib/fd/descriptor.h"
#include "lib/fd/doorbells.h"
#include "poller/engine/instance.h"

#include <poll.h>

enum { WELCOME_TIMEOUT_MS = 10000 };

static int connection = -1;
static struct welcome welcome;
static int fds[WELCOME_MAX_FDS]; /* that have come with it, until they are handed on */
static unsigned fd_count;
static struct memory_map mapped;

void join_adopt(int connected)
{
    connection = connected;
}

static void close_welcome_fds(void)
{
    while (fd_count > 0)
        close_fd(&fds[--fd_count]);
}

int join_read_welcome(struct problem *problem)
{
    bool has_answered = wait_for_fd(connection, POLLIN, WELCOME_TIMEOUT_MS);

    fd_count = has_answered ? WELCOME_MAX_FDS : 0;

    ssize_t length =
        has_answered ? unix_receive_fds(connection, &welcome, sizeof(welcome), fds, &fd_count) : -1;
    const char *fault = NULL;

    if (length < BUILD_SIZE)
        fault = "it does not answer; try again, or choose another name";
    else if (length != sizeof(welcome) || !build_is_ours(welcome.build))
        fault = "it has another version of udpdk; stop it, or choose another name";
    else if (welcome.refusal)
        return PROBLEM(problem, welcome.refusal, "name", "a running instance has this name, and %s",
                       welcome.reason);
    else if (fd_count != 1 + welcome.engine_count + welcome.memory.count)
        return PROBLEM(problem, EMFILE, NULL, "too few descriptors are free; raise ulimit -n");
    return fault
               ? PROBLEM(problem, EEXIST, "name", "a running instance has this name, and %s", fault)
               : 0;
}

static int map_memory(struct problem *problem)
{
    int result = memory_map_attach(&welcome.memory, fds + 1 + welcome.engine_count);

    if (result == 0)
        mapped = welcome.memory;
    if (result == -EEXIST)
        return PROBLEM(problem, EADDRNOTAVAIL, NULL,
                       "the instance's memory is at %p, where this process has something else; "
                       "move it with --base-virtaddr in the eal_args of the instance's owner",
                       welcome.memory.regions[0].address);
    if (result < 0)
        return PROBLEM(problem, -result, NULL,
                       "cannot map the instance's memory (%s); raise ulimit -v (RLIMIT_AS)",
                       strerror(-result));
    return 0;
}

/* Returns it under a number that the application cannot close, or a negative errno. */
static int hide(int *fd)
{
    int hidden = descriptor_move_to_hiding(*fd);

    *fd = -1;
    return hidden;
}

static int keep_descriptors(void)
{
    int fd = hide(&fds[0]);

    if (fd >= 0)
        spill_memory_attach(fd);
    for (unsigned i = 0; i < welcome.engine_count && fd >= 0; i++)
        if ((fd = hide(&fds[1 + i])) >= 0)
            doorbells.pollers[doorbells.poller_count++] = fd;
    close_welcome_fds();
    if (fd >= 0)
        fd = connection = hide(&connection);
    return RTE_MIN(fd, 0);
}

int join_connection(void)
{
    return connection;
}

static void become_client(unsigned number)
{
    instance_ops = &remote_instance_ops;
    holder_become(holder_of_client(number));
    remote_connect(connection);
}

int join_attach(struct shared **attached, struct problem *problem)
{
    int result = map_memory(problem);

    if (result < 0)
        return result;
    result = keep_descriptors();
    if (result < 0)
        return PROBLEM(problem, -result, NULL, "cannot join the instance (%s); raise ulimit -n",
                       strerror(-result));
    become_client(welcome.number);
    clock_set_rate(welcome.shared->ticks_per_us);
    *attached = welcome.shared;
    return 0;
}

void join_as_child(int connected, unsigned number, const struct memory_map *memory)
{
    descriptor_close_hidden(&connection);
    connection = connected;
    if (memory)
        mapped = *memory;
    become_client(number);
}

void join_end(struct memory_map *kept)
{
    if (instance_ops == &remote_instance_ops)
        remote_connect(-1);
    while (doorbells.poller_count > 0)
        descriptor_close_hidden(&doorbells.pollers[--doorbells.poller_count]);
    descriptor_close_hidden(&(int){spill_memory_detach()});
    if (kept)
        *kept = mapped;
    else
        memory_map_detach(&mapped);
    mapped.count = 0;
    close_welcome_fds();
    descriptor_close_hidden(&connection);
}

void join_disown(void)
{
    descriptor_close_hidden(&connection);
}
