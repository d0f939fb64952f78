/* SPDX-License-Identifier: BSD-3-Clause */
/* Setting a memif port up: its socket's address, and whether it is the server or the client. */
#include "poller/port/memif.h"
#include "poller/base/clock.h"
#include "poller/base/heap.h"
#include "poller/port/ethdev.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum role { ROLE_EITHER, ROLE_SERVER, ROLE_CLIENT };

enum { LOCK_TRIES = 200 };

/* Absolute, if that fits, since the application may change its directory. */
static bool set_file_address(struct unix_address *address, const char *path)
{
    char folder[sizeof(address->name.sun_path)];
    char absolute[PATH_MAX];

    if (path[0] != '/' && getcwd(folder, sizeof(folder))) {
        snprintf(absolute, sizeof(absolute), "%s/%s", folder, path);
        if (unix_address_set(address, absolute, false) == 0)
            return true;
    }
    return unix_address_set(address, path, false) == 0;
}

/* The driver's defaults apply to a DPDK device string. */
static bool read_settings(const struct device *device, struct unix_address *address,
                          enum role *role)
{
    char path[DEVICE_TEXT_SIZE] = "/run/memif.sock";
    char word[16] = "";

    *role = ROLE_EITHER;
    if (device->target)
        return device->target[0] && set_file_address(address, device->target);

    devargs_get(device->devargs, "role", word, sizeof(word));
    *role = strcmp(word, "server") == 0 || strcmp(word, "master") == 0 ? ROLE_SERVER : ROLE_CLIENT;
    devargs_get(device->devargs, "socket", path, sizeof(path));
    devargs_get(device->devargs, "socket-abstract", word, sizeof(word));
    return strcmp(word, "no") == 0 ? set_file_address(address, path)
                                   : unix_address_set(address, path, true) == 0;
}

/* Lets one of two sides that start together decide first. Returns a descriptor to close. */
static int lock_folder_of(const char *path)
{
    char copy[PATH_MAX];

    snprintf(copy, sizeof(copy), "%s", path);

    int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    for (int i = 0; folder >= 0 && i < LOCK_TRIES && flock(folder, LOCK_EX | LOCK_NB) < 0; i++)
        sleep_us(US_PER_MS);
    return folder;
}

static int serve(struct memif_link *link, bool stale)
{
    const char *path = link->public_address.name.sun_path;
    struct stat status;

    /* A killed server leaves its socket file. Any other file is not ours to remove. */
    if (stale && lstat(path, &status) == 0 && S_ISSOCK(status.st_mode))
        unlink(path);
    link->listener = unix_listen(&link->public_address, SOCK_SEQPACKET);
    if (link->listener < 0)
        return link->listener;
    link->is_server = true;
    if (lstat(path, &status) == 0)
        link->socket_file = status.st_ino;
    return 0;
}

static int take_role(struct memif_link *link, enum role role)
{
    int folder = lock_folder_of(link->public_address.name.sun_path);
    int result = link->peer = unix_connect(&link->public_address, SOCK_SEQPACKET);
    bool nobody_serves = result == -ENOENT || result == -ECONNREFUSED;

    if (nobody_serves)
        result = role == ROLE_CLIENT ? 0 : serve(link, result == -ECONNREFUSED);
    else if (result >= 0 && role == ROLE_SERVER)
        result = -EADDRINUSE;
    close_fd(&folder);
    return result < 0 ? result : 0;
}

/*
 * Whether take_role() would work, without connecting to the peer: its socket refuses these two
 * kinds. The driver then serves nobody.
 */
