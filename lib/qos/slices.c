/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/qos/slices.h"

#include "lib/base/scan.h"

bool slice_name_is_valid(const char *name)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_.-");

    return length > 0 && length < SLICE_NAME_SIZE && !name[length];
}

int slice_take_word(void *slice, const struct word *word, struct problem *problem)
{
    enum { NAME, PRIORITY, GUARANTEED, MAX, WORDS };
    static const char *const names[WORDS] = {"name", "priority", "guaranteed", "max"};
    struct slice_spec *spec = slice;
    const char *value = word->value ? word->value : "";
    unsigned which = 0;

    while (which < WORDS && strcmp(word->name, names[which]) != 0)
        which++;
    if (which == WORDS)
        return PROBLEM(problem, EINVAL, NULL,
                       "%.40s: unknown field; a slice has a name, priority, guaranteed and max",
                       word->name);
    if (spec->given & 1U << which)
        return PROBLEM(problem, EINVAL, NULL, "%s: it is given twice", word->name);
    spec->given |= 1U << which;
    if (which == NAME && !slice_name_is_valid(value))
        return PROBLEM(problem, EINVAL, NULL,
                       "name=%.40s: write 1 to %d letters, digits, -, _ and .", value,
                       SLICE_NAME_SIZE - 1);
    if (which == NAME)
        snprintf(spec->name, sizeof(spec->name), "%s", value);
    if (which == PRIORITY && parse_number(value, SLICE_PRIORITIES - 1, &spec->priority) < 0)
        return PROBLEM(problem, EINVAL, NULL, "priority=%.40s: write a number from 0 to %d", value,
                       SLICE_PRIORITIES - 1);
    if (which >= GUARANTEED && parse_rate(value, which == MAX ? &spec->max : &spec->guaranteed) < 0)
        return PROBLEM(problem, EINVAL, NULL, "%s=%.40s: write " RATE_EXPECTED, word->name, value);
    return 0;
}

int slice_check(const struct slice_spec *spec, struct problem *problem)
{
    if (!spec->name[0])
        return PROBLEM(problem, EINVAL, NULL, "name: the slice has none");
    if (spec->max && spec->guaranteed > spec->max)
        return PROBLEM(problem, EINVAL, NULL, "guaranteed: it is above max");
    return 0;
}

/* In a line, a first word without a value is the name. */
static int take_line_word(void *slice, const struct word *word, struct problem *problem)
{
    bool is_name = !((struct slice_spec *)slice)->given && !word->value;

    return slice_take_word(slice, is_name ? &(struct word){"name", word->name} : word, problem);
}

int slice_read(struct slice_spec *spec, char *line, struct problem *problem)
{
    *spec = (struct slice_spec){0};

    int result = words_read(line, take_line_word, spec, problem);

    return result < 0 ? result : slice_check(spec, problem);
}

int slice_find(const char *name)
{
    for (unsigned index = 0; index < MAX_SLICES; index++)
        if (strcmp(policy_slice(index)->name, name) == 0)
            return (int)index;
    return -ENOENT;
}

int slice_find_to_change(const struct slice_spec *spec, struct problem *problem)
{
    int index = slice_find(spec->name);

    if (index < 0 || policy_slice((unsigned)index)->holder == spec->holder)
        return index;
    return PROBLEM(
        problem, EBUSY, NULL,
        policy_slice((unsigned)index)->holder
            ? "a program holds the slice %s, and only it can change that, by udpdk_intent_hold()"
            : "there is a slice %s already, which cannot be held",
        spec->name);
}

int slice_find_or_unused(const struct slice_spec *spec, struct problem *problem)
{
    int index = slice_find_to_change(spec, problem);

    if (index == -ENOENT && (index = slice_find("")) < 0)
        return PROBLEM(problem, ENOSPC, NULL,
                       "there can be %d slices beside the default one, and %s is one more",
                       MAX_SLICES - 1, spec->name);
    return index;
}
