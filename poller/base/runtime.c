/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/base/runtime.h"

#include "poller/base/unix_socket.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <limits.h>
#include <mntent.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { BASE_SIZE = FOLDER_SIZE - NAME_SIZE, PRIVATE = 0700, PASSABLE = 0711, CLAIM_TRIES = 8 };

bool runtime_name_allows(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' ||
           c == '_' || c == '.';
}

void runtime_prefix(const char *name, char *prefix, size_t size)
{
    snprintf(prefix, size, "udpdk-%s", name);
}

void runtime_default_name(char name[NAME_SIZE])
{
    int length = snprintf(name, NAME_SIZE, "%.16s-%d", program_invocation_short_name, getpid());

    for (int i = 0; i < length; i++)
        if (!runtime_name_allows(name[i]) || (i == 0 && name[i] == '.'))
            name[i] = '_';
}

static bool find_base(enum runtime_base which, char base[BASE_SIZE])
{
    const char *session = secure_getenv("XDG_RUNTIME_DIR");

    if (which == RUNTIME_IN_SESSION)
        return session && snprintf(base, BASE_SIZE, "%s/udpdk", session) < BASE_SIZE;
    if (which == RUNTIME_IN_TMP)
        return snprintf(base, BASE_SIZE, "/tmp/udpdk-%u", geteuid()) > 0;
    return snprintf(base, BASE_SIZE, "/run/udpdk") > 0;
}

/* docs/programs.md states this rule, and udpdk-ctl follows it. In a container, only the base itself
 * may be writable. */
static void choose_base(char base[BASE_SIZE])
{
    if (geteuid() == 0 && (access("/run", W_OK) == 0 || access("/run/udpdk", W_OK) == 0))
        find_base(RUNTIME_IN_RUN, base);
    else if (!find_base(RUNTIME_IN_SESSION, base) ||
             access(secure_getenv("XDG_RUNTIME_DIR"), W_OK) < 0)
        find_base(RUNTIME_IN_TMP, base);
}

bool runtime_folder_in(enum runtime_base which, const char *name, char folder[FOLDER_SIZE])
{
    char base[BASE_SIZE];

    return find_base(which, base) &&
           snprintf(folder, FOLDER_SIZE, "%s/%.*s", base, NAME_SIZE - 1, name) > 0;
}

/* The EAL's rule. It has no call to ask by before it has started. */
static void dpdk_base(char path[PATH_MAX])
{
    const char *parent = getenv("RUNTIME_DIRECTORY");

    if (!parent)
        parent = getuid() == 0 ? "/var/run" : getenv("XDG_RUNTIME_DIR");
    snprintf(path, PATH_MAX, "%s/dpdk", parent ? parent : "/tmp");
}

