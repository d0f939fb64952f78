/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A ring's requests name their sockets in memory that the preload never sees, so a process that
 * makes a ring has all of its sockets on the kernel.
 */
#include "apps/run/preload/preload.h"

#include <dlfcn.h>
#include <errno.h>

_Atomic bool uses_io_uring;

static void hand_over_all(void)
{
    uses_io_uring = true;
    for (int fd = 0; fd < descriptors_end; fd++)
        hand_over(fd, REASON_IO_URING);
}

/* Looks `name` up as the object with the code at `caller` would. */
static void *find_beside(const void *caller, const char *name)
{
    Dl_info object;
    void *handle =
        dladdr(caller, &object) ? dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *symbol = dlsym(handle ? handle : RTLD_DEFAULT, name);

    if (handle)
        dlclose(handle);
    return symbol;
}

static bool is_libuv(const void *caller)
{
    const void *known = find_beside(caller, "uv_loop_init");
    Dl_info its;
    Dl_info callers;

    return known && dladdr(known, &its) && dladdr(caller, &callers) &&
           its.dli_fbase == callers.dli_fbase;
}

/* libuv makes a ring for every loop, reads no socket with it, and works as well without. */
bool io_uring_admit(const void *caller)
{
    if (is_libuv(caller))
        return false;
    hand_over_all();
    return true;
}

/* A plugin's liburing is not in the global scope. */
static void *find_in_liburing(const void *caller, const char *name)
{
    void *symbol = dlsym(RTLD_NEXT, name);

    return symbol ? symbol : find_beside(caller, name);
}

/* liburing makes its system calls itself. Its functions return a negative errno. */
#define RING_MAKER(name, parameters, ...)                                             \
    EXPORTED int name parameters;                                                     \
    int name parameters                                                               \
    {                                                                                 \
        __typeof__(name) *next =                                                      \
            (__typeof__(name) *)find_in_liburing(__builtin_return_address(0), #name); \
                                                                                      \
        if (!next || next == (name))                                                  \
            return -ENOSYS;                                                           \
        hand_over_all();                                                              \
        return next(__VA_ARGS__);                                                     \
    }

// clang-format off
RING_MAKER(io_uring_setup, (unsigned entries, void *params), entries, params)
RING_MAKER(io_uring_queue_init, (unsigned entries, void *ring, unsigned flags),
           entries, ring, flags)
RING_MAKER(io_uring_queue_init_params, (unsigned entries, void *ring, void *params),
           entries, ring, params)
RING_MAKER(io_uring_queue_init_mem,
           (unsigned entries, void *ring, void *params, void *memory, size_t size),
           entries, ring, params, memory, size)
// clang-format on
