/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/fuzz/input.h"

#include <string.h>
#include <sys/param.h>

uint8_t take_byte(struct input *input)
{
    if (input->size == 0)
        return 0;
    input->size--;
    return *input->data++;
}

uint16_t take_word(struct input *input)
{
    unsigned high = take_byte(input);

    return (uint16_t)(high << 8 | take_byte(input));
}

size_t take_chunk(struct input *input, void *bytes, size_t room)
{
    size_t wanted = take_word(input);
    size_t length = MIN(wanted, room);

    length = MIN(length, input->size);
    memcpy(bytes, input->data, length);
    input->data += length;
    input->size -= length;
    return length;
}
