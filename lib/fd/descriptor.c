/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/fd/descriptor.h"

#include "lib/fd/caller.h"
#include "poller/base/clock.h"
#include "poller/base/membarrier.h"
#include "poller/base/unix_socket.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_DESCRIPTORS = 1 << 20, /* Linux's default fs.nr_open */
    PAGE_ENTRIES = 1024,
    CLOSE_POLL_US = 50,
    ENTRY_POLL_US = 5,
};

/* Calls read these without a lock, so a page is never freed. */
static _Atomic(table_entry *) pages[MAX_DESCRIPTORS / PAGE_ENTRIES];

static _Atomic uint64_t hidden[MAX_DESCRIPTORS / 64];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int holder_cancel_state;
static uint64_t objects_opened;
static bool disowned;
static _Thread_local bool holds_table;

/* In an entry while the kernel closes or replaces the descriptor. */
static struct object being_closed;

table_entry *descriptor_entry(int fd)
{
    table_entry *page =
        (unsigned)fd < MAX_DESCRIPTORS ? load_acquire(&pages[(unsigned)fd / PAGE_ENTRIES]) : NULL;

    return likely(page) ? &page[(unsigned)fd % PAGE_ENTRIES] : NULL;
}

static NOINLINE struct object *await_entry(table_entry *entry)
{
    struct object *object;

    while ((object = atomic_load(entry)) == &being_closed && !holds_table && !disowned)
        sleep_us(ENTRY_POLL_US);
    return object == &being_closed ? NULL : object;
}

struct object *descriptor_find(int fd)
{
    table_entry *entry = descriptor_entry(fd);
    struct object *object = likely(entry) ? atomic_load(entry) : NULL;

    return unlikely(object == &being_closed) ? await_entry(entry) : object;
}

enum object_kind descriptor_kind(int fd)
{
    struct object *object = descriptor_find(fd);

    return object ? load_relaxed(&object->kind) : OBJECT_NONE;
}

int descriptor_hide(int fd)
{
    int copy = -1;

    /* If the limit allows, beyond the numbers that select() can take; scripts name the lowest. */
    for (int lowest = FD_SETSIZE; copy < 0 && lowest > 0; lowest /= 2)
        copy = (int)syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, lowest);
    if (copy >= 0 && copy < MAX_DESCRIPTORS)
        atomic_fetch_or(&hidden[copy / 64], UINT64_C(1) << copy % 64);
    return copy < 0 ? -errno : copy;
}

int descriptor_move_to_hiding(int fd)
{
    int copy = fd < 0 ? -errno : descriptor_hide(fd);

    close_fd(&fd);
    return copy;
}

bool descriptor_is_hidden(int fd)
{
    return (unsigned)fd < MAX_DESCRIPTORS && (load_relaxed(&hidden[fd / 64]) >> fd % 64 & 1);
}

int descriptor_next_hidden(int fd)
{
    while (fd < MAX_DESCRIPTORS && !descriptor_is_hidden(fd))
        fd = load_relaxed(&hidden[fd / 64]) ? fd + 1 : (fd / 64 + 1) * 64;
    return fd < MAX_DESCRIPTORS ? fd : -1;
}

void descriptor_close_hidden(int *fd)
{
    if (descriptor_is_hidden(*fd))
        atomic_fetch_and(&hidden[*fd / 64], ~(UINT64_C(1) << *fd % 64));
    close_fd(fd);
}

