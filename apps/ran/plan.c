/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/ran/plan.h"

#include "apps/common/cli.h"
#include "apps/common/pfcp_numbers.h"
#include "apps/ran/probe.h"

#include <arpa/inet.h>
#include <getopt.h>
#include <stdlib.h>

enum { MOST_SESSIONS = 1 << 24, LARGEST_SIZE = 9000 };

#define FLOOD 1e9

static const char help[] =
    "Usage: udpdk-ran -c FILE --upf ADDRESS [OPTION]...\n"
    "  or:  udpdk-ran -c FILE -f mirror [--dn ADDRESS] [--ue PREFIX]\n"
    "Loads a 5G UPF as SMF, gNB and UEs, or mirrors their packets as the data network.\n"
    "A RATE is a second's, such as 500, 20k or 1.5M, or max.\n"
    "\n"
    "  -c, --config FILE      udpdk's configuration (default: $UDPDK_CONFIG)\n"
    "  -f, --function WHICH   load (the default), mirror, or both in one process\n"
    "      --upf ADDRESS      the UPF's N4, with an optional :PORT\n"
    "      --n3 ADDRESS       its N3, if it chooses no F-TEIDs and does not say (default: --upf)\n"
    "      --gnb ADDRESS      our N3 (default: the route's source)\n"
    "      --ue PREFIX        the UEs' addresses (default: 10.60.0.0/14)\n"
    "      --dn ADDRESS       where the UEs send to; a mirror takes a prefix too (default: "
    "198.18.0.1)\n"
    "      --dnn NAME         the network instance (default: internet)\n"
    "      --mbr RATE         each session's most bits, each way (default: no limit)\n"
    "  -n, --sessions N       sessions that stay, and carry the data (default: 1000)\n"
    "      --churn RATE       further sessions that come, are modified, and go (default: 0)\n"
    "      --hold SECS        how long each of those stays (default: 0)\n"
    "  -u, --uplink RATE      packets from all UEs (default: 10k)\n"
    "  -d, --downlink RATE    packets to them, at most 32 times as many (default: --uplink)\n"
    "      --step RATE        add this to the uplink each interval; the downlink keeps its ratio\n"
    "      --heavy USERS:SHARE  so many per cent of the UEs have so many of the packets, such as "
    "10:90\n"
    "  -s, --size LIST        IP packets' bytes, 64 to 9000, used in turn (default: 64)\n"
    "      --downlink-size LIST  the same for the downlink (default: --size)\n"
    "  -t, --duration SECS    0 runs until Ctrl-C (default: 10)\n"
    "  -i, --interval SECS    between lines, 0.01 or more (default: 1)\n"
    "      --csv, --json      print that in place of a table\n"
    "  -h, --help             print this\n"
    "      --version          print the version\n";

static const struct option options[] = {
#define VALUE(name, letter)                   \
    {                                         \
        name, required_argument, NULL, letter \
    }
    VALUE("config", 'c'),
    VALUE("function", 'f'),
    VALUE("upf", 'U'),
    VALUE("n3", '3'),
    VALUE("gnb", 'G'),
    VALUE("ue", 'E'),
    VALUE("dn", 'D'),
    VALUE("dnn", 'N'),
    VALUE("mbr", 'M'),
    VALUE("sessions", 'n'),
    VALUE("churn", 'C'),
    VALUE("hold", 'O'),
    VALUE("uplink", 'u'),
    VALUE("downlink", 'd'),
    VALUE("step", 'S'),
    VALUE("heavy", 'H'),
    VALUE("size", 's'),
    VALUE("downlink-size", 'Z'),
    VALUE("duration", 't'),
    VALUE("interval", 'i'),
    {"csv", no_argument, NULL, 'V'},
    {"json", no_argument, NULL, 'J'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, OPTION_VERSION},
    {0}};

static double parse_rate(const char *option, const char *text, double most)
{
    static const char units[] = "kKmMgG";
    char *end;
    double rate = strtod(text, &end);
    const char *unit = end > text && *end ? strchr(units, *end) : NULL;

    if (strcmp(text, "max") == 0)
        return most;
    for (long thousands = unit ? (unit - units) / 2 + 1 : 0; thousands > 0; thousands--)
        rate *= 1000;
    if (end == text || end[unit != NULL] || !(rate >= 0 && rate <= most))
        usage_error("%s takes a rate up to %.0fG, such as 500, 20k or 1.5M, not '%s'", option,
                    most / 1e9, text);
    return rate;
}

static struct prefix parse_prefix(const char *option, const char *text)
{
    struct prefix prefix;

    if (!prefix_read(text, &prefix) || prefix.family != AF_INET)
        usage_error("%s takes an IPv4 address with an optional /LENGTH, not '%s'", option, text);
    return prefix;
}

static in_addr_t parse_host(const char *option, const char *text)
{
    in_addr_t address;

    if (inet_pton(AF_INET, text, &address) != 1)
        usage_error("%s takes an IPv4 address, such as 192.0.2.1, not '%s'", option, text);
    return address;
}

static struct sizes parse_sizes(const char *option, char *text)
{
    struct sizes sizes = {0};

    while (text) {
        if (sizes.count == MAX_SIZES)
            usage_error("%s takes at most %d sizes", option, MAX_SIZES);
        sizes.of[sizes.count++] =
            (uint16_t)parse_count(option, strsep(&text, ","), sizeof(struct probe), LARGEST_SIZE);
    }
    return sizes;
}

