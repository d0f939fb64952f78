/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A client of the installed library, as C and as C++. Like programs for the published UDPDK, it
 * counts on <udpdk_api.h> for the C library's headers.
 */
#include <udpdk_api.h>

int main(int argc, char *argv[])
{
    struct sockaddr_in self;
    char text[16] = "";
    int on = 1;

    memset(&self, 0, sizeof(self));
    self.sin_family = AF_INET;
    self.sin_addr.s_addr = inet_addr("127.0.0.1");
    self.sin_port = htons(9);

    bool started = udpdk_init(argc, argv) == 0;
    int fd = started ? udpdk_socket(AF_INET, SOCK_DGRAM, 0) : -1;

    if (udpdk_setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof(on)) < 0 ||
        udpdk_bind(fd, (struct sockaddr *)&self, sizeof(self)) < 0 ||
        udpdk_sendto(fd, "hello", 5, 0, (struct sockaddr *)&self, sizeof(self)) < 0 ||
        udpdk_recvfrom(fd, text, sizeof(text) - 1, 0, NULL, NULL) < 0)
        return EXIT_FAILURE;
    puts(text);
    udpdk_interrupt(0);
    udpdk_cleanup();
    return EXIT_SUCCESS;
}
