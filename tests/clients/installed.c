/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A client of the installed library, as C and as C++: it plays ping-pong with an echo server. Like
 * programs for the published UDPDK, it counts on <udpdk_api.h> for the C library's headers.
 */
#include <udpdk/observe.h>
#include <udpdk/zero_copy.h>
#include <udpdk_api.h>

int main(int argc, char *argv[])
{
    struct sockaddr_in peer;
    int on = 1;
    int round = 0;

    memset(&peer, 0, sizeof(peer));
    peer.sin_family = AF_INET;
    peer.sin_addr.s_addr = inet_addr("192.0.2.2");
    peer.sin_port = htons(10001);

    bool started = udpdk_init(argc, argv) == 0;
    int fd = started ? udpdk_socket(AF_INET, SOCK_DGRAM, 0) : -1;

    if (udpdk_setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof(on)) < 0)
        return EXIT_FAILURE;
    for (int echo = -1; round < 100; round++)
        if (udpdk_sendto(fd, &round, sizeof(round), 0, (struct sockaddr *)&peer, sizeof(peer)) <
                0 ||
            udpdk_recvfrom(fd, &echo, sizeof(echo), 0, NULL, NULL) < 0 || echo != round)
            break;
    printf("%d round trips\n", round);
    udpdk_interrupt(0);
    udpdk_cleanup();
    return EXIT_SUCCESS;
}
