/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading the tables of iptables-legacy and ip6tables-legacy. */
#include "lib/monitor/xtables.h"

#include <netinet/in.h>
#include <netinet/ip.h>

#include <errno.h>
#include <fcntl.h>
#include <linux/netfilter_ipv4/ip_tables.h>
#include <linux/netfilter_ipv6/ip6_tables.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A table is read whole at every poll. */
enum { MAX_TABLE_BYTES = 1 << 20 };

_Static_assert(sizeof(struct ipt_getinfo) == sizeof(struct ip6t_getinfo) &&
                   sizeof(struct ipt_get_entries) == sizeof(struct ip6t_get_entries),
               "the families differ only in their entries");

struct table {
    int family;
    struct ipt_getinfo info;
    char *entries;
};

/* An entry of either family. */
struct entry {
    size_t size;
    const char *matches;
    const struct xt_entry_target *target;
    struct xt_counters *counters;
    bits source, source_mask, destination, destination_mask;
    bits in, in_mask, out, out_mask;
    uint8_t protocol; /* zero: any */
    uint8_t inversions;
    bool is_goto;
    bool is_for_fragments;
};

#define ENTRY_FROM(raw, ip, source_size)                                                        \
    (struct entry)                                                                              \
    {                                                                                           \
        .size = (raw)->next_offset, .matches = (const char *)(raw)->elems,                      \
        .target = (const void *)((const char *)(raw) + (raw)->target_offset),                   \
        .counters = &(raw)->counters, .source = bits_from(&(ip)->src, source_size),             \
        .source_mask = bits_from(&(ip)->smsk, source_size),                                     \
        .destination = bits_from(&(ip)->dst, source_size),                                      \
        .destination_mask = bits_from(&(ip)->dmsk, source_size),                                \
        .in = bits_from((ip)->iniface, IFNAMSIZ),                                               \
        .in_mask = bits_from((ip)->iniface_mask, IFNAMSIZ),                                     \
        .out = bits_from((ip)->outiface, IFNAMSIZ),                                             \
        .out_mask = bits_from((ip)->outiface_mask, IFNAMSIZ), .protocol = (uint8_t)(ip)->proto, \
        .inversions = (ip)->invflags                                                            \
    }

static struct entry entry_at(const struct table *table, size_t offset)
{
    struct ipt_entry *v4 = (void *)(table->entries + offset);
    struct ip6t_entry *v6 = (void *)v4;
    struct entry entry;

    if (table->family == AF_INET) {
        entry = ENTRY_FROM(v4, &v4->ip, sizeof(struct in_addr));
        entry.is_goto = v4->ip.flags & IPT_F_GOTO;
        entry.is_for_fragments = v4->ip.flags & IPT_F_FRAG;
    } else {
        entry = ENTRY_FROM(v6, &v6->ipv6, sizeof(struct in6_addr));
        entry.is_goto = v6->ipv6.flags & IP6T_F_GOTO;
        entry.protocol = v6->ipv6.flags & IP6T_F_PROTO ? entry.protocol : 0;
    }
    return entry;
}

static int fetch(struct table *table)
{
    /* The options are netfilter's, which any socket of the family but a raw IPv6 one passes on. */
    static int sockets[] = {-1, -1};
    int *kept = &sockets[table->family == AF_INET6];

    if (*kept < 0 && (*kept = socket(table->family, SOCK_DGRAM | SOCK_CLOEXEC, 0)) < 0)
        return -errno;

    int fd = *kept;
    int level = table->family == AF_INET ? SOL_IP : SOL_IPV6;
    socklen_t size = sizeof(table->info);
    int result = getsockopt(fd, level, IPT_SO_GET_INFO, &table->info, &size) < 0 ? -errno : 0;

    if (result == 0 && table->info.size > MAX_TABLE_BYTES)
        result = -E2BIG;
    if (result == 0) {
        size = sizeof(struct ipt_get_entries) + table->info.size;

        struct ipt_get_entries *all = arena_alloc(size);

        memcpy(all->name, table->info.name, sizeof(all->name));
        all->size = table->info.size;
        table->entries = (char *)all->entrytable;
        result = getsockopt(fd, level, IPT_SO_GET_ENTRIES, all, &size) < 0 ? -errno : 0;
    }
    return result;
}

/*
 * Only root's user and group may list the tables in use. But where iptables-legacy is a module, so
 * is each kind of table, and holds a reference to it: with none, no namespace has a table.
 */
