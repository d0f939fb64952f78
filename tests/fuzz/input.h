/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading the fuzzer's bytes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* What is left of the fuzzer's bytes. */
struct input {
    const uint8_t *data;
    size_t size;
};

/* Zero past the end. */
uint8_t take_byte(struct input *input);
uint16_t take_word(struct input *input);

/* As many bytes as a word in front of them says, as far as they and `room` go. Returns how many. */
size_t take_chunk(struct input *input, void *bytes, size_t room);
