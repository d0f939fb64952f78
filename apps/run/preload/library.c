/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Finding libc's calls, and joining the instance. That happens before main(), since the program may
 * then change its user, its root or its limits, or install a seccomp filter.
 */
#include "apps/run/preload/preload.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <string.h>

struct libc libc;
struct library library;
_Atomic int descriptors_end;
_Atomic bool has_joined;
FAST_TLS bool in_library;

static int adoption_flags;
static pid_t process;
/* Why the process has not joined. It is told only to a program that opens a UDP socket. */
static char obstacle[1024] = "udpdk has not started";

void libc_find(void)
{
#define FIND(name) libc.name = (__typeof__(libc.name))dlsym(RTLD_NEXT, #name);
    COMMON_CALLS(FIND)
    LIBC_CALLS(FIND)
#undef FIND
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

static bool load(void)
{
    void *handle = open_beside_us();
    bool is_whole = handle != NULL;

#define FIND(name)                                                                         \
    is_whole = is_whole && (library.name = (__typeof__(library.name))dlsym(handle, "udpdk" \
                                                                                   "_" #name));
    COMMON_CALLS(FIND)
    UDPDK_CALLS(FIND)
#undef FIND
    return is_whole;
}

static void keep_obstacle(int level, const char *message, void *unused)
{
    (void)unused;
    if (level <= UDPDK_LOG_ERROR)
        snprintf(obstacle, sizeof(obstacle), "%s", message);
    else if (level != UDPDK_LOG_NOTICE)
        say("udpdk: %s\n", message);
}

/* Returns what is in the way, or NULL. */
static const char *join(void)
{
    const char *config = secure_getenv(SETTING_CONFIG);
    const char *peers = secure_getenv(SETTING_SAME_HOST);

    if (!config || !config[0])
        config = peers && peers[0] ? "same-host:" : NULL;
    if (!config)
        return "$" SETTING_CONFIG " is not set";
    if (dlsym(RTLD_DEFAULT, "udpdk_init_file"))
        return "it links libudpdk itself, which carries and counts only what it is given";
    dlerror();
    if (!load())
        return dlerror();
    library.log_to(keep_obstacle, NULL);
    has_joined = library.init_file(config) == 0;
    library.log_to(NULL, NULL);
    return NULL;
}

static void after_fork_in_child(void)
{
    process = getpid();
}

static void start(void)
{
    const char *loopback = secure_getenv(SETTING_LOOPBACK);

    process = getpid();
    libc_find();
    adoption_flags = loopback && strcmp(loopback, "1") == 0 ? UDPDK_ADOPT_LOOPBACK : 0;
    messages_open();
    counts_open();
    pthread_atfork(NULL, NULL, after_fork_in_child);

    const char *reason = join();

    if (reason)
        snprintf(obstacle, sizeof(obstacle), "%s", reason);
}

/* Another library's constructor may open a socket before this one has run. */
static __attribute__((constructor)) void start_once(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int error = errno;
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    in_library = true;
    pthread_once(&once, start);
    in_library = false;
    pthread_setcancelstate(cancel_state, NULL);
    errno = error;
}

bool library_is_usable(void)
{
    if (in_library)
        return false;
    if (!has_joined)
        start_once();
    return has_joined && !is_vfork_child();
}

void library_adopt(int fd)
{
    static atomic_flag has_told = ATOMIC_FLAG_INIT;
    int error = errno;

    if (!library_is_usable()) {
        if (!in_library && !has_joined && !atomic_flag_test_and_set(&has_told))
            say("udpdk: the UDP sockets of %s go through the kernel: %s\n",
                program_invocation_short_name, obstacle);
        return;
    }
    in_library = true;
    /* A socket that udpdk has no room for, or in another namespace, stays a kernel socket. */
    if (library.adopt(fd, adoption_flags) == 0)
        track_descriptor(fd);
    in_library = false;
    if (uses_io_uring)
        hand_over(fd, REASON_IO_URING);
    errno = error;
}
