/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading a set or map of nftables. */
#include "lib/monitor/nft.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_ELEMENTS = 1 << 16 };

size_t nft_read_value(const struct nlattr *data, uint8_t value[NFT_DATA_VALUE_MAXLEN])
{
    const struct nlattr *bytes = attributes_in(data).at[NFTA_DATA_VALUE];
    size_t size = bytes ? mnl_attr_get_payload_len(bytes) : 0;

    memset(value, 0, NFT_DATA_VALUE_MAXLEN);
    if (size == 0 || size > NFT_DATA_VALUE_MAXLEN)
        return 0;
    memcpy(value, mnl_attr_get_payload(bytes), size);
    return size;
}

static void read_description(const struct nlmsghdr *message, void *context)
{
    *(uint32_t *)context =
        attribute_be32(attributes_of(message, sizeof(struct nfgenmsg)).at[NFTA_SET_FLAGS]);
}

static void add_element(struct nft_set *set, const struct nlattr *nest)
{
    struct attributes attributes = attributes_in(nest);
    const struct nlattr *data = attributes.at[NFTA_SET_ELEM_DATA];
    const struct nlattr *end = attributes.at[NFTA_SET_ELEM_KEY_END];
    uint32_t flags = attribute_be32(attributes.at[NFTA_SET_ELEM_FLAGS]);
    struct nft_element element = {.ends_interval = flags & NFT_SET_ELEM_INTERVAL_END};

    set->is_known &= !(flags & ~NFT_SET_ELEM_INTERVAL_END) && !attributes.at[NFTA_SET_ELEM_EXPR] &&
                     !attributes.at[NFTA_SET_ELEM_EXPRESSIONS] &&
                     set->elements.count < MAX_ELEMENTS;
    if (!set->is_known)
        return;
    set->key_size = nft_read_value(attributes.at[NFTA_SET_ELEM_KEY], element.first);
    set->is_field_wise |= end != NULL;
    nft_read_value(end ? end : attributes.at[NFTA_SET_ELEM_KEY], element.last);
    if (data)
        element.data = memcpy(arena_alloc(data->nla_len), data, data->nla_len);
    LIST_ADD(&set->elements, element);
}

static void add_elements(const struct nlmsghdr *message, void *set)
{
    const struct nlattr *list =
        attributes_of(message, sizeof(struct nfgenmsg)).at[NFTA_SET_ELEM_LIST_ELEMENTS];
    const struct nlattr *element;

    if (!list)
        return;
    mnl_attr_for_each_nested (element, list)
        add_element(set, element);
}

/* Where one interval ends and the next begins, the end comes first. */
static int compare_elements(const void *left, const void *right)
{
    const struct nft_element *a = left;
    const struct nft_element *b = right;
    int order = memcmp(a->first, b->first, sizeof(a->first));

    return order ? order : b->ends_interval - a->ends_interval;
}

/* The kernel lists each interval's first key, and the first after it unless there is none. */
static void pair_up(struct nft_set *set)
{
    struct nft_element *all = set->elements.items;
    size_t count = set->elements.count;

    qsort(all, count, sizeof(*all), compare_elements);
    set->elements.count = 0;
    for (size_t i = 0; i < count; i++) {
        if (all[i].ends_interval)
            continue;
        memset(all[i].last, UINT8_MAX, set->key_size);
        if (i + 1 < count) {
            memcpy(all[i].last, all[i + 1].first, set->key_size);
            for (size_t at = set->key_size; at > 0 && all[i].last[at - 1]-- == 0;)
                at--;
        }
        all[set->elements.count++] = all[i];
    }
}

int nft_set_read(const struct nft_table *table, const char *name, struct nft_set *set)
{
    uint32_t flags = 0;
    union netlink_request request;

    nft_begin_dump(&request, NFT_MSG_GETSET, table->family);
    request.header.nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
    mnl_attr_put_strz(&request.header, NFTA_SET_TABLE, table->name);
    mnl_attr_put_strz(&request.header, NFTA_SET_NAME, name);

    int result = query_run(NETLINK_NETFILTER, &request, read_description, &flags);

    if (result < 0 || (flags & (NFT_SET_TIMEOUT | NFT_SET_EVAL)))
        return result;
    nft_begin_dump(&request, NFT_MSG_GETSETELEM, table->family);
    mnl_attr_put_strz(&request.header, NFTA_SET_ELEM_LIST_TABLE, table->name);
    mnl_attr_put_strz(&request.header, NFTA_SET_ELEM_LIST_SET, name);
    set->is_known = true;
    result = query_run(NETLINK_NETFILTER, &request, add_elements, set);
    set->is_field_wise |= !(flags & NFT_SET_INTERVAL) || (flags & NFT_SET_CONCAT);
    if (!set->is_field_wise && set->elements.count > 0)
        pair_up(set);
    return result;
}
