/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/peer/folder.h"

#include "lib/fd/descriptor.h"
#include "lib/host/rtnetlink.h"
#include "lib/socket/kernel_calls.h"
#include "poller/base/unix_socket.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

enum { ENTRY_NAME_SIZE = 80, SWEEP_MOST = 256 };

static int folder = -1;
static uint64_t namespace;

/* Every namespace has the loopback addresses, so those are named with the namespace. */
static const char *name_of(const struct folder_entry *entry, char name[ENTRY_NAME_SIZE])
{
    const struct ip_address *ip = &entry->source.address;
    char address[INET6_ADDRSTRLEN];
    uint32_t v4 = ip_to_v4(ip);

    inet_ntop(ip_is_v4(ip) ? AF_INET : AF_INET6, ip_is_v4(ip) ? (const void *)&v4 : ip, address,
              sizeof(address));

    int length = snprintf(name, ENTRY_NAME_SIZE, "%s@%u.%u", address, ntohs(entry->source.port),
                          entry->slot);

    if (ip_is_loopback(ip))
        snprintf(name + length, (size_t)(ENTRY_NAME_SIZE - length), ".%" PRIu64, namespace);
    return name;
}

/* A socket's path is short, and the process may have changed its directory. */
static struct unix_address address_by(int fd, const char *name)
{
    struct unix_address address;
    char path[sizeof(address.name.sun_path)];

    snprintf(path, sizeof(path), "/proc/thread-self/fd/%d%s%s", fd, name[0] ? "/" : "", name);
    unix_address_set(&address, path, false);
    return address;
}

/* Holds the very file that has the name now. A link could lead to any service's socket. */
static int pin(const char *name, uint64_t *inode)
{
    int fd = KERNEL_CALL(openat, folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat file;

    if (fd < 0)
        return fd;
    if (fstat(fd, &file) < 0 || !S_ISSOCK(file.st_mode)) {
        close_fd(&fd);
        return -ENOTSOCK;
    }
    *inode = file.st_ino;
    return fd;
}

static int connect_to(int pinned, int type)
{
    struct unix_address address = address_by(pinned, "");

    return unix_connect(&address, type);
}

/* Removes what a killed process has left. A living listener refuses the type, and is not woken. */
static bool remove_if_dead(const char *name)
{
    int pinned = pin(name, &(uint64_t){0});
    int result = pinned < 0 ? pinned : connect_to(pinned, SOCK_DGRAM);
    bool is_dead = result == -ECONNREFUSED;

    close_fd(&pinned);
    close_fd(&result);
    return is_dead && unlinkat(folder, name, 0) == 0;
}

static void sweep(void)
{
    int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    const struct dirent *entry;

    for (unsigned i = 0; entries && i < SWEEP_MOST && (entry = readdir(entries)); i++)
        if (fnmatch("*@[0-9]*.[0-9]*", entry->d_name, 0) == 0)
            remove_if_dead(entry->d_name);
    if (entries)
        closedir(entries);
    else
        close_fd(&fd);
}

int folder_open(const char *path, bool keeps, struct problem *problem)
{
    if (mkdir(path, S_IRWXU | S_IRWXG | S_IRWXO) < 0 && errno != EEXIST)
        return PROBLEM(problem, errno, "same_host",
                       "cannot make the peers' folder %s (%s); make it, or name another", path,
                       strerror(errno));

    int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0 || faccessat(fd, ".", W_OK | X_OK, AT_EACCESS) < 0) {
        int error = errno;

        close_fd(&fd);
        return PROBLEM(problem, error == EACCES ? EPERM : error, "same_host",
                       "cannot write to the peers' folder %s (%s); name a folder that each "
                       "peer's user may write to",
                       path, strerror(error));
    }
    if (!keeps) {
        close_fd(&fd);
        return 0;
    }

    int any = KERNEL_CALL(socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    namespace = namespace_of(any);
    close_fd(&any);
    if ((folder = descriptor_move_to_hiding(fd)) < 0)
        return PROBLEM(problem, EMFILE, NULL, "too few descriptors are free; raise ulimit -n");
    sweep();
    return 0;
}

void folder_close(void)
{
    descriptor_close_hidden(&folder);
}

/* Another peer may have put its own socket under the name since the bind. */
static bool is_own(int pinned)
{
    int connection = connect_to(pinned, SOCK_SEQPACKET);
    struct ucred listener = {0};

    KERNEL_CALL(getsockopt, connection, SOL_SOCKET, SO_PEERCRED, &listener,
                &(socklen_t){sizeof(listener)});
    close_fd(&connection);
    return listener.pid == getpid();
}

static int listen_at(const char *name, uint64_t *inode)
{
    struct unix_address address = address_by(folder, name);
    int listener = unix_listen(&address, SOCK_SEQPACKET);

    if (listener == -EADDRINUSE && remove_if_dead(name))
        listener = unix_listen(&address, SOCK_SEQPACKET);
    if (listener < 0)
        return listener;

    int pinned = pin(name, inode);

    /* The folder's permissions decide who is a peer. */
    if (pinned < 0 || !is_own(pinned) ||
        chmod(address_by(pinned, "").name.sun_path, DEFFILEMODE) < 0)
        close_fd(&listener);
    close_fd(&pinned);
    return listener < 0 ? -EADDRINUSE : descriptor_move_to_hiding(listener);
}

int folder_listen(struct folder_entry *entry)
{
    char name[ENTRY_NAME_SIZE];

    for (entry->slot = 0; entry->slot < FOLDER_SLOTS; entry->slot++) {
        int result = listen_at(name_of(entry, name), &entry->inode);

        if (result != -EADDRINUSE)
            return result;
    }
    return -EADDRINUSE;
}

int folder_connect(struct folder_entry *entry)
{
    char name[ENTRY_NAME_SIZE];
    int pinned = pin(name_of(entry, name), &entry->inode);
    int connection = pinned < 0 ? pinned : connect_to(pinned, SOCK_SEQPACKET);

    close_fd(&pinned);
    return connection < 0 ? connection : descriptor_move_to_hiding(connection);
}

bool folder_has(const struct folder_entry *entry)
{
    char name[ENTRY_NAME_SIZE];
    struct stat file;

    return fstatat(folder, name_of(entry, name), &file, AT_SYMLINK_NOFOLLOW) == 0 &&
           file.st_ino == entry->inode;
}

void folder_remove(const struct folder_entry *entry)
{
    char name[ENTRY_NAME_SIZE];

    if (folder_has(entry))
        unlinkat(folder, name_of(entry, name), 0);
}
