/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/qos/files.h"

#include "lib/qos/commands.h"
#include "poller/base/heap.h"
#include "poller/base/unix_socket.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const keys[POLICY_FILE_KINDS] = {"slices", "intents", "rules"};

int policy_files_open(struct policy_files *files, const struct config *config,
                      struct problem *problem)
{
    const char *slash = strrchr(config->path, '/');

    files->paths = config->policy;
    memset(files->fds, -1, sizeof(files->fds));
    for (unsigned i = 0; i < files->paths.count; i++) {
        const struct policy_path *file = &files->paths.entries[i];
        int folder_length = slash && file->path[0] != '/' ? (int)(slash + 1 - config->path) : 0;
        char path[2 * PATH_MAX];
        struct stat status;

        snprintf(path, sizeof(path), "%.*s%s", folder_length, config->path, file->path);
        files->fds[i] = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
        if (files->fds[i] < 0)
            return PROBLEM(problem, errno, keys[file->kind],
                           "cannot read %.300s (%s); check the path and its permissions", path,
                           strerror(errno));
        if (fstat(files->fds[i], &status) < 0 || !S_ISREG(status.st_mode))
            return PROBLEM(problem, EINVAL, keys[file->kind],
                           "%.300s is not a plain file; name one", path);
    }
    return 0;
}

void policy_files_close(struct policy_files *files)
{
    for (unsigned i = 0; i < files->paths.count; i++)
        close_fd(&files->fds[i]);
}

static int read_whole(int fd, struct policy_text *text, struct problem *problem)
{
    struct stat status;

    if (fstat(fd, &status) < 0 || status.st_size > POLICY_MAX_BYTES)
        return PROBLEM(problem, EFBIG, NULL, "it is over %d MiB", POLICY_MAX_BYTES >> 20);
    text->bytes = malloc((size_t)status.st_size + 1);

    ssize_t length = text->bytes ? pread(fd, text->bytes, (size_t)status.st_size, 0) : -1;

    text->size = (size_t)RTE_MAX(length, 0);
    return length < 0 ? PROBLEM(problem, errno, NULL, "cannot read it (%s)", strerror(errno)) : 0;
}

int policy_files_apply(const struct policy_files *files, struct problem *problem)
{
    struct policy_text texts[MAX_POLICY_FILES] = {0};
    unsigned count = files->paths.count;
    struct problem cause = {0};
    unsigned blamed = 0;
    int result = 0;

    for (unsigned i = 0; i < count && result == 0; i++) {
        texts[i].kind = files->paths.entries[i].kind;
        result = read_whole(files->fds[blamed = i], &texts[i], &cause);
    }
    if (result == 0)
        result = policy_replace_all(texts, count, &blamed, &cause);
    for (unsigned i = 0; i < count; i++)
        free_with_pages(texts[i].bytes);
    if (result >= 0)
        return result;

    const struct policy_path *file = &files->paths.entries[blamed];
    char line[sizeof(":4294967295")] = "";

    if (cause.line)
        snprintf(line, sizeof(line), ":%u", cause.line);
    return PROBLEM(problem, -result, keys[file->kind], "%.200s%s: %.400s", file->path, line,
                   cause.text);
}
