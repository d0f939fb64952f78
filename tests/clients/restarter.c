/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * `restarter COUNT -c FILE`: starts udpdk, echoes some of what soak_peer sends, and stops it again
 * while more is coming; so many times. A datagram that comes twice is a failure, and soak_peer
 * finds an echo that does.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <udpdk/udpdk.h>

enum { PORT = 7000, ECHOES = 50, STREAMS = 1 << 16 };

static uint32_t next_number[STREAMS];

static int echo_some(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(PORT)};
    int fd = udpdk_socket(AF_INET, SOCK_DGRAM, 0);
    uint32_t data[512]; /* begins with the process, the stream and the number */

    if (udpdk_bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return -1;
    for (int i = 0; i < ECHOES; i++) {
        ssize_t length = udpdk_recvfrom(fd, data, sizeof(data), 0, (struct sockaddr *)&address,
                                        &(socklen_t){sizeof(address)});

        if (length < 0 || data[2] < next_number[data[1] % STREAMS])
            return -1;
        next_number[data[1] % STREAMS] = data[2] + 1;
        address.sin_port = htons(PORT);
        udpdk_sendto(fd, data, (size_t)length, 0, (struct sockaddr *)&address, sizeof(address));
    }
    return 0;
}

int main(int argc, char **argv)
{
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
        if (udpdk_init(argc, argv) < 0 || echo_some() < 0) {
            perror("no start, or a duplicate");
            return EXIT_FAILURE;
        }
        udpdk_cleanup();
    }
    return EXIT_SUCCESS;
}
