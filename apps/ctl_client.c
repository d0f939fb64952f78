/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/ctl_client.h"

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

enum { TIMEOUT_S = 3 };

/* An instance listens on BASE/NAME/control. docs/programs.md gives the bases. */
static void find_sockets(glob_t *found)
{
    const char *session = getenv("XDG_RUNTIME_DIR");
    char pattern[PATH_MAX];

    glob("/run/udpdk/*/control", 0, NULL, found);
    snprintf(pattern, sizeof(pattern), "/tmp/udpdk-%u/*/control", geteuid());
    glob(pattern, GLOB_APPEND, NULL, found);
    if (session && strcmp(session, "/run") != 0) {
        snprintf(pattern, sizeof(pattern), "%s/udpdk/*/control", session);
        glob(pattern, GLOB_APPEND, NULL, found);
    }
}

static void name_of(const char *path, char name[PATH_MAX])
{
    const char *end = strrchr(path, '/');
    const char *start = (const char *)memrchr(path, '/', (size_t)(end - path)) + 1;

    snprintf(name, PATH_MAX, "%.*s", (int)(end - start), start);
}

/* -1 if the instance is dead. */
static int connect_to(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct timeval timeout = {.tv_sec = TIMEOUT_S};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -1;
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
    if (connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
        return fd;
    close(fd);
    return -1;
}

/* Returns a connection, or -1 after complaining. */
static int choose_instance(const char *wanted)
{
    char running[1024] = "";
    glob_t found = {0};
    unsigned matches = 0;
    int chosen = -1;

    find_sockets(&found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char name[PATH_MAX];
        int fd = connect_to(found.gl_pathv[i]);
        size_t used = strlen(running);

        if (fd < 0)
            continue;
        name_of(found.gl_pathv[i], name);
        snprintf(running + used, sizeof(running) - used, " %.64s", name);
        if ((!wanted || strcmp(wanted, name) == 0) && matches++ == 0)
            chosen = fd;
        else
            close(fd);
    }
    globfree(&found);
    if (matches == 1)
        return chosen;

    if (chosen >= 0)
        close(chosen);
    if (!running[0])
        complain("no instance is running as this user");
    else if (matches == 0)
        complain("no instance is named '%s'; these are running:%s", wanted, running);
    else
        complain("several instances are running; choose one with --name:%s", running);
    return -1;
}

json_t *ctl_ask(const char *name, const char *request)
{
    int fd = choose_instance(name);
    FILE *stream = fd < 0 ? NULL : fdopen(fd, "r");
    json_t *answer = NULL;
    char line[64];

    if (!stream)
        return NULL;
    snprintf(line, sizeof(line), "%s\n", request);
    if (send(fd, line, strlen(line), MSG_NOSIGNAL) > 0)
        answer = json_loadf(stream, 0, NULL);
    fclose(stream);
    if (!answer)
        complain("the instance does not answer; its process may be stopped");
    return answer;
}