static bool is_unused_module(int family)
{
    int fd =
        open(family == AF_INET ? "/sys/module/ip_tables/refcnt" : "/sys/module/ip6_tables/refcnt",
             O_RDONLY | O_CLOEXEC);
    char first = '\0';
    bool is_unused = fd >= 0 && read(fd, &first, 1) == 1 && first == '0';

    if (fd >= 0)
        close(fd);
    return is_unused;
}

/* Visits only the tables in use, since a query for another would create it. */
static int visit_tables(int family, void (*visit)(const struct table *, void *), void *context)
{
    static int lists[] = {-1, -1};
    int *list = &lists[family == AF_INET6];
    struct table table = {.family = family};
    char names[16 * XT_TABLE_MAXNAMELEN];
    int result = 0;

    /* The file appears with the module, and a read fails once that has been removed. */
    ssize_t size = *list < 0 ? -1 : pread(*list, names, sizeof(names) - 1, 0);

    if (size < 0) {
        if (*list >= 0)
            close(*list);
        *list = open(family == AF_INET ? "/proc/self/net/ip_tables_names"
                                       : "/proc/self/net/ip6_tables_names",
                     O_RDONLY | O_CLOEXEC);
        if (*list < 0 && errno == EACCES)
            return is_unused_module(family) ? 0 : -EACCES;
        if (*list < 0 || (size = pread(*list, names, sizeof(names) - 1, 0)) < 0)
            return errno == ENOENT && access("/proc/self/net", F_OK) == 0 ? 0 : -errno;
    }
    names[size] = '\0';
    for (char *rest = names, *name; result == 0 && (name = strsep(&rest, "\n")) && name[0];) {
        snprintf(table.info.name, sizeof(table.info.name), "%.31s", name);
        if ((result = fetch(&table)) == 0)
            visit(&table, context);
    }
    return result;
}

static void add_to_digest(const struct table *table, void *context)
{
    uint64_t *digest = context;

    for (size_t offset = 0; offset < table->info.size;) {
        struct entry entry = entry_at(table, offset);

        *entry.counters = (struct xt_counters){0};
        offset += entry.size;
    }
    for (size_t at = 0; at + sizeof(uint32_t) <= table->info.size; at += sizeof(uint32_t))
        *digest = (*digest ^ *(const uint32_t *)(table->entries + at)) * 0x100000001b3;
}

uint64_t iptables_digest(void)
{
    uint64_t digest = 1;
    int v4 = visit_tables(AF_INET, add_to_digest, &digest);
    int v6 = visit_tables(AF_INET6, add_to_digest, &digest);

    return digest + (uint64_t)v4 * 1000 + (uint64_t)v6;
}

/* Chains by the offset of their first rule. */
struct start {
    size_t offset;
    struct chain *chain;
};

struct starts LIST_OF(struct start);

static struct chain *chain_at(const struct starts *starts, size_t offset)
{
    LIST_EACH (start, starts)
        if (start->offset == offset)
            return start->chain;
    return NULL;
}

static struct chain *add_chain(struct starts *starts, const struct table *table, size_t offset,
                               const char *name)
{
    struct chain *chain = arena_alloc(sizeof(*chain));

    chain->place =
        arena_format("chain %s of %s-legacy's table %s", name,
                     table->family == AF_INET ? "iptables" : "ip6tables", table->info.name);
    LIST_ADD(starts, (struct start){offset, chain});
    return chain;
}

static int verdict_of(const struct entry *entry)
{
    return ((const struct xt_standard_target *)entry->target)->verdict;
}

static void add_base_chains(struct ruleset *ruleset, const struct table *table,
                            struct starts *starts)
{
    static const char *const names[] = {"PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING"};
    static const enum hook hooks[] = {HOOK_PREROUTING, HOOK_INPUT, 0, HOOK_OUTPUT,
                                      HOOK_POSTROUTING};

    for (unsigned i = 0; i < NF_INET_NUMHOOKS; i++) {
        if (!(table->info.valid_hooks & 1U << i))
            continue;

        struct entry policy = entry_at(table, table->info.underflow[i]);
        struct base_chain base = {
            .chain = add_chain(starts, table, table->info.hook_entry[i], names[i]),
            .hook = hooks[i],
            .priority = strcmp(table->info.name, "raw") == 0 ? NF_IP_PRI_RAW : NF_IP_PRI_FILTER,
            .drops = verdict_of(&policy) != -NF_ACCEPT - 1,
        };

        if (i != NF_INET_FORWARD)
            LIST_ADD(&ruleset->bases, base);
    }
}