ino_t descriptor_inode(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

void descriptors_disown(void)
{
    disowned = true;
    if (!holds_table)
        lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

bool descriptors_are_disowned(void)
{
    return disowned;
}

bool table_is_mine(void)
{
    return holds_table;
}

void table_lock(void)
{
    holds_table = true;
    pthread_mutex_lock(&lock);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &holder_cancel_state);
}

void table_unlock(void)
{
    int cancel_state = holder_cancel_state;

    pthread_mutex_unlock(&lock);
    holds_table = false;
    pthread_setcancelstate(cancel_state, NULL);
}

void object_open(struct object *object, enum object_kind kind, void (*destroy)(struct object *))
{
    store_relaxed(&object->kind, kind);
    store_relaxed(&object->serial, ++objects_opened);
    object->descriptors = 0;
    object->destroy = destroy;
    object->vacate = NULL;
    if (object->is_down)
        object->is_down = false;
}

static bool uses(struct caller *caller, const void *object)
{
    return atomic_load(&caller->using) == object;
}

static bool is_running_on(struct caller *caller, const void *object)
{
    return uses(caller, object) && !sleep_is_parked(&caller->sleep);
}

void object_await_calls(const struct object *object)
{
    fence_heavy(); /* pairs with call_begin() */
    callers_await(is_running_on, object, CLOSE_POLL_US);
}

static void destroy_if_unused(struct object *object)
{
    if (load_relaxed(&object->is_orphan) && !callers_any(uses, object)) {
        store_relaxed(&object->is_orphan, false);
        object->destroy(object);
    }
}

NOINLINE void object_reap(struct object *object)
{
    if (holds_table)
        return;
    table_lock();
    if (!disowned)
        destroy_if_unused(object);
    table_unlock();
}

/* Waits for running calls, which could end without seeing `is_orphan`. A sleeper will see it. */
static void close_object(struct object *object)
{
    atomic_store(&object->serial, 0);
    atomic_store(&object->is_orphan, true);
    fence_heavy(); /* pairs with call_begin() */
    while (callers_any(is_running_on, object))
        sleep_us(CLOSE_POLL_US);
    destroy_if_unused(object);
}

static int make_entry(int fd)
{
    if (fd >= MAX_DESCRIPTORS)
        return -EMFILE;
    if (!descriptor_entry(fd))
        store_release(&pages[fd / PAGE_ENTRIES], calloc(PAGE_ENTRIES, sizeof(table_entry)));
    return descriptor_entry(fd) ? 0 : -ENOMEM;
}

/* While `fd` is still open, and no new call can find the object by it. */
static void let_go(int fd, struct object *object)
{
    if (--object->descriptors == 0 && !disowned)
        close_object(object);
    if (!disowned && object->vacate &&
        (object->descriptors > 0 || load_relaxed(&object->is_orphan)))
        object->vacate(object, fd);
}

/* Gives an entry its new object, or none, and only then releases the old one. */
static void replace(int fd, struct object *old, struct object *object)
{
    if (object)
        object->descriptors++;
    atomic_store(descriptor_entry(fd), object);
    if (old)
        let_go(fd, old);
}

int descriptor_add(int fd, struct object *object)
{
    int result = make_entry(fd);

    if (result < 0) {
        if (object->descriptors == 0)
            close_object(object);
        return result;
    }
    /* There is an old one if the application has given it to plain close(). */
    replace(fd, descriptor_find(fd), object);
    return fd;
}

void descriptor_remove(int fd)
{
    if (descriptor_find(fd))
        replace(fd, descriptor_find(fd), NULL);
}

void descriptors_remove(const struct object *object)
{
    for (int fd = descriptor_next(0); fd >= 0 && object->descriptors > 0;
         fd = descriptor_next(fd + 1))
        if (descriptor_find(fd) == object)
            descriptor_remove(fd);
}

int descriptor_close(int fd)
{
    struct object *old = descriptor_find(fd);

    if (!old)
        return -EBADF;
    atomic_store(descriptor_entry(fd), &being_closed);
    let_go(fd, old);
    close(fd);
    replace(fd, NULL, NULL);
    return 0;
}

int descriptor_copy_onto(int from, int fd, int flags)
{
    struct object *object = descriptor_find(from);
    int result = fd < 0 || fd >= MAX_DESCRIPTORS ? -EBADF : make_entry(fd);

    if (result < 0)
        return result;

    struct object *old = atomic_exchange(descriptor_entry(fd), &being_closed);
    struct rlimit limit;

    /* The old object goes first, so it must be known that the call will succeed. */
    if (old && fd != from && !(flags & ~O_CLOEXEC) && syscall(SYS_fcntl, from, F_GETFD) >= 0 &&
        getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd < limit.rlim_cur) {
        let_go(fd, old);
        old = NULL;
    }
    result = dup3(from, fd, flags) < 0 ? -errno : fd;
    if (result < 0)
        atomic_store(descriptor_entry(fd), old);
    else
        replace(fd, old, object);
    return result;
}

int descriptor_next(int fd)
{
    while (fd < MAX_DESCRIPTORS && !descriptor_find(fd))
        fd = descriptor_entry(fd) ? fd + 1 : (fd / PAGE_ENTRIES + 1) * PAGE_ENTRIES;
    return fd < MAX_DESCRIPTORS ? fd : -1;
}
