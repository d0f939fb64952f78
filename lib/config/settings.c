/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_read_settings(): the application's own section of the configuration file. */
#include "lib/config/config.h"
#include "lib/config/ini_file.h"

#include <jansson.h>
#include <udpdk/udpdk.h>

struct reading {
    udpdk_setting_reader *reader;
    void *context;
    json_t *seen; /* each key's value */
};

static int visit(void *context, const struct ini_entry *entry, struct problem *problem)
{
    const struct reading *reading = context;

    if (strcmp(entry->section, APP_SECTION) != 0)
        return 0;

    const char *earlier = json_string_value(json_object_get(reading->seen, entry->key));

    if (earlier && strcmp(earlier, entry->value) == 0)
        return 0;
    if (json_object_set_new_nocheck(reading->seen, entry->key, json_string_nocheck(entry->value)) <
        0)
        return PROBLEM(problem, ENOMEM, NULL, "out of memory");

    const char *remedy = earlier ? "an earlier line sets it too; keep one of them"
                                 : reading->reader(entry->key, entry->value, reading->context);

    return remedy
               ? PROBLEM(problem, EINVAL, NULL, ENTRY_FORMAT "%s", entry->key, entry->value, remedy)
               : 0;
}

int udpdk_read_settings(const char *path, udpdk_setting_reader *reader, void *context)
{
    struct reading reading = {reader, context, json_object()};

    path = config_path(path);

    int result = !path                       ? -EINVAL
                 : !reader                   ? -EFAULT
                 : config_is_shorthand(path) ? 0
                                             : ini_file_read(path, visit, &reading);

    json_decref(reading.seen);
    if (result < 0)
        errno = -result;
    return result < 0 ? -1 : 0;
}
