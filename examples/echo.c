/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdio.h>
#include <udpdk/udpdk.h>

int main(int argc, char *argv[])
{
    struct sockaddr_in local = {.sin_family = AF_INET, .sin_port = htons(10001)};
    struct sockaddr peer;
    socklen_t size = sizeof(peer);
    static char data[65536];
    ssize_t length;

    if (udpdk_init(argc, argv) < 0) /* reads -c FILE, and says what is wrong with it */
        return 1;

    int fd = udpdk_socket(AF_INET, SOCK_DGRAM, 0);

    if (udpdk_bind(fd, (struct sockaddr *)&local, sizeof(local)) == 0)
        while ((length = udpdk_recvfrom(fd, data, sizeof(data), 0, &peer, &size)) >= 0)
            udpdk_sendto(fd, data, (size_t)length, 0, &peer, size);
    perror("echo");
    udpdk_cleanup();
    return 1;
}