static int open_folder(int parent, const char *path)
{
    return openat(parent, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

#define NO_USER ((uid_t)-1)

/* Removes the files that match, or gives them to `heir`. */
static void dispose_of(const char *folder, const char *pattern, uid_t heir)
{
    int fd = open_folder(AT_FDCWD, folder);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);

    if (!entries) {
        close_fd(&fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(entries)) != NULL;) {
        if (strcmp(entry->d_name, "..") == 0 || fnmatch(pattern, entry->d_name, 0) != 0)
            continue;
        if (heir == NO_USER)
            unlinkat(fd, entry->d_name, 0);
        else
            fchownat(fd, entry->d_name, heir, (gid_t)-1, AT_SYMLINK_NOFOLLOW);
    }
    closedir(entries);
}

static void remove_folder(const char *parent, const char *name)
{
    char path[2 * PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s", parent, name);
    dispose_of(path, "*", NO_USER);
    rmdir(path);
}

static void dispose_of_hugepages(const char *name, uid_t heir)
{
    char prefix[NAME_MAX];
    char text[PATH_MAX];
    char line[PATH_MAX];
    struct mntent mount;
    FILE *mounts = setmntent("/proc/thread-self/mounts", "re");

    runtime_prefix(name, prefix, sizeof(prefix));
    snprintf(text, sizeof(text), "%smap_[0-9]*", prefix);
    while (mounts && getmntent_r(mounts, &mount, line, sizeof(line)))
        if (strcmp(mount.mnt_type, "hugetlbfs") == 0)
            dispose_of(mount.mnt_dir, text, heir);
    if (mounts)
        endmntent(mounts);
}

void runtime_remove_dpdk_files(const char *name)
{
    char prefix[NAME_MAX];
    char base[PATH_MAX];

    dispose_of_hugepages(name, NO_USER);
    runtime_prefix(name, prefix, sizeof(prefix));
    dpdk_base(base);
    remove_folder(base, prefix);
}

/* Adds the instance's folder to dpdk_base(). */
static const char *descend(char path[PATH_MAX + NAME_MAX], const char *name)
{
    runtime_prefix(name, stpcpy(path + strlen(path), "/"), NAME_MAX);
    return path;
}

static void let_others_pass(const char *folder)
{
    struct stat status;

    if (stat(folder, &status) == 0)
        chmod(folder, (status.st_mode & ALLPERMS) | PASSABLE);
}

void runtime_open_to_others(const struct runtime *runtime)
{
    char path[FOLDER_SIZE];

    let_others_pass(runtime->folder);
    let_others_pass(dirname(memcpy(path, runtime->folder, sizeof(path))));
}

void runtime_hand_over(const struct runtime *runtime, uid_t user)
{
    char path[PATH_MAX + NAME_MAX];

    dispose_of(runtime->folder, "memif*", user);
    dispose_of_hugepages(runtime->name, user);
    dpdk_base(path);
    let_others_pass(path);
    dispose_of(descend(path, runtime->name), "*", user);
}

int runtime_make_dpdk_folder(const char *name, char path[PATH_MAX + NAME_MAX])
{
    struct stat status;

    dpdk_base(path);
    mkdir(path, PRIVATE);
    mkdir(descend(path, name), PRIVATE);
    if (lstat(path, &status) < 0 || access(path, W_OK) < 0)
        return -errno;
    return status.st_uid == geteuid() &&
                   (status.st_mode & (S_IFMT | ACCESSPERMS)) == (S_IFDIR | PRIVATE)
               ? 0
               : -EACCES;
}

size_t runtime_room_for_dpdk(char path[PATH_MAX])
{
    struct statvfs status;

    dpdk_base(path);
    if (access(path, F_OK) < 0)
        *strrchr(path, '/') = '\0';
    /* A file system without a limit reports no blocks. */
    if (statvfs(path, &status) < 0 || status.f_blocks == 0)
        return SIZE_MAX;
    return status.f_bavail * status.f_frsize;
}

static void sweep(const char *base)
{
    DIR *entries = opendir(base);

    for (const struct dirent *entry; entries && (entry = readdir(entries)) != NULL;) {
        int folder = entry->d_name[0] == '.' ? -1 : open_folder(dirfd(entries), entry->d_name);

        if (folder >= 0 && flock(folder, LOCK_EX | LOCK_NB) == 0) {
            runtime_remove_dpdk_files(entry->d_name);
            remove_folder(base, entry->d_name);
        }
        close_fd(&folder);
    }
    if (entries)
        closedir(entries);
}

/* Locks the base, so that no sweep meets a folder that is made and not yet locked. */
static int lock_base(const char *base)
{
    struct stat status;

    if (mkdir(base, PRIVATE) < 0 && errno != EEXIST)
        return -errno;

    int fd = open_folder(AT_FDCWD, base);

    if (fd < 0)
        return -errno;
    if (fstat(fd, &status) < 0 || status.st_uid != geteuid() || flock(fd, LOCK_EX) < 0) {
        close(fd);
        return -EACCES;
    }
    return fd;
}

/* The last instance takes the bases with it. */
static void remove_base(const char *base)
{
    char path[PATH_MAX];

    if (rmdir(base) < 0)
        return;
    dpdk_base(path);
    rmdir(path);
}

void runtime_sweep(void)
{
    char base[BASE_SIZE];

    choose_base(base);

    int guard = lock_base(base);

    if (guard < 0)
        return;
    sweep(base);
    flock(guard, LOCK_UN);
    close(guard);
    remove_base(base);
}

static int claim_in(struct runtime *runtime, const char *base)
{
    int guard = lock_base(base);

    if (guard < 0)
        return guard;
    sweep(base);
    if (mkdirat(guard, runtime->name, PRIVATE) == 0)
        runtime->lock = open_folder(guard, runtime->name);

    int result = runtime->lock >= 0 && flock(runtime->lock, LOCK_EX) == 0 ? 0 : -errno;

    flock(guard, LOCK_UN); /* a child forked meanwhile would keep it past the close */
    close(guard);
    return result;
}

int runtime_claim(struct runtime *runtime, const char *name)
{
    char base[BASE_SIZE];
    int result = -ENOENT;

    choose_base(base);
    runtime->lock = -1;
    snprintf(runtime->name, sizeof(runtime->name), "%s", name);
    snprintf(runtime->folder, sizeof(runtime->folder), "%s/%.*s", base, NAME_SIZE - 1, name);
    /* The last instance to end removes the base, perhaps just as we enter it. */
    for (int i = 0; i < CLAIM_TRIES && result == -ENOENT; i++)
        result = claim_in(runtime, base);
    return result;
}

void runtime_release(struct runtime *runtime)
{
    char path[PATH_MAX];

    if (runtime->lock < 0)
        return;
    runtime_remove_dpdk_files(runtime->name);
    snprintf(path, sizeof(path), "%s", runtime->folder);

    const char *base = dirname(path);

    remove_folder(base, runtime->name);
    remove_base(base);
    close_fd(&runtime->lock);
}
