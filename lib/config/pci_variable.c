/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/config/pci_variable.h"

#include "lib/base/scan.h"

#include <fnmatch.h>
#include <stdlib.h>

#define PREFIX "$PCIDEVICE_"
/* The plugin replaces the dots of a resource's name, and leaves its dashes. */
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"
#define HEX "[[:xdigit:]]"

enum { MAX_INDEX = 255, NO_INDEX = MAX_INDEX + 1 };

struct reference {
    char name[256];
    uint32_t index;
    const char *arguments; /* with their comma, or empty */
};

static int read_reference(const char *text, struct reference *reference)
{
    if (strncmp(text, PREFIX, strlen(PREFIX)) != 0)
        return -EINVAL;

    size_t length = strspn(++text, NAME_CHARACTERS);

    if (length < strlen(PREFIX) || length >= sizeof(reference->name))
        return -EINVAL;
    *reference = (struct reference){.index = NO_INDEX};
    memcpy(reference->name, text, length);
    text += length;
    if (scan_skip(&text, "[") &&
        (scan_decimal(&text, 0, MAX_INDEX, &reference->index) < 0 || !scan_skip(&text, "]")))
        return -EINVAL;
    reference->arguments = text;
    return *text && *text != ',' ? -EINVAL : 0;
}

bool pci_variable_is_well_formed(const char *device)
{
    return read_reference(device, &(struct reference){0}) == 0;
}

static int pick_address(const struct reference *reference, const char *list, char *address,
                        size_t size, struct problem *problem)
{
    unsigned count = 0;

    for (const char *next = list; next; count++) {
        const char *comma = strchr(next, ',');

        if (count == 0 || count == reference->index)
            snprintf(address, size, "%.*s", (int)strcspn(next, ","), next);
        next = comma ? comma + 1 : NULL;
    }
    if (reference->index == NO_INDEX && count > 1)
        return PROBLEM(problem, EINVAL, "device",
                       "the variable has %u addresses; choose one with [0] to [%u] after its name",
                       count, count - 1);
    if (reference->index != NO_INDEX && reference->index >= count)
        return PROBLEM(problem, ENODEV, "device",
                       "the variable's last address is [%u]; request more of the resource",
                       count - 1);
    if (fnmatch(HEX "*:" HEX HEX ":" HEX HEX ".[0-7]", address, 0) != 0)
        return PROBLEM(problem, EINVAL, "device",
                       "the variable has '%s', and no PCI address such as 0000:03:02.1; request a "
                       "resource of PCI functions",
                       address);
    return 0;
}

int pci_variable_expand(const char *device, char expanded[DEVICE_TEXT_SIZE],
                        struct problem *problem)
{
    struct reference reference;
    char address[64];

    if (read_reference(device, &reference) < 0)
        return PROBLEM(problem, EINVAL, "device", "write $PCIDEVICE_NAME");

    const char *list = secure_getenv(reference.name);

    if (!list || !list[0])
        return PROBLEM(problem, ENODEV, "device",
                       "the variable is not set; request the resource for this container, or start "
                       "the daemon that has it first");
    if (list[0] == '{')
        return PROBLEM(problem, EINVAL, "device",
                       "the variable has JSON; name the one without _INFO");

    int result = pick_address(&reference, list, address, sizeof(address), problem);

    if (result == 0 && snprintf(expanded, DEVICE_TEXT_SIZE, "%s%s", address, reference.arguments) >=
                           DEVICE_TEXT_SIZE)
        return PROBLEM(problem, EINVAL, "device", "with the address it has over %d bytes",
                       DEVICE_TEXT_SIZE - 1);
    return result;
}