static int try_role(struct memif_link *link, enum role role)
{
    char path[sizeof(link->public_address.name.sun_path)];
    int result = unix_connect(&link->public_address, SOCK_DGRAM);
    struct stat status;

    link->is_server = true;
    if (result == -EPROTOTYPE)
        result = unix_connect(&link->public_address, SOCK_STREAM);
    if (result >= 0) {
        close(result);
        return -EPROTOTYPE;
    }
    if (result == -EPROTOTYPE)
        return role == ROLE_SERVER ? -EADDRINUSE : 0;
    if (result != -ENOENT && result != -ECONNREFUSED)
        return result;
    memcpy(path, link->public_address.name.sun_path, sizeof(path));
    if (role == ROLE_CLIENT || !path[0])
        return 0;
    if (lstat(path, &status) == 0 && !S_ISSOCK(status.st_mode))
        return -EADDRINUSE;
    return access(dirname(path), W_OK | X_OK) == 0 ? 0 : -errno;
}

static const char *remedy(int error)
{
    if (error == EADDRINUSE || error == EPROTOTYPE)
        return "something else is there: remove it, or choose another path";
    return "choose a path in a folder that exists and that this user can write to";
}

static int memif_prepare(struct device *device, struct problem *problem)
{
    struct memif_link *link = device->memif = calloc(1, sizeof(*link));
    char path[PATH_MAX];
    char name[DEVICE_TEXT_SIZE];
    enum role role;

    if (!link)
        return PROBLEM(problem, ENOMEM, "device", "out of memory");
    link->listener = link->peer = link->driver = -1;
    if (!read_settings(device, &link->public_address, &role))
        return PROBLEM(problem, EINVAL, "device", "give the socket a path of 1 to %zu bytes",
                       sizeof(link->public_address.name.sun_path) - 1);

    snprintf(path, sizeof(path), "%s/memif%u", device->private_dir, device->index);
    unix_address_set(&link->driver_address, path, false);

    int result = (device->settings->is_trial ? try_role : take_role)(link, role);

    if (result == 0 && !link->is_server)
        result = link->listener = unix_listen(&link->driver_address, SOCK_SEQPACKET);
    if (result < 0)
        return PROBLEM(problem, -result, "device", "cannot use the socket (%s); %s",
                       strerror(-result), remedy(-result));

    if (device->target)
        snprintf(name, sizeof(name), "net_memif_udpdk%u", device->index);
    else
        snprintf(name, sizeof(name), "%s", device->settings->device);
    /* The driver takes the last of repeated arguments. */
    snprintf(device->devargs, sizeof(device->devargs), "%s,role=%s,socket=%s,socket-abstract=no",
             name, link->is_server ? "server" : "client", link->driver_address.name.sun_path);
    return 0;
}

static int memif_open(struct device *device, struct rte_mempool *pool, struct interface *interface,
                      struct problem *problem)
{
    device->port->has_backpressure = true;
    return ethdev_open(device, pool, interface, problem);
}

static void memif_disown(struct device *device)
{
    close_fd(&device->memif->listener);
    close_fd(&device->memif->peer);
    close_fd(&device->memif->driver);
}

static void memif_close(struct device *device)
{
    struct memif_link *link = device->memif;
    struct stat status;

    if (!link)
        return;
    if (device->opened)
        memif_disconnect(device);
    ethdev_close(device);
    if (link->socket_file && lstat(link->public_address.name.sun_path, &status) == 0 &&
        status.st_ino == link->socket_file)
        unlink(link->public_address.name.sun_path);
    memif_disown(device);
    heap_free(link->reserve);
    free(link);
}

static int memif_connection(const struct device *device)
{
    return device->memif->peer;
}

const struct driver memif_driver = {
    .name = "memif",
    .scheme = "memif:",
    .dpdk_prefix = "net_memif",
    .failure_hint = "check the device's arguments",
    .io = PORT_IO_CANCELLABLE,
    .multi_process = true,
    .descriptors = 1024,
    .prepare = memif_prepare,
    .open = memif_open,
    .link_is_up = memif_link_is_up,
    .link_fds = memif_link_fds,
    .connection = memif_connection,
    .disconnect = memif_disconnect,
    .read_counters = ethdev_read_counters,
    .disown = memif_disown,
    .close = memif_close,
};
