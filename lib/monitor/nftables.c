/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading the tables and chains of nftables, which are also those of iptables-nft. */
#include "lib/monitor/nft.h"

#include <errno.h>
#include <search.h>
#include <string.h>

struct object {
    const char *key;
    bool is_read;
    union {
        struct chain chain;
        struct nft_set set;
    };
};

static int compare_objects(const void *left, const void *right)
{
    return strcmp(((const struct object *)left)->key, ((const struct object *)right)->key);
}

static void leave_in_arena(void *object)
{
    (void)object;
}

/* Creates it if there is none. */
static struct object *find_object(const struct nft_table *table, char kind, const char *name)
{
    struct object *fresh = arena_alloc(sizeof(*fresh));

    fresh->key =
        arena_format("%c%u %zu %s%s", kind, table->family, strlen(name), name, table->name);

    struct object **found = tsearch(fresh, &table->reader->objects, compare_objects);

    if (!found)
        table->reader->error = -ENOMEM;
    return found ? *found : fresh;
}

struct chain *nft_chain(const struct nft_table *table, const char *name)
{
    static const char *const families[NFPROTO_NUMPROTO] = {[NFPROTO_INET] = "inet",
                                                           [NFPROTO_IPV4] = "ip",
                                                           [NFPROTO_IPV6] = "ip6",
                                                           [NFPROTO_NETDEV] = "netdev"};
    struct chain *chain = &find_object(table, 'c', name)->chain;

    if (!chain->place)
        chain->place = arena_format("chain %.50s of the firewall's table %s %.50s", name,
                                    families[table->family], table->name);
    return chain;
}

const struct nft_set *nft_set(const struct nft_table *table, const char *name)
{
    struct object *object = find_object(table, 's', name);
    int result = object->is_read ? 0 : nft_set_read(table, name, &object->set);

    object->is_read = true;
    if (table->reader->error == 0)
        table->reader->error = result;
    return &object->set;
}

void nft_begin_dump(union netlink_request *request, enum nf_tables_msg_types type, uint8_t family)
{
    struct nfgenmsg *header = netlink_begin(request, (uint16_t)(NFNL_SUBSYS_NFTABLES << 8 | type),
                                            NLM_F_DUMP, sizeof(*header));

    header->nfgen_family = family;
}

/* False for a hook that no datagram of a local socket passes. */
static bool read_hook(uint8_t family, uint32_t number, enum hook *hook)
{
    static const enum hook hooks[] = {
        [NF_INET_PRE_ROUTING] = HOOK_PREROUTING,   [NF_INET_LOCAL_IN] = HOOK_INPUT,
        [NF_INET_LOCAL_OUT] = HOOK_OUTPUT,         [NF_INET_INGRESS] = HOOK_INGRESS,
        [NF_INET_POST_ROUTING] = HOOK_POSTROUTING,
    };

    if (family == NFPROTO_NETDEV)
        *hook = number == NF_NETDEV_INGRESS ? HOOK_INGRESS : HOOK_EGRESS;
    else
        *hook = number < MNL_ARRAY_SIZE(hooks) ? hooks[number] : HOOK_INGRESS;
    return family == NFPROTO_NETDEV || number != NF_INET_FORWARD;
}

/* Another attribute than a name is the start of one. */
static struct range device_range(const struct nlattr *device, uint16_t name_type)
{
    size_t length = strnlen(mnl_attr_get_payload(device), mnl_attr_get_payload_len(device));

    return range_of_prefix(bits_from(mnl_attr_get_payload(device), length),
                           mnl_attr_get_type(device) == name_type ? 128 : 8 * length);
}

static void limit_to_devices(struct ruleset *ruleset, struct base_chain *base,
                             const struct attributes *hook)
{
    struct test test = {base->hook == HOOK_INGRESS ? FIELD_IN_NAME : FIELD_OUT_NAME, ALL_BITS, {0}};
    const struct nlattr *device;

    if (hook->at[NFTA_HOOK_DEVS]) {
        mnl_attr_for_each_nested (device, hook->at[NFTA_HOOK_DEVS])
            LIST_ADD(&test.ranges, device_range(device, NFTA_DEVICE_NAME));
    } else if (hook->at[NFTA_HOOK_DEV]) {
        LIST_ADD(&test.ranges, device_range(hook->at[NFTA_HOOK_DEV], NFTA_HOOK_DEV));
    }
    if (test.ranges.count > 0)
        ruleset_test(ruleset, &base->tests, test, false);
}

