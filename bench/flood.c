/* SPDX-License-Identifier: BSD-3-Clause */
/* The floods that udpdk-pktgen cannot make: with GSO and GRO, over IPv6, and with IP_PKTINFO. */
#include "apps/common/cli.h"
#include "apps/common/session.h"
#include "apps/common/timing.h"

#include <arpa/inet.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <string.h>
#include <udpdk/udpdk.h>

enum {
    RECEIVE_BUFFER = 4 << 20,
    BLOCK_US = 100000,
    MAX_SEGMENTS = 64,
    CALLS_PER_CLOCK_READ = 32,
};

static const char help[] =
    "Usage: udpdk-flood -f send|recv -s BYTES [-t SECONDS] [OPTION]...\n"
    "Sends datagrams, or prints their rate as JSON after Ctrl-C. Both sides need the same\n"
    "options. -c, -p, -b, --kernel and --spin are udpdk-pktgen's.\n"
    "  --gso N         N datagrams a send, with UDP_SEGMENT, to a socket with UDP_GRO\n"
    "  --ipv6 ADDRESS  the receiver's address\n"
    "  --pktinfo ADDR  udpdk's sendmsg and recvmsg, with IP_PKTINFO for this local address\n";

struct flood {
    struct session session;
    size_t size;
    size_t segments; /* zero: no GSO */
    double seconds;
    struct sockaddr_in6 peer6;
    struct in_pktinfo pktinfo;
};

union control {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(struct in_pktinfo))];
};

static char data[MAX_PAYLOAD];

static bool set_option(const struct session *session, int level, int name, int value)
{
    return session->calls->setsockopt(session->fd, level, name, &value, sizeof(value)) == 0 ||
           failure_is_harmless("set an option");
}

/* Replaces the session's socket. */
static bool open_ipv6(struct session *session)
{
    struct sockaddr_in6 any = {.sin6_family = AF_INET6, .sin6_port = session->local.sin_port};

    session->calls->close(session->fd);
    session->fd = session->calls->socket(AF_INET6, SOCK_DGRAM, 0);
    return session->calls->bind(session->fd, (struct sockaddr *)&any, sizeof(any)) == 0 ||
           failure_is_harmless("bind");
}

static bool send_flood(struct flood *flood)
{
    struct session *session = &flood->session;
    uint64_t end = now_ns() + (uint64_t)(flood->seconds * 1e9);
    struct iovec part = {data, flood->size * (flood->segments ? flood->segments : 1)};
    union control control = {{CMSG_LEN(sizeof(flood->pktinfo)), IPPROTO_IP, IP_PKTINFO}};
    struct msghdr message = {&session->peer, sizeof(session->peer), &part, 1,
                             &control,       sizeof(control),       0};
    bool ok = !flood->segments || set_option(session, SOL_UDP, UDP_SEGMENT, (int)flood->size);

    memcpy(CMSG_DATA(&control.header), &flood->pktinfo, sizeof(flood->pktinfo));
    if (flood->peer6.sin6_family) {
        message.msg_name = &flood->peer6;
        message.msg_namelen = sizeof(flood->peer6);
    }
    while (ok && !interrupted && coarse_now_ns() < end) {
        for (unsigned i = 0; ok && i < CALLS_PER_CLOCK_READ; i++) {
            ssize_t sent = flood->pktinfo.ipi_spec_dst.s_addr
                               ? udpdk_sendmsg(session->fd, &message, 0)
                               : session->calls->sendto(session->fd, data, part.iov_len, 0,
                                                        message.msg_name, message.msg_namelen);

            ok = sent >= 0 || failure_is_harmless("send");
        }
    }
    return ok;
}

static ssize_t receive_once(const struct flood *flood)
{
    const struct session *session = &flood->session;
    struct sockaddr_in6 source;
    union control control;

    if (!flood->pktinfo.ipi_spec_dst.s_addr)
        return session->calls->recvfrom(session->fd, data, sizeof(data), session->receive_flags,
                                        (struct sockaddr *)&source, &(socklen_t){sizeof(source)});

    struct iovec part = {data, sizeof(data)};
    struct msghdr message = {&source, sizeof(source), &part, 1, &control, sizeof(control), 0};

    return udpdk_recvmsg(session->fd, &message, session->receive_flags);
}

/* The rate is taken between the first reading of the clock and the last. */
static bool count_flood(const struct flood *flood)
{
    const struct session *session = &flood->session;
    bool ok = set_option(session, SOL_SOCKET, SO_RCVBUF, RECEIVE_BUFFER) &&
              (!flood->segments || set_option(session, SOL_UDP, UDP_GRO, 1)) &&
              (!flood->pktinfo.ipi_spec_dst.s_addr || set_option(session, SOL_IP, IP_PKTINFO, 1));
    struct {
        uint64_t ns;
        uint64_t bytes;
    } first = {0}, last = {0};

    session_set_timeout(session, SO_RCVTIMEO, BLOCK_US);
    session_announce(session);
    for (uint64_t calls = 0, bytes = 0; ok && !interrupted;) {
        ssize_t length = receive_once(flood);

        ok = length >= 0 || failure_is_harmless("receive");
        if (length <= 0)
            continue;
        bytes += (size_t)length;
        if (++calls % CALLS_PER_CLOCK_READ == 0) {
            last.ns = now_ns();
            last.bytes = bytes;
            first = first.ns ? first : last;
        }
    }

    double datagrams = (double)(last.bytes - first.bytes) / (double)flood->size;
    double ns = (double)(last.ns - first.ns);

    print_json(stdout, json_pack("{s:f}", "mpps", ns > 0 ? 1e3 * datagrams / ns : 0));
    return ok;
}

static void read_options(int argc, char **argv, struct flood *flood)
{
    static const struct option options[] = {SESSION_LONG_OPTIONS,
                                            {"gso", required_argument, NULL, 'g'},
                                            {"ipv6", required_argument, NULL, '6'},
                                            {"pktinfo", required_argument, NULL, 'i'},
                                            {0}};

    for (int option;
         (option = getopt_long(argc, argv, SESSION_SHORT_OPTIONS "t:", options, NULL)) >= 0;) {
        if (option == 'g') {
            flood->segments = parse_count("--gso", optarg, 1, MAX_SEGMENTS);
        } else if (option == 't') {
            flood->seconds = parse_seconds("-t", optarg);
        } else if (option == '6') {
            flood->peer6.sin6_family = AF_INET6;
            flood->peer6.sin6_port = htons(DEFAULT_PORT);
            if (inet_pton(AF_INET6, optarg, &flood->peer6.sin6_addr) != 1)
                usage_error("--ipv6 needs an IPv6 address");
        } else if (option == 'i') {
            if (inet_pton(AF_INET, optarg, &flood->pktinfo.ipi_spec_dst) != 1)
                usage_error("--pktinfo needs an IPv4 address");
        } else {
            session_take_option(&flood->session, option, help);
        }
    }
    flood->size = parse_count("--size", flood->session.size, 1,
                              MAX_PAYLOAD / (flood->segments ? flood->segments : 1));
}

int main(int argc, char *argv[])
{
    struct flood flood = {.session.size = "", .seconds = 1};

    read_options(argc, argv, &flood);

    bool sends = session_choose_side(&flood.session, argc, argv, "send", "recv");
    bool ok = session_open(&flood.session) &&
              (!flood.peer6.sin6_family || open_ipv6(&flood.session)) &&
              (sends ? send_flood(&flood) : count_flood(&flood));

    session_close(&flood.session);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
