/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the preload adds to a call that it passes on. Run under udpdk-run, this times each call
 * through the preload and straight into libc, by turns, and prints the median differences in ns.
 */
#include "apps/common/cli.h"
#include "apps/common/timing.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ROUNDS = 201, CALLS = 2000 };

/* In the order of call(). */
static const char *const names[] = {"read",  "write",      "recv",    "poll", "select",
                                    "close", "epoll_wait", "syscall", "fcntl"};

static int null_device;
static int tcp;
static int set;

static void call(size_t which, void *function)
{
    struct epoll_event event;
    fd_set reading = {0};
    char byte = 0;

    if (which == 0) {
        ((__typeof__(read) *)function)(null_device, &byte, 1);
    } else if (which == 1) {
        ((__typeof__(write) *)function)(null_device, &byte, 1);
    } else if (which == 2) {
        ((__typeof__(recv) *)function)(tcp, &byte, 1, MSG_DONTWAIT);
    } else if (which == 3) {
        ((__typeof__(poll) *)function)(
            (struct pollfd[]){{tcp, POLLIN, 0}, {null_device, POLLIN, 0}}, 2, 0);
    } else if (which == 4) {
        FD_SET(null_device, &reading);
        ((__typeof__(select) *)function)(null_device + 1, &reading, NULL, NULL, NULL);
    } else if (which == 5) {
        ((__typeof__(close) *)function)(set + 1);
    } else if (which == 6) {
        ((__typeof__(epoll_wait) *)function)(set, &event, 1, 1000);
    } else if (which == 7) {
        ((__typeof__(syscall) *)function)(SYS_getpid);
    } else {
        ((__typeof__(fcntl) *)function)(tcp, F_GETFL);
    }
}

static double ns_per_call(size_t which, void *function)
{
    uint64_t start = now_ns();

    for (int i = 0; i < CALLS; i++)
        call(which, function);
    return (double)(now_ns() - start) / CALLS;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(void)
{
    void *libc = dlopen("libc.so.6", RTLD_NOW);
    json_t *results = json_object();

    null_device = open("/dev/null", O_RDWR);
    tcp = socket(AF_INET, SOCK_STREAM, 0);
    /* With udpdk running and its socket above them, the preload must ask about each descriptor. */
    if (socket(AF_INET, SOCK_DGRAM, 0) < 0 || dlsym(libc, "read") == dlsym(RTLD_DEFAULT, "read"))
        usage_error("run it under udpdk-run");
    set = epoll_create1(0);
    epoll_ctl(set, EPOLL_CTL_ADD, tcp, &(struct epoll_event){EPOLLOUT, {0}});
    for (size_t which = 0; which < sizeof(names) / sizeof(names[0]); which++) {
        void *preloaded = dlsym(RTLD_DEFAULT, names[which]);
        void *plain = dlsym(libc, names[which]);
        double added[ROUNDS];

        for (int round = 0; round < ROUNDS; round++)
            added[round] = ns_per_call(which, preloaded) - ns_per_call(which, plain);
        qsort(added, ROUNDS, sizeof(added[0]), compare);
        json_object_set_new(results, names[which], json_real(added[ROUNDS / 2]));
    }
    print_json(stdout, results);
    return EXIT_SUCCESS;
}
