/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding libc's calls, and loading and starting udpdk when it is first needed. */
#include "apps/run/preload/preload.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

struct libc libc;
struct library library;
_Atomic int descriptors_end;
FAST_TLS bool in_library;

/* Read at once, since the program may clear its environment. */
static char config[PATH_MAX];
static int adoption_flags;
static pid_t process;
static int claim = -1;
static const char *load_failure = "$" SETTING_CONFIG " is not set";
static _Atomic enum { RUNNING, DISABLED, FAILED } outcome;

void libc_find(void)
{
#define FIND(name) libc.name = (__typeof__(libc.name))dlsym(RTLD_NEXT, #name);
    COMMON_CALLS(FIND)
    LIBC_CALLS(FIND)
#undef FIND
}

static void after_fork_in_child(void)
{
    process = getpid();
    guard_forget_all();
    if (claim >= 0)
        LIBC(close)(claim);
    claim = -1;
}

static __attribute__((constructor)) void begin(void)
{
    const char *path = secure_getenv(SETTING_CONFIG);
    const char *loopback = secure_getenv(SETTING_LOOPBACK);

    if (process)
        return;
    process = getpid();
    libc_find();
    snprintf(config, sizeof(config), "%s", path ? path : "");
    adoption_flags = loopback && strcmp(loopback, "1") == 0 ? UDPDK_ADOPT_LOOPBACK : 0;
    messages_open();
    counts_open();
    process_install_hooks();
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

bool is_vfork_child(void)
{
    return getpid() != process;
}

int track_descriptor(int fd)
{
    int end = atomic_load(&descriptors_end);

    while (fd >= end && !atomic_compare_exchange_weak(&descriptors_end, &end, fd + 1))
        continue;
    return fd;
}

static void *open_beside_us(void)
{
    char path[PATH_MAX];
    Dl_info self;
    const char *slash = dladdr(&library, &self) ? strrchr(self.dli_fname, '/') : NULL;

    snprintf(path, sizeof(path), "%.*slibudpdk.so.1", slash ? (int)(slash + 1 - self.dli_fname) : 0,
             slash ? self.dli_fname : "");
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static void load(void)
{
    static char reason[PATH_MAX];
    bool is_whole = true;

    begin();
    /* The program links DPDK itself, as udpdk-poller does. */
    if (dlsym(RTLD_DEFAULT, "rte_eal_init")) {
        load_failure = "the program uses DPDK itself";
        return;
    }

    process_begin_start();

    void *handle = config[0] ? open_beside_us() : NULL;

    process_end_start();

#define FIND(name)                                                                          \
    library.name = handle ? (__typeof__(library.name))dlsym(handle, "udpdk_" #name) : NULL; \
    is_whole &= library.name != NULL;
    COMMON_CALLS(FIND)
    UDPDK_CALLS(FIND)
#undef FIND
    if (config[0] && !is_whole) {
        const char *text = dlerror();

        snprintf(reason, sizeof(reason), "%s", text ? text : "libudpdk is of another version");
        outcome = FAILED;
    }
    if (config[0])
        load_failure = is_whole ? NULL : reason;
}

/* Runs `routine` once in the process, with its own calls going straight to libc. */
static void once_as_library(pthread_once_t *once, void (*routine)(void))
{
    int error = errno;
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    in_library = true;
    pthread_once(once, routine);
    in_library = false;
    pthread_setcancelstate(cancel_state, NULL);
    errno = error;
}

bool library_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (in_library || (process && is_vfork_child()))
        return false;
    once_as_library(&once, load);
    return !load_failure;
}

/* Only one process can have the ports: the first to bind an abstract socket named after them. */
static bool claim_ports(void)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    size_t length = strlen(config);
    size_t room = sizeof(name.sun_path) - sizeof("?udpdk-preload ");

    if (strcmp(config, "loopback:") == 0)
        return true;
    snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "udpdk-preload %.*s", (int)room,
             config + (length > room ? length - room : 0));
    claim = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (LIBC(bind)(claim, (struct sockaddr *)&name, sizeof(name)) == 0 || errno != EADDRINUSE)
        return true;
    close(claim);
    claim = -1;
    return false;
}

static int start_udpdk(void)
{
    if (!claim_ports())
        return DISABLED;
    exit_monitor_start(); /* DPDK's threads outlast a start that fails */
    return library.init_file(config) == 0 ? RUNNING : FAILED;
}

static void start(void)
{
    const char *obstacle = load_failure;

    if (!process_begin_start() && !obstacle)
        obstacle = "its main thread has ended, and DPDK cannot start without it";
    if (!obstacle)
        outcome = guard_start(start_udpdk);
    else if (outcome != FAILED)
        outcome = DISABLED;
    process_end_start();
    if (outcome == DISABLED)
        say("udpdk: the UDP sockets of %s go through the kernel: %s\n",
            program_invocation_short_name, obstacle ? obstacle : "another process has the port");
    else if (outcome == FAILED)
        say("udpdk: %s gets no UDP sockets: %s\n", program_invocation_short_name,
            obstacle ? obstacle : "udpdk has not started");
}

bool library_adopt(int fd)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int error = errno;

    if (in_library || (process && is_vfork_child()))
        return true;
    library_load();
    once_as_library(&once, start);
    in_library = true; /* it may start a thread */
    /* A socket that udpdk has no room for, or in another namespace, stays a kernel socket. */
    if (outcome == RUNNING && library.adopt(fd, adoption_flags) == 0) {
        track_descriptor(fd);
    } else if (outcome == RUNNING && errno == EOPNOTSUPP) {
        outcome = FAILED;
        say("udpdk: %s gets no UDP sockets: it cannot join a running instance\n",
            program_invocation_short_name);
    }
    in_library = false;
    errno = error;
    return outcome != FAILED;
}
