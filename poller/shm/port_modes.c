/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/port_modes.h"

#include <string.h>

#define AS_NAME(mode, name) name,
#define AS_LISTED(mode, name) name ", "

_Static_assert(sizeof(PORT_MODES(AS_LISTED)) <= PORT_MODES_TEXT_SIZE, "all names fit");

const char *const port_mode_names[PORT_MODE_COUNT] = {PORT_MODES(AS_NAME)};

const char *port_modes_text(unsigned modes, char text[PORT_MODES_TEXT_SIZE])
{
    char *end = stpcpy(text, "");

    for (unsigned i = 0; i < PORT_MODE_COUNT; i++)
        if (modes & 1U << i)
            end = stpcpy(stpcpy(end, end > text ? ", " : ""), port_mode_names[i]);
    return text;
}
