/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-ctl peers: asks each sender in a folder of same-host peers for its flows. */
#include "apps/common/timing.h"
#include "apps/ctl/commands.h"
#include "apps/ctl/fields.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* A process answers within its next call on a socket, and all share this time. */
enum { PATIENCE_MS = 1000, FLOWS_MOST = 1024 };

static int ask(int folder, const char *name)
{
    struct sockaddr_un address = {AF_UNIX, ""};
    int file = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", file);

    struct stat status;
    bool has_asked = fstat(file, &status) == 0 && S_ISSOCK(status.st_mode) &&
                     connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
                     send(fd, "?", 1, MSG_NOSIGNAL) == 1;

    close(file);
    if (!has_asked)
        close(fd);
    return has_asked ? fd : -1;
}

static bool is_address(const char *text)
{
    struct in6_addr room;

    return inet_pton(strchr(text, ':') ? AF_INET6 : AF_INET, text, &room) == 1;
}

/* "ADDRESS PORT SENT DROPPED". NULL for anything else. */
static json_t *read_flow(char *text)
{
    const char *address = strsep(&text, " ");
    uint64_t numbers[3];

    for (size_t i = 0; i < sizeof(numbers) / sizeof(*numbers); i++)
        if (!text || number_read(strsep(&text, " "), 0, INT64_MAX, &numbers[i]) < 0)
            return NULL;
    return !is_address(address) ? NULL
                                : json_pack("{s:s, s:I, s:I, s:I}", "address", address, "port",
                                            (json_int_t)numbers[0], "sent", (json_int_t)numbers[1],
                                            "dropped", (json_int_t)numbers[2]);
}

/* JSON's null if the process has not answered in time. */
static json_t *read_flows(int fd, uint64_t deadline_ns)
{
    json_t *flows = json_array();
    char text[160];

    for (unsigned i = 0; i <= FLOWS_MOST; i++) {
        uint64_t now = now_ns();

        if (poll(&(struct pollfd){fd, POLLIN, 0}, 1,
                 now < deadline_ns ? (int)((deadline_ns - now) / NS_PER_MS) : 0) <= 0)
            break;

        ssize_t length = recv(fd, text, sizeof(text) - 1, 0);

        if (length <= 0)
            return flows;
        text[length] = '\0';
        json_array_append_new(flows, read_flow(text));
    }
    json_decref(flows);
    return json_null();
}

/* For a name ADDRESS@PORT.N. NULL for another, and if nobody listens. */
static json_t *find_sender(int folder, const char *name)
{
    char address[INET6_ADDRSTRLEN];
    char port[sizeof("65535")];
    struct ucred owner = {0};
    uint64_t number;
    int fd;

    if (sscanf(name, "%45[^@]@%5[0-9].", address, port) != 2 || !is_address(address) ||
        number_read(port, 1, UINT16_MAX, &number) < 0 || (fd = ask(folder, name)) < 0)
        return NULL;
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &owner, &(socklen_t){sizeof(owner)});
    return json_pack("{s:i, s:s, s:i, s:i}", "pid", owner.pid, "address", address, "port",
                     (int)number, "fd", fd);
}

static void print_sender(const json_t *sender)
{
    static const char row[] = "%-8lld %-28s %-28s";
    const json_t *flows = json_object_get(sender, "flows");
    char from[ENDPOINT_TEXT_SIZE];
    char to[ENDPOINT_TEXT_SIZE];
    const json_t *flow;
    size_t i;

    endpoint_of(sender, "address", "port", from);
    if (json_array_size(flows) == 0) {
        printf(row, number_of(sender, "pid"), from, "-");
        puts(json_is_null(flows) ? " makes no call, and so does not answer" : " has no peer");
    }
    json_array_foreach (flows, i, flow) {
        printf(row, number_of(sender, "pid"), from, endpoint_of(flow, "address", "port", to));
        printf(" %12lld %10lld\n", number_of(flow, "sent"), number_of(flow, "dropped"));
    }
}

bool show_peers(const struct options *options)
{
    const char *path = options->words[0] ? options->words[0] : getenv("UDPDK_SAME_HOST");
    json_t *senders = json_array();
    json_t *sender;
    size_t i;

    if (!path || !path[0] || (options->words[0] && options->words[1]))
        usage_error("give the peers' folder, or set UDPDK_SAME_HOST");

    DIR *folder = opendir(path);

    if (!folder) {
        complain("cannot read %s: %s", path, strerror(errno));
        json_decref(senders);
        return false;
    }
    for (const struct dirent *entry; (entry = readdir(folder)) != NULL;)
        json_array_append_new(senders, find_sender(dirfd(folder), entry->d_name));
    closedir(folder);

    uint64_t deadline_ns = now_ns() + (uint64_t)PATIENCE_MS * NS_PER_MS;

    if (!options->json)
        printf("%-8s %-28s %-28s %12s %10s\n", "PID", "FROM", "TO", "SENT", "DROPPED");
    json_array_foreach (senders, i, sender) {
        int fd = (int)number_of(sender, "fd");

        json_object_set_new(sender, "flows", read_flows(fd, deadline_ns));
        json_object_del(sender, "fd");
        close(fd);
        if (!options->json)
            print_sender(sender);
    }
    if (options->json)
        print_json(stdout, json_pack("{s:O}", "senders", senders));
    json_decref(senders);
    return true;
}
