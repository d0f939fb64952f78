/* SPDX-License-Identifier: BSD-3-Clause */
/* What a rule of nftables has loaded into its registers, as far as that can be told beforehand. */
#pragma once

#include "lib/monitor/nft.h"

enum { REGISTER_BYTES = (NFT_REG_MAX + 1) * NFT_REG_SIZE };

/* By the offset of each byte. There is room for a value that overruns the last register. */
struct registers {
    struct cell {
        enum field field;
        uint8_t index; /* of the byte within the field */
        uint8_t mask;
        bool is_constant; /* its field is FIELD_UNKNOWN */
        uint8_t value;
    } cells[REGISTER_BYTES + NFT_DATA_VALUE_MAXLEN];
};

/* The cells from the register that the attribute names. */
struct cell *registers_at(struct registers *registers, const struct nlattr *number);

void cells_forget(struct cell *cells, size_t size);

/* Runs an expression that only writes a register. False if it is not one. */
bool registers_load(struct registers *registers, int family, const char *name,
                    const struct attributes *expression);

/* The value of a register that holds a constant. */
bool cells_constant(const struct cell *cells, size_t size, bits *value);

/* Bytes that follow each other in one field. */
struct span {
    enum field field;
    size_t offset; /* among the cells */
    size_t size;
    unsigned shift; /* the bits of the field that come before it */
    bits mask;
};

/* Returns how many the cells make. */
size_t cells_spans(const struct cell *cells, size_t size, struct span spans[NFT_DATA_VALUE_MAXLEN]);

/* The span's part of a value that is compared with the cells. */
bits span_value(const struct span *span, const uint8_t *value);