static void take_traffic_option(struct plan *plan, int option, char *text)
{
    if (option == 'u') {
        plan->uplink = parse_rate("--uplink", text, FLOOD);
    } else if (option == 'd') {
        plan->downlink = parse_rate("--downlink", text, FLOOD);
    } else if (option == 'S') {
        plan->step = parse_rate("--step", text, FLOOD);
    } else if (option == 's') {
        plan->uplink_sizes = parse_sizes("--size", text);
    } else if (option == 'Z') {
        plan->downlink_sizes = parse_sizes("--downlink-size", text);
    } else if (option == 'H') {
        if (!strchr(text, ':'))
            usage_error("--heavy takes USERS:SHARE in per cent, such as 10:90, not '%s'", text);
        plan->heavy_users = (unsigned)parse_count("--heavy", strsep(&text, ":"), 1, 99);
        plan->heavy_share = (unsigned)parse_count("--heavy", text, 1, 100);
    } else if (option == 't') {
        plan->duration = parse_seconds("--duration", text);
    } else if (option == 'i') {
        plan->interval = parse_seconds("--interval", text);
    } else {
        bad_option();
    }
}

static void take_session_option(struct plan *plan, int option, char *text)
{
    if (option == 'U')
        parse_address("--upf", text, &plan->upf);
    else if (option == '3')
        plan->n3 = parse_host("--n3", text);
    else if (option == 'G')
        plan->gnb = parse_host("--gnb", text);
    else if (option == 'E')
        plan->ues = parse_prefix("--ue", text);
    else if (option == 'D')
        plan->dn = parse_prefix("--dn", text);
    else if (option == 'N')
        plan->dnn = text;
    else if (option == 'M')
        plan->mbr_kbps = (uint64_t)(parse_rate("--mbr", text, 1000 * FLOOD) + 999) / 1000;
    else if (option == 'n')
        plan->sessions = (uint32_t)parse_count("--sessions", text, 0, MOST_SESSIONS);
    else if (option == 'C')
        plan->churn = parse_rate("--churn", text, FLOOD);
    else if (option == 'O')
        plan->hold = parse_seconds("--hold", text);
    else
        take_traffic_option(plan, option, text);
}

static void complete(struct plan *plan)
{
    if (plan->downlink < 0)
        plan->downlink = plan->uplink;
    else if (plan->downlink == FLOOD && plan->uplink * MAX_REPLIES < FLOOD)
        plan->downlink = plan->uplink * MAX_REPLIES;
    if (plan->downlink_sizes.count == 0)
        plan->downlink_sizes = plan->uplink_sizes;
    if (!plan->loads)
        return;
    if (plan->upf.sin_addr.s_addr == INADDR_ANY)
        usage_error("give --upf ADDRESS, or -f mirror");
    if (plan->downlink > plan->uplink * MAX_REPLIES)
        usage_error("an uplink packet asks for at most %d; give --uplink %.0f or more", MAX_REPLIES,
                    plan->downlink / MAX_REPLIES + 0.5);
    if (plan->uplink == FLOOD && plan->downlink > 0 && plan->downlink < FLOOD)
        usage_error("the downlink is a ratio to the uplink; with --uplink max, give 0 or max");
    if (plan->sessions + (plan->churn > 0) > plan_ue_count(plan))
        usage_error("--ue has room for %u sessions; give a shorter prefix", plan_ue_count(plan));
    if (plan->interval < 0.01)
        usage_error("--interval takes 0.01 seconds or more");
    if (!plan->dnn[0] || strlen(plan->dnn) > MAX_DNN)
        usage_error("--dnn takes 1 to %d bytes", MAX_DNN);
}

struct plan plan_read(int argc, char *argv[])
{
    struct plan plan = {
        .upf = {AF_INET, htons(PFCP_PORT), {0}, {0}},
        .ues = parse_prefix("", "10.60.0.0/14"),
        .dn = parse_prefix("", "198.18.0.1"),
        .dnn = "internet",
        .sessions = 1000,
        .uplink = 10000,
        .downlink = -1,
        .uplink_sizes = {{64}, 1},
        .duration = 10,
        .interval = 1,
    };
    const char *function = "load";

    for (int option;
         (option = getopt_long(argc, argv, "c:f:n:u:d:s:t:i:h", options, NULL)) != -1;) {
        if (option == 'h')
            exit(fputs(help, stdout) < 0);
        else if (option == OPTION_VERSION)
            print_version();
        else if (option == 'c')
            plan.config = optarg;
        else if (option == 'f')
            function = optarg;
        else if (option == 'V' || option == 'J')
            plan.format = option == 'V' ? FORMAT_CSV : FORMAT_JSON;
        else
            take_session_option(&plan, option, optarg);
    }
    if (optind < argc)
        usage_error("unexpected argument '%s'", argv[optind]);
    plan.loads = strcmp(function, "load") == 0 || strcmp(function, "both") == 0;
    plan.mirrors = strcmp(function, "mirror") == 0 || strcmp(function, "both") == 0;
    if (!plan.loads && !plan.mirrors)
        usage_error("give -f load, -f mirror or -f both");
    complete(&plan);
    return plan;
}

static in_addr_t address_in(const struct prefix *prefix, uint32_t offset)
{
    in_addr_t first;

    memcpy(&first, prefix->bytes, sizeof(first));
    return htonl(ntohl(first) + offset);
}

/* The first address is left out, unless it is the only one. */

uint32_t plan_ue_count(const struct plan *plan)
{
    return plan->ues.length == 32 ? 1 : UINT32_MAX >> plan->ues.length;
}

in_addr_t plan_ue_address(const struct plan *plan, uint32_t ue)
{
    return address_in(&plan->ues, ue + (plan->ues.length < 32));
}

in_addr_t plan_dn_address(const struct plan *plan)
{
    return address_in(&plan->dn, plan->dn.length < 32);
}