static void add_chain(const struct nft_table *table, const struct attributes *chain)
{
    struct ruleset *ruleset = table->reader->ruleset;
    struct attributes hook = attributes_in(chain->at[NFTA_CHAIN_HOOK]);
    struct base_chain base = {
        .chain = nft_chain(table, attribute_text(chain->at[NFTA_CHAIN_NAME])),
        .priority = (int)attribute_be32(hook.at[NFTA_HOOK_PRIORITY]),
        .drops = attribute_be32(chain->at[NFTA_CHAIN_POLICY]) != NF_ACCEPT,
    };

    if (!chain->at[NFTA_CHAIN_HOOK] ||
        !read_hook(table->family, attribute_be32(hook.at[NFTA_HOOK_HOOKNUM]), &base.hook))
        return;
    ruleset->has_nat_chains |= strcmp(attribute_text(chain->at[NFTA_CHAIN_TYPE]), "nat") == 0;
    limit_to_devices(ruleset, &base, &hook);
    LIST_ADD(&ruleset->bases, base);
}

/* A set that a rule fills has no flag that says so, if it is older than the rule. */
static void forget_filled_sets(const struct nft_table *table, const struct nlattr *expressions)
{
    const struct nlattr *element;

    if (!expressions)
        return;
    mnl_attr_for_each_nested (element, expressions) {
        struct attributes parts = attributes_in(element);

        if (strcmp(attribute_text(parts.at[NFTA_EXPR_NAME]), "dynset") != 0)
            continue;

        struct attributes update = attributes_in(parts.at[NFTA_EXPR_DATA]);

        find_object(table, 's', attribute_text(update.at[NFTA_DYNSET_SET_NAME]))->is_read = true;
    }
}

struct members LIST_OF(struct attributes);

/* Chains and rules both name their table first. */
static int list_members(const struct nft_table *table, enum nf_tables_msg_types type,
                        struct members *members)
{
    struct messages messages = {0};
    union netlink_request request;

    nft_begin_dump(&request, type, table->family);
    mnl_attr_put_strz(&request.header, NFTA_RULE_TABLE, table->name);

    int result = query_collect(NETLINK_NETFILTER, &request, &messages);

    LIST_EACH (message, &messages) {
        struct attributes member = attributes_of(*message, sizeof(struct nfgenmsg));

        if (strcmp(attribute_text(member.at[NFTA_RULE_TABLE]), table->name) == 0)
            LIST_ADD(members, member);
    }
    return result;
}

static int add_table(struct nft_reader *reader, const struct nlmsghdr *message)
{
    const struct nfgenmsg *header = mnl_nlmsg_get_payload(message);
    struct attributes attributes = attributes_of(message, sizeof(*header));
    struct nft_table table = {reader, header->nfgen_family,
                              attribute_text(attributes.at[NFTA_TABLE_NAME])};
    uint8_t own = reader->ruleset->family == AF_INET ? NFPROTO_IPV4 : NFPROTO_IPV6;

    /* A bridge's tables see udpdk's frames as they do the kernel's. */
    if ((table.family != own && table.family != NFPROTO_INET && table.family != NFPROTO_NETDEV) ||
        (attribute_be32(attributes.at[NFTA_TABLE_FLAGS]) & NFT_TABLE_F_DORMANT))
        return 0;

    struct members chains = {0};
    struct members rules = {0};
    int result = list_members(&table, NFT_MSG_GETCHAIN, &chains);

    if (result == 0)
        result = list_members(&table, NFT_MSG_GETRULE, &rules);
    LIST_EACH (chain, &chains)
        add_chain(&table, chain);
    LIST_EACH (rule, &rules)
        forget_filled_sets(&table, rule->at[NFTA_RULE_EXPRESSIONS]);
    LIST_EACH (rule, &rules)
        nft_add_rule(&table, nft_chain(&table, attribute_text(rule->at[NFTA_RULE_CHAIN])),
                     rule->at[NFTA_RULE_EXPRESSIONS]);
    return result;
}

int nftables_read(struct ruleset *ruleset)
{
    struct nft_reader reader = {.ruleset = ruleset};
    struct messages tables = {0};
    union netlink_request request;

    nft_begin_dump(&request, NFT_MSG_GETTABLE, NFPROTO_UNSPEC);

    int result = query_collect(NETLINK_NETFILTER, &request, &tables);

    if (result == -EPROTONOSUPPORT || result == -EINVAL)
        return 0; /* this kernel has no nftables */
    for (size_t i = 0; i < tables.count && result == 0; i++)
        result = add_table(&reader, tables.items[i]);
    tdestroy(reader.objects, leave_in_arena);
    return result < 0 ? result : reader.error;
}
