/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * udpdk-http, which the daemon runs for [dpdk] http. It is a process of its own since it parses
 * what anybody sends: it has neither the parent's privileges nor the instance's packets.
 */
#include "apps/common/cli.h"
#include "apps/daemon/http_pages.h"
#include "lib/daemon/http_protocol.h"
#include "poller/base/unix_socket.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /* Debian and systemd leave it unused. With the instance's id, it could trace the poller. */
    OWN_ID = 65521,
    MAX_CONNECTIONS = 128,
    KEPT_CONNECTIONS = 96, /* the newest; the rest of the room is for those that are closing */
    MAX_CONNECTIONS_OF_A_HOST = 16,
    IDLE_TIMEOUT_S = 5,
};

static struct http_greeting give_up_privileges(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

    if (geteuid() == 0) {
        setgroups(0, NULL);
        /* EINVAL: a user namespace that has no other user, and whose root is not the host's. */
        if ((setresgid(OWN_ID, OWN_ID, OWN_ID) < 0 || setresuid(OWN_ID, OWN_ID, OWN_ID) < 0) &&
            errno != EINVAL)
            return (struct http_greeting){
                "does not serve as root; grant CAP_SETUID and CAP_SETGID"};
    }
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || syscall(SYS_capset, &header, none) < 0)
        return (struct http_greeting){"cannot give up its privileges; allow capset and prctl"};
    return (struct http_greeting){""};
}

/* The library calls it after the headers, and a body is never read. */
static enum MHD_Result on_request(void *unused, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *body,
                                  /* NOLINTNEXTLINE(readability-non-const-parameter) */
                                  size_t *body_size, void **state)
{
    (void)unused, (void)version, (void)body, (void)body_size, (void)state;
    return pages_answer(connection, method, path);
}

/* Clients that trickle their requests would else take all the room, and fail the probe. */
static void on_connection(void *unused, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode event)
{
    static struct MHD_Connection *newest[KEPT_CONNECTIONS];
    static unsigned next;
    struct MHD_Connection **slot = *context;

    (void)unused;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *context = slot = &newest[next++ % KEPT_CONNECTIONS];
        if (*slot)
            shutdown(MHD_get_connection_info(*slot, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
                     SHUT_RDWR);
        *slot = connection;
    } else if (slot && *slot == connection) {
        *slot = NULL;
    }
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--version") == 0)
        print_version();

    struct http_greeting greeting = give_up_privileges();

    if (!greeting.fault[0] &&
        (chdir("/") < 0 ||
         !MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD, 0, NULL, NULL, on_request, NULL,
                           MHD_OPTION_LISTEN_SOCKET, HTTP_FD_LISTENER, MHD_OPTION_CONNECTION_LIMIT,
                           MAX_CONNECTIONS, MHD_OPTION_PER_IP_CONNECTION_LIMIT,
                           MAX_CONNECTIONS_OF_A_HOST, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_S,
                           MHD_OPTION_NOTIFY_CONNECTION, on_connection, NULL, MHD_OPTION_END)))
        greeting = (struct http_greeting){"cannot start its server; check ulimit -a"};
    if (unix_send(HTTP_FD_PARENT, &greeting, sizeof(greeting), -1) < 0 || greeting.fault[0])
        _exit(EXIT_FAILURE);
    while (poll(&(struct pollfd){HTTP_FD_PARENT, POLLRDHUP, 0}, 1, -1) < 0)
        continue;
    /* MHD_stop_daemon() might shut the listener down, which is the parent's too. */
    _exit(EXIT_SUCCESS);
}
