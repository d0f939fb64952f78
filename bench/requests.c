/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Usage: udpdk-requests ADDRESS:PORT SOCKETS SECONDS FILE
 *
 * Sends the file's bytes from each of several kernel sockets, and again as soon as that socket has
 * an answer. Prints, as JSON, how many answers have come, and how many requests got none.
 */
#include "apps/common/cli.h"
#include "apps/common/timing.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_SOCKETS = 64, PATIENCE_MS = 200 };

int main(int argc, char *argv[])
{
    struct sockaddr_in server = {.sin_family = AF_INET};
    struct pollfd fds[MAX_SOCKETS];
    uint64_t sent_at[MAX_SOCKETS];
    char request[2048];
    char answer[2048];
    json_int_t answers = 0;
    json_int_t lost = 0;

    if (argc != 5)
        usage_error("needs a server, the number of sockets, the seconds and a file");
    parse_address("the server", argv[1], &server);

    unsigned count = (unsigned)parse_count("the sockets", argv[2], 1, MAX_SOCKETS);
    double seconds = parse_seconds("the seconds", argv[3]);
    ssize_t size = read(open(argv[4], O_RDONLY | O_CLOEXEC), request, sizeof(request));
    uint64_t started_at = now_ns();
    uint64_t now = started_at;

    for (unsigned i = 0; i < count; i++) {
        fds[i] = (struct pollfd){socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0), POLLIN, 0};
        if (size < 0 || connect(fds[i].fd, (struct sockaddr *)&server, sizeof(server)) < 0 ||
            send(fds[i].fd, request, (size_t)size, 0) < 0) {
            complain("cannot send %s: %m", argv[4]);
            return EXIT_FAILURE;
        }
        sent_at[i] = now;
    }
    while ((double)(now - started_at) < seconds * NS_PER_SECOND) {
        poll(fds, count, PATIENCE_MS);
        now = now_ns();
        for (unsigned i = 0; i < count; i++) {
            bool is_answered = fds[i].revents && recv(fds[i].fd, answer, sizeof(answer), 0) > 0;

            if (!is_answered && now - sent_at[i] < (uint64_t)PATIENCE_MS * NS_PER_MS)
                continue;
            answers += is_answered;
            lost += !is_answered;
            send(fds[i].fd, request, (size_t)size, 0);
            sent_at[i] = now;
        }
    }
    print_json(stdout, json_pack("{s:I, s:I, s:f}", "answers", answers, "lost", lost, "seconds",
                                 (double)(now - started_at) / NS_PER_SECOND));
    return EXIT_SUCCESS;
}
