/* SPDX-License-Identifier: BSD-3-Clause */
/* A flood with UDP_SEGMENT, to a socket with UDP_GRO: the kernel's fastest way to move datagrams.
 */
#include "apps/common/cli.h"
#include "apps/common/session.h"
#include "apps/common/timing.h"

#include <netinet/udp.h>
#include <stdlib.h>

enum { RECEIVE_BUFFER = 4 << 20, BLOCK_US = 100000, MAX_SEGMENTS = 64 };

static const char help[] =
    "Usage: udpdk-segments -f send|recv -s BYTES [--gso N] [-t SECONDS] [OPTION]...\n"
    "Sends N datagrams a call, or prints their rate as JSON after Ctrl-C. Both sides need\n"
    "the size. -c, -p, -b, --kernel and --spin are udpdk-pktgen's.\n";

static char data[MAX_PAYLOAD];

static bool set_option(const struct session *session, int level, int name, int value)
{
    return session->calls->setsockopt(session->fd, level, name, &value, sizeof(value)) == 0 ||
           failure_is_harmless("set an option");
}

static bool flood(const struct session *session, size_t size, size_t segments, double seconds)
{
    uint64_t end = now_ns() + (uint64_t)(seconds * 1e9);
    bool ok = set_option(session, SOL_UDP, UDP_SEGMENT, (int)size);

    while (ok && !interrupted && now_ns() < end)
        ok = session->calls->sendto(session->fd, data, size * segments, 0,
                                    (const struct sockaddr *)&session->peer,
                                    sizeof(session->peer)) >= 0 ||
             failure_is_harmless("send");
    return ok;
}

/* From the first call that returns datagrams, which are not counted, to the last. */
static bool count(const struct session *session, size_t size)
{
    bool ok = set_option(session, SOL_UDP, UDP_GRO, 1) &&
              set_option(session, SOL_SOCKET, SO_RCVBUF, RECEIVE_BUFFER);
    uint64_t first = 0;
    uint64_t last = 0;
    uint64_t datagrams = 0;

    session_set_timeout(session, SO_RCVTIMEO, BLOCK_US);
    session_announce(session);
    while (ok && !interrupted) {
        ssize_t length = session->calls->recvfrom(session->fd, data, sizeof(data),
                                                  session->receive_flags, NULL, NULL);

        ok = length >= 0 || failure_is_harmless("receive");
        if (length <= 0)
            continue;
        last = now_ns();
        datagrams += first ? (size_t)length / size : 0;
        first = first ? first : last;
    }
    print_json(stdout,
               json_pack("{s:f}", "mpps",
                         last > first ? 1e3 * (double)datagrams / (double)(last - first) : 0));
    return ok;
}

int main(int argc, char *argv[])
{
    static const struct option options[] = {
        SESSION_LONG_OPTIONS, {"gso", required_argument, NULL, OPTION_BATCH}, {0}};
    struct session session = {.size = ""};
    size_t segments = 1;
    double seconds = 1;

    for (int option;
         (option = getopt_long(argc, argv, SESSION_SHORT_OPTIONS "t:", options, NULL)) >= 0;) {
        if (option == OPTION_BATCH)
            segments = parse_count("--gso", optarg, 1, MAX_SEGMENTS);
        else if (option == 't')
            seconds = parse_seconds("-t", optarg);
        else
            session_take_option(&session, option, help);
    }

    size_t size = parse_count("--size", session.size, 1, MAX_PAYLOAD / segments);
    bool sends = session_choose_side(&session, argc, argv, "send", "recv");
    bool ok = session_open(&session) &&
              (sends ? flood(&session, size, segments, seconds) : count(&session, size));

    session_close(&session);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
