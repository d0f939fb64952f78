/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/pktgen/users.h"

#include "apps/common/cli.h"

#include <endian.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <string.h>
#include <udpdk/gtpu.h>

enum {
    VXLAN_PORT = 4789,
    FIRST_VNI = 1000,
    FIRST_SERVICE_PORT = 5000,
    TRAILER_MARK = 0x7564,
    IP_AND_UDP = sizeof(struct iphdr) + sizeof(struct udphdr),
    GTPU_SIZE = 8,
    VXLAN_SIZE = 8 + 14, /* with the inner Ethernet header */
};

#define DATA_NETWORK 0xc6336401 /* 198.51.100.1 */
#define FIRST_USER 0x0a000000   /* 10.0.0.0 */
#define GNB 0xcb007101          /* 203.0.113.1, in VXLAN; the UPF is the next */

bool users_take_option(struct users *users, int option)
{
    if (option == OPTION_TUNNEL && strcmp(optarg, "gtpu") != 0 && strcmp(optarg, "vxlan") != 0)
        usage_error("--tunnel takes gtpu or vxlan, not '%s'", optarg);
    if (option == OPTION_TUNNEL)
        users->tunnel = strcmp(optarg, "gtpu") == 0 ? TUNNEL_GTPU : TUNNEL_VXLAN;
    else if (option == OPTION_SLICES)
        users->slices = (unsigned)parse_count("--slices", optarg, 1, MAX_SLICES);
    else if (option == OPTION_USERS)
        users->users = (unsigned)parse_count("--users", optarg, 1, MAX_USERS);
    else if (option == OPTION_SERVICES)
        users->services = (unsigned)parse_count("--services", optarg, 1, MAX_SERVICES);
    else
        return false;
    return true;
}

/* Without a UDP checksum. */
static void write_ip_and_udp(uint8_t *out, uint32_t from, uint32_t to, uint16_t port, uint8_t tos,
                             size_t length)
{
    uint32_t sum = (0x4500U | tos) + (uint32_t)length + (IPDEFTTL << 8 | IPPROTO_UDP) +
                   (from >> 16) + (from & 0xffff) + (to >> 16) + (to & 0xffff);

    sum = (sum & 0xffff) + (sum >> 16);

    struct iphdr ip = {.ihl = 5,
                       .version = 4,
                       .tos = tos,
                       .tot_len = htons((uint16_t)length),
                       .ttl = IPDEFTTL,
                       .protocol = IPPROTO_UDP,
                       .check = htons((uint16_t) ~(sum + (sum >> 16))),
                       .saddr = htonl(from),
                       .daddr = htonl(to)};
    struct udphdr udp = {
        .source = htons(port), .dest = htons(port), .len = htons((uint16_t)(length - sizeof(ip)))};

    memcpy(mempcpy(out, &ip, sizeof(ip)), &udp, sizeof(udp));
}

static void make_headers(struct users *users)
{
    static const uint8_t vxlan[VXLAN_SIZE] = {8, [8] = 2, [13] = 2, [14] = 2, [19] = 1, [20] = 8};
    uint8_t *gtpu = users->headers + users->header_size - IP_AND_UDP - GTPU_SIZE;

    if (users->tunnel == TUNNEL_VXLAN)
        write_ip_and_udp(mempcpy(users->headers, vxlan, sizeof(vxlan)), GNB, GNB + 1,
                         UDPDK_GTPU_PORT, 0, users->size - VXLAN_SIZE);
    udpdk_gtpu_write(
        gtpu, GTPU_SIZE,
        &(struct udpdk_gtpu){.type = UDPDK_GTPU_G_PDU,
                             .payload_length =
                                 (uint16_t)(users->size - users->header_size + IP_AND_UDP)});
}

void users_settle(struct users *users, struct session *session, size_t *size)
{
    if (!users->tunnel && (users->slices || users->users || users->services))
        usage_error("--slices, --users and --services need --tunnel");
    if (!users->tunnel)
        return;
    users->slices += !users->slices;
    users->users += !users->users;
    users->services += !users->services;
    users->header_size =
        GTPU_SIZE + IP_AND_UDP + (users->tunnel == TUNNEL_VXLAN ? VXLAN_SIZE + IP_AND_UDP : 0);
    users->size = *size = session->size ? *size : users->header_size + sizeof(struct trailer);
    users->has_trailer = *size >= users->header_size + sizeof(struct trailer);
    if (*size < users->header_size)
        usage_error("--size must be at least %zu, for the tunnel's headers", users->header_size);
    session->usual_port = users->tunnel == TUNNEL_VXLAN ? VXLAN_PORT : UDPDK_GTPU_PORT;
    make_headers(users);
}

void users_write(const struct users *users, uint8_t *payload, uint32_t stream, uint64_t number,
                 uint64_t now_ns)
{
    uint32_t flow = (uint32_t)(number % ((uint64_t)users->slices * users->services * users->users));
    uint32_t slice = flow % users->slices;
    uint32_t service = flow / users->slices % users->services;
    uint32_t user = flow / users->slices / users->services;
    uint8_t *inner = payload + users->header_size - IP_AND_UDP;

    memcpy(payload, users->headers, users->header_size - IP_AND_UDP);
    if (users->tunnel == TUNNEL_VXLAN)
        memcpy(payload + sizeof(uint32_t), &(uint32_t){htonl((FIRST_VNI + slice) << 8)},
               sizeof(uint32_t));
    memcpy(inner - sizeof(uint32_t), &(uint32_t){htonl(slice * users->users + user + 1)},
           sizeof(uint32_t));
    write_ip_and_udp(inner, FIRST_USER + (slice << 16 | user), DATA_NETWORK,
                     (uint16_t)(FIRST_SERVICE_PORT + service),
                     (uint8_t)(lane_of_service(service) << 5),
                     users->size - users->header_size + IP_AND_UDP);
    if (users->has_trailer)
        memcpy(payload + users->size - sizeof(struct trailer),
               &(struct trailer){htobe64(number), htobe64(now_ns), stream, (uint8_t)users->slices,
                                 (uint8_t)users->services, htons(TRAILER_MARK)},
               sizeof(struct trailer));
}

bool trailer_read(struct trailer *trailer, const uint8_t *payload, size_t length)
{
    if (length < GTPU_SIZE + IP_AND_UDP + sizeof(*trailer))
        return false;
    memcpy(trailer, payload + length - sizeof(*trailer), sizeof(*trailer));
    trailer->number = be64toh(trailer->number);
    trailer->sent_ns = be64toh(trailer->sent_ns);
    return trailer->mark == htons(TRAILER_MARK) && trailer->slices - 1U < MAX_SLICES &&
           trailer->services - 1U < MAX_SERVICES;
}
