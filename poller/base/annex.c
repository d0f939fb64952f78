/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/base/annex.h"

#include "poller/base/mutex.h"
#include "poller/base/unix_socket.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { UNIT = 64 << 10, UNITS = ANNEX_SIZE / UNIT };

static struct mutex lock = MUTEX_INITIALIZER;
static struct memory_map map;
static int file = -1;
static unsigned short lengths[UNITS]; /* of the block that begins there, or zero */

void annex_open(void *address)
{
    struct memory_map wanted = {.count = 1, .regions = {{address, ANNEX_SIZE}}};
    struct rlimit file_size;

    /* A file beyond that limit would bring SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &file_size) < 0 || file_size.rlim_cur < ANNEX_SIZE)
        return;
    file = memfd_create("udpdk-annex", MFD_CLOEXEC);
    if (file >= 0 && ftruncate(file, ANNEX_SIZE) == 0 && memory_map_attach(&wanted, &file) == 0)
        map = wanted;
    else
        close_fd(&file);
}

void annex_close(void)
{
    memory_map_detach(&map);
    map.count = 0;
    close_fd(&file);
    memset(lengths, 0, sizeof(lengths));
}

int annex_export(struct memory_region *region)
{
    *region = map.regions[0];
    return file;
}

void *annex_alloc(size_t size)
{
    size_t wanted = (size + UNIT - 1) / UNIT;
    size_t start = 0;

    if (file < 0)
        return NULL;
    mutex_lock(&lock);
    for (size_t at = 0; at < UNITS && at - start < wanted;) {
        if (lengths[at])
            start = at += lengths[at];
        else
            at++;
    }

    bool fits = start + wanted <= UNITS;

    if (fits)
        lengths[start] = (unsigned short)wanted;
    mutex_unlock(&lock);
    return fits ? (char *)map.regions[0].address + start * UNIT : NULL;
}

bool annex_free(void *block)
{
    if (!memory_map_contains(&map, block, 1))
        return false;
    mutex_lock(&lock);

    unsigned short *length = &lengths[((char *)block - (char *)map.regions[0].address) / UNIT];

    madvise(block, (size_t)*length * UNIT, MADV_REMOVE);
    *length = 0;
    mutex_unlock(&lock);
    return true;
}
