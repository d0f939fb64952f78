/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/client/pass.h"

#include "lib/fd/descriptor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAME_FORMAT "udpdk-pass-%016" PRIx64 "%016" PRIx64

enum { TEXT_SIZE = 80 };

static int pass = -1;

int pass_get(struct run_id run)
{
    char name[TEXT_SIZE];

    if (pass < 0 && geteuid() == 0) {
        snprintf(name, sizeof(name), NAME_FORMAT, run.words[0], run.words[1]);
        pass = descriptor_move_to_hiding(memfd_create(name, MFD_CLOEXEC));
    }
    return pass < 0 ? -1 : pass;
}

void pass_discard(void)
{
    if (pass >= 0)
        descriptor_close_hidden(&pass);
}

bool pass_is_valid(int fd, struct run_id run)
{
    char path[TEXT_SIZE];
    char expected[TEXT_SIZE];
    char name[TEXT_SIZE] = "";
    struct stat file;

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    snprintf(expected, sizeof(expected), "/memfd:" NAME_FORMAT " (deleted)", run.words[0],
             run.words[1]);
    /* Only a memfd has seals, and so this asks no other file system. */
    return fcntl(fd, F_GET_SEALS) >= 0 && fstat(fd, &file) == 0 && file.st_uid == 0 &&
           readlink(path, name, sizeof(name) - 1) > 0 && strcmp(name, expected) == 0;
}
