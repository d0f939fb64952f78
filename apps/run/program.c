/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/run/program.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int open_program(const char *name)
{
    const char *folders = getenv("PATH");
    char path[PATH_MAX];
    struct stat status;

    if (strchr(name, '/'))
        return open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    for (const char *folder = folders ? folders : "/bin:/usr/bin";; folder++) {
        int length = (int)strcspn(folder, ":");

        snprintf(path, sizeof(path), "%.*s%s%s", length, folder, length ? "/" : "", name);
        if (access(path, X_OK) == 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode))
            return open(path, O_RDONLY | O_CLOEXEC);
        folder += length;
        if (!*folder)
            return -1;
    }
}

static bool read_at(int fd, void *data, size_t size, uint64_t offset)
{
    return pread(fd, data, size, (off_t)offset) == (ssize_t)size;
}

static bool has_note_of_go(int fd, const ElfW(Phdr) * segment)
{
    struct {
        ElfW(Nhdr) header;
        char name[4];
    } note;

    for (uint64_t at = 0; at + sizeof(note) <= segment->p_filesz &&
                          read_at(fd, &note, sizeof(note), segment->p_offset + at);
         at += sizeof(note.header) + (note.header.n_namesz + UINT64_C(3)) / 4 * 4 +
               (note.header.n_descsz + UINT64_C(3)) / 4 * 4)
        if (memcmp(note.name, "Go\0", sizeof(note.name)) == 0)
            return true;
    return false;
}

static const char *obstacle_in(int fd)
{
    ElfW(Ehdr) header;
    ElfW(Phdr) segment;
    struct stat status;
    bool is_dynamic = false;

    if (!read_at(fd, &header, sizeof(header), 0) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return NULL;
    if (header.e_ident[EI_CLASS] != (sizeof(long) == 8 ? ELFCLASS64 : ELFCLASS32))
        return "it is built for another word size";
    for (unsigned i = 0; i < header.e_phnum && read_at(fd, &segment, sizeof(segment),
                                                       header.e_phoff + i * sizeof(segment));
         i++) {
        is_dynamic |= segment.p_type == PT_INTERP;
        if (segment.p_type == PT_NOTE && has_note_of_go(fd, &segment))
            return "it is written in Go, which does not use the C library's sockets";
    }
    if (!is_dynamic)
        return "it is linked statically";
    if (fstat(fd, &status) == 0 && (((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
                                    ((status.st_mode & S_ISGID) && status.st_gid != getgid())))
        return "it runs as another user or group, and so takes no preload";
    return NULL;
}

const char *program_obstacle(const char *name)
{
    int fd = open_program(name);
    const char *obstacle = fd < 0 ? NULL : obstacle_in(fd);

    if (fd >= 0)
        close(fd);
    return obstacle;
}