static struct tests tests_of(struct ruleset *ruleset, const struct entry *entry)
{
    struct tests tests = {0};
    unsigned inverted = entry->inversions;

    ruleset_test_value(ruleset, &tests, FIELD_SOURCE, entry->source_mask, entry->source,
                       inverted & IPT_INV_SRCIP);
    ruleset_test_value(ruleset, &tests, FIELD_DESTINATION, entry->destination_mask,
                       entry->destination, inverted & IPT_INV_DSTIP);
    ruleset_test_value(ruleset, &tests, FIELD_IN_NAME, entry->in_mask, entry->in & entry->in_mask,
                       inverted & IPT_INV_VIA_IN);
    ruleset_test_value(ruleset, &tests, FIELD_OUT_NAME, entry->out_mask,
                       entry->out & entry->out_mask, inverted & IPT_INV_VIA_OUT);
    if (entry->protocol)
        ruleset_test_value(ruleset, &tests, FIELD_PROTOCOL, prefix_bits(8),
                           bits_from(&entry->protocol, 1), inverted & IPT_INV_PROTO);
    if (entry->is_for_fragments)
        ruleset_test_value(ruleset, &tests, FIELD_FRAGMENT, bits_of_port(IP_OFFMASK), 0,
                           !(inverted & IPT_INV_FRAG));
    return tests;
}

/* Matches and targets begin alike. */
static struct extension extension_at(const void *start)
{
    const struct xt_entry_match *match = start;

    return (struct extension){match->u.user.name, match->u.user.revision, match->data,
                              match->u.match_size - sizeof(*match)};
}

static void add_rule(struct ruleset *ruleset, const struct starts *starts, struct chain *chain,
                     const struct entry *entry)
{
    struct rule rule = {.tests = tests_of(ruleset, entry)};
    struct extension target = extension_at(entry->target);

    for (const char *at = entry->matches; at < (const char *)entry->target;) {
        struct extension match = extension_at(at);

        if (!xtables_match(ruleset, &rule.tests, &match))
            chain_touch(chain, rule.tests, "act on");
        at = (const char *)match.data + match.size;
    }
    if (target.name[0]) {
        xtables_target(ruleset, chain, rule.tests, &target);
        return;
    }

    int verdict = verdict_of(entry);

    rule.target = verdict >= 0 ? chain_at(starts, (size_t)verdict) : NULL;
    rule.action = rule.target            ? (entry->is_goto ? ACTION_GOTO : ACTION_JUMP)
                  : verdict == XT_RETURN ? ACTION_RETURN
                                         : ACTION_ACCEPT;
    /* One without a target only counts, and jumps to the next. */
    if (rule.target || verdict == XT_RETURN || verdict == -NF_ACCEPT - 1)
        LIST_ADD(&chain->rules, rule);
    else if (verdict < 0)
        chain_touch(chain, rule.tests, "drop");
}

static bool is_a_policy(const struct table *table, size_t offset)
{
    for (unsigned i = 0; i < NF_INET_NUMHOOKS; i++)
        if ((table->info.valid_hooks & 1U << i) && table->info.underflow[i] == offset)
            return true;
    return false;
}

/* An entry with this target has the name of the user's chain that follows it. */
static bool is_a_heading(const struct entry *entry)
{
    return strcmp(entry->target->u.user.name, XT_ERROR_TARGET) == 0;
}

static void add_table(const struct table *table, void *context)
{
    struct ruleset *ruleset = context;
    struct starts starts = {0};
    struct chain *chain = NULL;
    struct entry entry;

    ruleset->has_nat_chains |= strcmp(table->info.name, "nat") == 0;
    add_base_chains(ruleset, table, &starts);
    for (size_t offset = 0; offset < table->info.size; offset += entry.size) {
        entry = entry_at(table, offset);
        if (is_a_heading(&entry))
            add_chain(&starts, table, offset + entry.size, (const char *)entry.target->data);
    }
    for (size_t offset = 0; offset < table->info.size; offset += entry.size) {
        struct chain *begun = chain_at(&starts, offset);

        entry = entry_at(table, offset);
        chain = begun ? begun : chain;
        if (chain && !is_a_heading(&entry) && !is_a_policy(table, offset))
            add_rule(ruleset, &starts, chain, &entry);
    }
}

int iptables_read(struct ruleset *ruleset)
{
    return visit_tables(ruleset->family, add_table, ruleset);
}
