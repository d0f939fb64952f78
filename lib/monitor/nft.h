/* SPDX-License-Identifier: BSD-3-Clause */
/* What the files that read nftables share. */
#pragma once

#include "lib/monitor/query.h"
#include "lib/monitor/ruleset.h"

#include <netinet/in.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

struct nft_reader {
    struct ruleset *ruleset;
    void *objects; /* chains and sets, for tsearch() */
    int error;     /* the first */
};

struct nft_table {
    struct nft_reader *reader;
    uint8_t family;
    const char *name;
};

/* Keys from `first` to `last`. */
struct nft_element {
    uint8_t first[NFT_DATA_VALUE_MAXLEN];
    uint8_t last[NFT_DATA_VALUE_MAXLEN];
    const struct nlattr *data;
    bool ends_interval;
};

struct nft_set {
    bool is_known;      /* else its elements change unannounced, or are of a kind that we lack */
    bool is_field_wise; /* each field of a key has a range of its own */
    size_t key_size;
    struct LIST_OF(struct nft_element) elements;
};

/* ---- nftables.c ---- */

void nft_begin_dump(union netlink_request *request, enum nf_tables_msg_types type, uint8_t family);
struct chain *nft_chain(const struct nft_table *table, const char *name);
const struct nft_set *nft_set(const struct nft_table *table, const char *name);

/* ---- nft_set.c ---- */

int nft_set_read(const struct nft_table *table, const char *name, struct nft_set *set);

/* Copies the value in a nest of NFTA_DATA attributes, and returns its size. */
size_t nft_read_value(const struct nlattr *data, uint8_t value[NFT_DATA_VALUE_MAXLEN]);

/* ---- nft_rule.c ---- */

void nft_add_rule(const struct nft_table *table, struct chain *chain,
                  const struct nlattr *expressions);
