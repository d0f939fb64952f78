/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/call/descriptor.h"

#include "lib/call/caller.h"
#include "poller/clock.h"
#include "poller/unix_socket.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    MAX_DESCRIPTORS = 1 << 20, /* Linux's default fs.nr_open */
    PAGE_ENTRIES = 1024,
    HIDING_PLACE = 512,
    CLOSE_POLL_US = 50,
};

typedef _Atomic(struct object *) table_entry;

/* Calls read these without a lock, so a page is never freed. */
static _Atomic(table_entry *) pages[MAX_DESCRIPTORS / PAGE_ENTRIES];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int holder_cancel_state;
static uint64_t objects_opened;
static bool disowned;

static table_entry *entry_of(int fd)
{
    table_entry *page =
        (unsigned)fd < MAX_DESCRIPTORS ? load_acquire(&pages[(unsigned)fd / PAGE_ENTRIES]) : NULL;

    return likely(page) ? &page[(unsigned)fd % PAGE_ENTRIES] : NULL;
}

struct object *descriptor_find(int fd)
{
    table_entry *entry = entry_of(fd);

    return likely(entry) ? atomic_load(entry) : NULL;
}

enum object_kind descriptor_kind(int fd)
{
    struct object *object = descriptor_find(fd);

    return object ? load_relaxed(&object->kind) : OBJECT_NONE;
}

int descriptor_hide(int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, HIDING_PLACE);

    if (copy < 0)
        copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return copy < 0 ? -errno : copy;
}

void descriptors_disown(void)
{
    disowned = true;
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    for (int fd = descriptor_next(0); fd >= 0; fd = descriptor_next(fd + 1))
        if (descriptor_kind(fd) == OBJECT_SET)
            descriptor_remove(fd);
}

bool descriptors_are_disowned(void)
{
    return disowned;
}

void table_lock(void)
{
    pthread_mutex_lock(&lock);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &holder_cancel_state);
}

void table_unlock(void)
{
    int cancel_state = holder_cancel_state;

    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancel_state, NULL);
}

void object_open(struct object *object, enum object_kind kind, void (*destroy)(struct object *))
{
    store_relaxed(&object->kind, kind);
    store_relaxed(&object->serial, ++objects_opened);
    object->descriptors = 0;
    object->destroy = destroy;
}

static bool uses(struct caller *caller, const void *object)
{
    return atomic_load(&caller->using) == object;
}

static bool works_on(struct caller *caller, const void *object)
{
    return uses(caller, object) && !sleep_is_parked(&caller->sleep);
}

static void destroy_if_unused(struct object *object)
{
    if (load_relaxed(&object->is_orphan) && !callers_any(uses, object)) {
        store_relaxed(&object->is_orphan, false);
        object->destroy(object);
    }
}

void object_reap(struct object *object)
{
    table_lock();
    if (!disowned)
        destroy_if_unused(object);
    table_unlock();
}

/* A call at work could end without seeing `is_orphan`. One that sleeps fences when it wakes. */
static void close_object(struct object *object)
{
    atomic_store(&object->serial, 0);
    atomic_store(&object->is_orphan, true);
    while (callers_any(works_on, object))
        sleep_us(CLOSE_POLL_US);
    destroy_if_unused(object);
}

static int make_entry(int fd)
{
    if (fd >= MAX_DESCRIPTORS)
        return -EMFILE;
    if (!entry_of(fd))
        store_release(&pages[fd / PAGE_ENTRIES], calloc(PAGE_ENTRIES, sizeof(table_entry)));
    return entry_of(fd) ? 0 : -ENOMEM;
}

int descriptor_add(int fd, struct object *object)
{
    int result = make_entry(fd);

    if (result < 0) {
        close_fd(&fd);
        if (object->descriptors == 0)
            close_object(object);
        return result;
    }
    object->descriptors++;
    descriptor_remove(fd); /* what dup2() has replaced, or the application gave to plain close() */
    atomic_store(entry_of(fd), object);
    return fd;
}

void descriptor_remove(int fd)
{
    struct object *object = descriptor_find(fd);

    if (!object)
        return;
    atomic_store(entry_of(fd), NULL);
    if (--object->descriptors == 0 && !disowned)
        close_object(object);
}

int descriptor_next(int fd)
{
    while (fd < MAX_DESCRIPTORS && !descriptor_find(fd))
        fd = entry_of(fd) ? fd + 1 : (fd / PAGE_ENTRIES + 1) * PAGE_ENTRIES;
    return fd < MAX_DESCRIPTORS ? fd : -1;
}
