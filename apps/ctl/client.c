/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/ctl/client.h"

#include "apps/common/cli.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

enum { TIMEOUT_S = 3, CHANGE_TIMEOUT_S = 60 };

#define NAME_PATTERN "/[A-Za-z0-9_-]*/control"

enum scope { THIS_USERS, EVERY_USERS };

/* An instance listens on BASE/NAME/control. docs/programs.md gives the bases. */
static void find_sockets(glob_t *found, enum scope scope)
{
    const char *session = getenv("XDG_RUNTIME_DIR");
    char pattern[PATH_MAX];

    glob("/run/udpdk" NAME_PATTERN, 0, NULL, found);
    snprintf(pattern, sizeof(pattern), "/tmp/udpdk-%u" NAME_PATTERN, geteuid());
    glob(pattern, GLOB_APPEND, NULL, found);
    if (session && strcmp(session, "/run") != 0) {
        snprintf(pattern, sizeof(pattern), "%s/udpdk" NAME_PATTERN, session);
        glob(pattern, GLOB_APPEND, NULL, found);
    }
    if (scope == EVERY_USERS && geteuid() == 0)
        glob("{/tmp/udpdk-[1-9]*,/run/user/[1-9]*/udpdk}" NAME_PATTERN, GLOB_APPEND | GLOB_BRACE,
             NULL, found);
}

static void name_of(const char *path, char name[PATH_MAX])
{
    const char *end = strrchr(path, '/');
    const char *start = (const char *)memrchr(path, '/', (size_t)(end - path)) + 1;

    snprintf(name, PATH_MAX, "%.*s", (int)(end - start), start);
}

/* Anybody can make a folder in /tmp, or a link there to somebody else's socket. */
static bool is_expected_user(int connection, const char *path)
{
    unsigned user = 0;
    struct ucred peer;

    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) < 0)
        return false;
    if (geteuid() == 0 &&
        (sscanf(path, "/tmp/udpdk-%u", &user) == 1 || sscanf(path, "/run/user/%u", &user) == 1))
        return peer.uid == user;
    return peer.uid == geteuid() || peer.uid == 0;
}

enum { IS_DEAD = -1, IS_DEAF = -2 };

/* Returns a connection, or one of those. A stopped instance's backlog fills up. */
static int connect_to(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct timeval timeout = {.tv_sec = TIMEOUT_S};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return IS_DEAD;
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));

    int error = connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ? errno : 0;

    if (error == 0 && is_expected_user(fd, path))
        return fd;
    close(fd);
    return error == EAGAIN ? IS_DEAF : IS_DEAD;
}

/* Adds the running ones to `names`, or only that `wanted`. Returns a connection to the first. */
static int survey(const char *wanted, json_t *names, enum scope scope)
{
    glob_t found = {0};
    int first = IS_DEAD;

    find_sockets(&found, scope);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char name[PATH_MAX];

        name_of(found.gl_pathv[i], name);

        int fd = !wanted || strcmp(wanted, name) == 0 ? connect_to(found.gl_pathv[i]) : IS_DEAD;

        if (fd != IS_DEAD)
            json_array_append_new(names, json_string(name));
        if (first == IS_DEAD)
            first = fd;
        else if (fd >= 0)
            close(fd);
    }
    globfree(&found);
    return first;
}

json_t *ctl_instances(void)
{
    json_t *names = json_array();
    int first = survey(NULL, names, EVERY_USERS);

    if (first >= 0)
        close(first);
    return names;
}

static void complain_of_choice(const char *wanted)
{
    json_t *names = ctl_instances();
    char running[1024] = "";
    json_t *name;
    size_t i;

    json_array_foreach (names, i, name)
        snprintf(running + strlen(running), sizeof(running) - strlen(running), " %.64s",
                 json_string_value(name));
    json_decref(names);
    if (!running[0])
        complain("no instance is running%s", geteuid() == 0 ? "" : " as this user");
    else if (wanted)
        complain("no instance is named '%s'; these are running:%s", wanted, running);
    else
        complain("several instances are running; choose one with --name:%s", running);
}

static void complain_of_silence(void)
{
    complain("the instance does not answer; its process may be stopped");
}

int ctl_connect(const char *name)
{
    json_t *names = json_array();
    int fd = survey(name, names, THIS_USERS);

    /* Only then, so that no user can take the place of root's. */
    if (json_array_size(names) == 0)
        fd = survey(name, names, EVERY_USERS);

    bool is_clear = json_array_size(names) == 1 || (name && fd != IS_DEAD);

    json_decref(names);
    if (is_clear && fd >= 0)
        return fd;
    if (fd >= 0)
        close(fd);
    if (is_clear)
        complain_of_silence();
    else
        complain_of_choice(name);
    return -1;
}

static bool send_request(int connection, const char *verb, const json_t *arguments)
{
    char *text = arguments ? json_dumps(arguments, JSON_COMPACT) : NULL;
    char *line = NULL;
    int length = asprintf(&line, "%s%s%s\n", verb, text ? " " : "", text ? text : "");
    bool is_sent = length > 0 && send(connection, line, (size_t)length, MSG_NOSIGNAL) > 0;

    free(text);
    if (length >= 0)
        free(line);
    return is_sent;
}

struct reader {
    int connection;
    bool has_ended;
};

/* For jansson: up to the end of the line, and not beyond. */
static size_t read_some(void *buffer, size_t size, void *context)
{
    struct reader *reader = context;
    ssize_t length = reader->has_ended
                         ? 0
                         : TEMP_FAILURE_RETRY(recv(reader->connection, buffer, size, MSG_PEEK));
    const char *end = length > 0 ? memchr(buffer, '\n', (size_t)length) : NULL;

    reader->has_ended = end || length <= 0;
    if (length <= 0)
        return 0;
    return (size_t)recv(reader->connection, buffer,
                        end ? (size_t)(end + 1 - (char *)buffer) : (size_t)length, 0);
}

json_t *ctl_read_answer(int connection)
{
    return json_load_callback(read_some, &(struct reader){connection, false}, 0, NULL);
}

json_t *ctl_send_text(int connection, const char *text, size_t size)
{
    const struct timeval patience = {.tv_sec = CHANGE_TIMEOUT_S};
    ssize_t sent = 0;

    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    for (; size > 0 && (sent = send(connection, text, size, MSG_NOSIGNAL)) > 0;
         size -= (size_t)sent)
        text += sent;

    json_t *answer = size == 0 ? ctl_read_answer(connection) : NULL;

    if (!answer)
        complain_of_silence();
    return answer;
}

json_t *ctl_exchange(int connection, const char *verb, const json_t *arguments)
{
    json_t *answer = send_request(connection, verb, arguments) ? ctl_read_answer(connection) : NULL;
    const char *refusal = json_string_value(json_object_get(answer, "error"));

    if (!answer)
        complain_of_silence();
    if (!refusal)
        return answer;
    complain("%s", strcmp(refusal, "unknown request") == 0
                       ? "the instance's udpdk is too old for this command"
                       : refusal);
    json_decref(answer);
    return NULL;
}

json_t *ctl_ask(const char *name, const char *verb)
{
    int connection = ctl_connect(name);
    json_t *answer = connection < 0 ? NULL : ctl_exchange(connection, verb, NULL);

    if (connection >= 0)
        close(connection);
    return answer;
}
