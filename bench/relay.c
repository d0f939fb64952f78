/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Usage: udpdk-relay ADDRESS:PORT
 *
 * The least that a user plane on the kernel's sockets does: it receives a datagram, and sends it
 * on. Here that is back to the sender, which does not read it. Ctrl-C prints the rate, as JSON.
 */
#include "apps/common/cli.h"
#include "apps/common/interrupt.h"
#include "apps/common/timing.h"

#include <stdlib.h>
#include <sys/socket.h>

int main(int argc, char *argv[])
{
    struct sockaddr_in address = {0};
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    uint64_t first = 0;
    uint64_t last = 0;
    uint64_t count = 0;
    char data[2048];

    parse_address("the relay", argc == 2 ? argv[1] : "", &address);
    interrupted_socket = fd;
    catch_interrupts();
    if (bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return !failure_is_harmless("bind");
    complain("listening");
    for (ssize_t length; (length = recvfrom(fd, data, sizeof(data), 0, (struct sockaddr *)&address,
                                            &(socklen_t){sizeof(address)})) > 0;) {
        count +=
            sendto(fd, data, (size_t)length, 0, (struct sockaddr *)&address, sizeof(address)) > 0;
        last = coarse_now_ns();
        first = first ? first : last;
    }
    print_json(stdout, json_pack("{s:f}", "mpps",
                                 last > first ? 1e3 * (double)count / (double)(last - first) : 0));
    return EXIT_SUCCESS;
}
