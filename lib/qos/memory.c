/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/qos/memory.h"
#include "poller/engine/engine.h"

#include "poller/base/heap.h"
#include "poller/qos/classifier.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

static bool uses_heap;

void policy_memory_choose(bool is_shared)
{
    uses_heap = is_shared;
}

void *policy_alloc(size_t size)
{
    return uses_heap ? heap_alloc(size) : calloc(1, size);
}

void free_with_pages(void *memory)
{
    size_t page = (size_t)getpagesize();
    char *start = RTE_PTR_ALIGN_CEIL(memory, page);
    char *end =
        memory ? RTE_PTR_ALIGN_FLOOR((char *)memory + malloc_usable_size(memory), page) : start;

    if (start < end)
        madvise(start, (size_t)(end - start), MADV_DONTNEED);
    free(memory);
}

void policy_free(void *memory)
{
    (uses_heap ? heap_free : free_with_pages)(memory);
}

static int provide(struct shared *shared)
{
    struct classifier *classifiers = policy_alloc(shared->engine_count * sizeof(*classifiers));

    if (!classifiers)
        return -ENOMEM;
    if (!engine_lock(shared->engines[0])) {
        policy_free(classifiers);
        return -ENETDOWN;
    }
    for (unsigned i = 0; i < shared->engine_count; i++)
        shared->engines[i]->classifier = &classifiers[i];
    engine_unlock(shared->engines[0]);
    return 0;
}

int classifiers_provide(struct shared *shared)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&lock);

    int result = shared->engines[0]->classifier ? 0 : provide(shared);

    pthread_mutex_unlock(&lock);
    return result;
}

void classifiers_release(struct shared *shared)
{
    policy_free(shared->engines[0]->classifier);
    for (unsigned i = 0; i < shared->engine_count; i++)
        shared->engines[i]->classifier = NULL;
}
