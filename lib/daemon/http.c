/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/daemon/http.h"

#include "lib/base/spawn.h"
#include "lib/daemon/http_listen.h"
#include "lib/daemon/http_protocol.h"
#include "poller/base/unix_socket.h"

#include <fcntl.h>

enum { GREETING_TIMEOUT_MS = 10000 };

static struct {
    int listener;
    int server; /* our end of udpdk-http's socket */
    bool is_suspended;
    bool has_complained;
    pid_t instance; /* or zero */
    struct unix_address control;
} http = {.listener = -1, .server = -1};

static int start_server(struct problem *problem)
{
    struct http_greeting greeting;
    int server = spawn_http(http.listener);

    if (server < 0)
        return PROBLEM(problem, ENOEXEC, "http",
                       "cannot run udpdk-http (%s); see that it is installed with the library",
                       strerror(-server));
    if (!wait_for_fd(server, POLLIN, GREETING_TIMEOUT_MS) ||
        recv(server, &greeting, sizeof(greeting), 0) != sizeof(greeting))
        greeting = (struct http_greeting){"has not started; see that libmicrohttpd is installed"};
    if (greeting.fault[0]) {
        close_fd(&server);
        return PROBLEM(problem, EIO, "http", "udpdk-http %.*s", (int)sizeof(greeting.fault),
                       greeting.fault);
    }
    fcntl(server, F_SETFL, O_NONBLOCK);
    http.server = server;
    return 0;
}

int http_open(const struct config *config, struct problem *problem)
{
    if (!config->http.port)
        return 0;

    int result = http_listen(&config->http, problem);

    if (result < 0)
        return result;
    http.listener = result;
    return start_server(problem);
}

struct pollfd http_fd(void)
{
    int fd = http.server >= 0 ? http.server : http.listener;

    return (struct pollfd){http.is_suspended ? -1 : fd, POLLIN, 0};
}

/* Returns the connection on which they will come, or a negative number. Never waits. */
static int request_statistics(void)
{
    static const char request[] = "stats\n";
    int fd = http.instance ? unix_connect(&http.control, SOCK_STREAM) : -1;
    struct ucred peer;

    if (fd >= 0 &&
        (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) < 0 ||
         peer.pid != http.instance || unix_send(fd, request, strlen(request), -1) < 0 ||
         shutdown(fd, SHUT_WR) < 0))
        close_fd(&fd);
    return fd;
}

static void answer_server(void)
{
    if (recv(http.server, &(char){0}, 1, 0) <= 0) {
        log_warning("udpdk-http has ended, and is started again for the next connection");
        close_fd(&http.server);
        return;
    }

    int connection = request_statistics();

    unix_send(http.server, "", 1, RTE_MAX(connection, -1));
    close_fd(&connection);
}

void http_handle_event(void)
{
    struct problem problem = {0};

    if (http.server >= 0) {
        answer_server();
        return;
    }

    bool has_failed = start_server(&problem) < 0;

    if (has_failed && !http.has_complained)
        log_error("%s", problem.text);
    if (has_failed) /* or else the listener would stay ready */
        close_fd(&(int){accept4(http.listener, NULL, NULL, SOCK_CLOEXEC)});
    http.has_complained = has_failed;
}

void http_set_instance(pid_t pid, const char folder[FOLDER_SIZE])
{
    char path[FOLDER_SIZE + sizeof("/control")];

    snprintf(path, sizeof(path), "%.*s/control", FOLDER_SIZE - 1, folder);
    http.instance = unix_address_set(&http.control, path, false) == 0 ? pid : 0;
}

void http_suspend(void)
{
    close_fd(&http.server);
    http.instance = 0;
    http.is_suspended = true;
}

void http_resume(void)
{
    http.is_suspended = false;
}

void http_disown(void)
{
    close_fd(&http.server);
    close_fd(&http.listener);
}
