/* SPDX-License-Identifier: BSD-3-Clause */
/* The file has the slices' lines, a null byte, and the rules' lines. What is held is left out. */
#include "lib/qos/saved.h"

#include "lib/qos/commands.h"
#include "lib/qos/rule_text.h"
#include "poller/base/heap.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

static void write_policy(FILE *stream)
{
    struct rule_info info;
    char text[RULE_TEXT_SIZE];

    for (unsigned i = 0; i < MAX_SLICES; i++) {
        const struct slice_spec *slice = policy_slice(i);

        if (slice->given && !slice->holder)
            fprintf(stream, "name=%s priority=%u guaranteed=%" PRIu64 " max=%" PRIu64 "\n",
                    slice->name, slice->priority, slice->guaranteed, slice->max);
    }
    fputc('\0', stream);
    for (int id = rule_store_next(0, &info); id > 0;
         id = rule_store_next((uint32_t)id + 1, &info)) {
        const struct slice_spec *slice = policy_slice(info.spec.actions.slice);

        if (slice->holder)
            continue;
        memcpy(info.spec.slice, slice->name, SLICE_NAME_SIZE);
        rule_write(&info.spec, text);
        fprintf(stream, "%s\n", text);
    }
}

void policy_save(int file)
{
    FILE *stream =
        ftruncate(file, 0) == 0 && lseek(file, 0, SEEK_SET) == 0 ? fdopen(dup(file), "w") : NULL;

    policy_lock();
    if (stream)
        write_policy(stream);
    policy_unlock();
    if ((!stream || fclose(stream) != 0) && ftruncate(file, 0) == 0)
        log_error("the slices and rules cannot be kept for the next instance");
}

void policy_restore(int file)
{
    off_t size = lseek(file, 0, SEEK_END);
    char *bytes = size > 0 ? malloc((size_t)size) : NULL;
    char *middle = bytes && pread(file, bytes, (size_t)size, 0) == size
                       ? memchr(bytes, '\0', (size_t)size)
                       : NULL;
    struct problem problem = {0};

    if (middle) {
        size_t length = (size_t)(middle - bytes);
        struct policy_text texts[] = {{POLICY_SLICES, bytes, length},
                                      {POLICY_RULES, middle + 1, (size_t)size - length - 1}};

        if (policy_replace_all(texts, RTE_DIM(texts), &(unsigned){0}, &problem) < 0)
            log_error("the last instance's slices and rules are lost: %s", problem.text);
    }
    free_with_pages(bytes);
}

bool policy_is_saved(int file)
{
    return lseek(file, 0, SEEK_END) > 0;
}
