/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/run/preload/preload.h"

#include <netinet/udp.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct counts *counts;

/* The descriptor, or udpdk-run's process id, may be another's by now. */
static bool map_counts(int fd)
{
    struct stat status;

    if (LIBC(fcntl)(fd, F_GET_SEALS) == (F_SEAL_SHRINK | F_SEAL_GROW) && fstat(fd, &status) == 0 &&
        status.st_size == sizeof(*counts)) {
        void *memory = mmap(NULL, sizeof(*counts), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

        counts = memory == MAP_FAILED ? NULL : memory;
    }
    return counts;
}

/* A parent may have closed the inherited descriptor; another user or /proc cannot open the path. */
void counts_open(void)
{
    const char *path = secure_getenv(SETTING_COUNTS);

    if (!path || map_counts((int)strtol(basename(path), NULL, 10)))
        return;

    int fd = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

    if (fd < 0)
        return;
    map_counts(fd);
    LIBC(close)(fd);
}

struct tally tally_begin(int fd)
{
    bool is_ours = is_udpdks_socket(fd);

    return (struct tally){fd, is_ours, is_ours ? library.kernel_datagrams() : 0,
                          is_ours ? library.peer_datagrams() : 0};
}

/* The socket's UDP_SEGMENT. */
static size_t default_segment_size(int fd)
{
    int size = 0;

    getsockopt(fd, SOL_UDP, UDP_SEGMENT, &size, &(socklen_t){sizeof(size)});
    return (size_t)size;
}

/* What a control message says, UDP_SEGMENT's or UDP_GRO's, else `size`. */
static size_t segment_size(const struct msghdr *header, size_t size)
{
    struct msghdr copy = header && header->msg_control ? *header : (struct msghdr){0};

    for (struct cmsghdr *each = CMSG_FIRSTHDR(&copy); each; each = CMSG_NXTHDR(&copy, each)) {
        uint16_t sent;
        int received;

        if (each->cmsg_level != SOL_UDP)
            continue;
        if (each->cmsg_type == UDP_SEGMENT && each->cmsg_len == CMSG_LEN(sizeof(sent))) {
            memcpy(&sent, CMSG_DATA(each), sizeof(sent));
            size = sent;
        } else if (each->cmsg_type == UDP_GRO && each->cmsg_len == CMSG_LEN(sizeof(received))) {
            memcpy(&received, CMSG_DATA(each), sizeof(received));
            size = (size_t)received;
        }
    }
    return size;
}

bool is_any_segmented(int fd, const struct mmsghdr *vector, unsigned count)
{
    size_t size = default_segment_size(fd);

    for (unsigned i = 0; vector && i < count; i++)
        if (segment_size(&vector[i].msg_hdr, size) > 0)
            return true;
    return false;
}

static uint64_t datagrams_in(const struct moved *moved, long index, size_t default_size)
{
    const struct mmsghdr *message = moved->vector ? &moved->vector[index] : NULL;
    size_t length = message ? message->msg_len : moved->length;
    size_t size = segment_size(message ? &message->msg_hdr : moved->header, default_size);

    return size > 0 && length > size ? (length + size - 1) / size : 1;
}

void tally_end(const struct tally *tally, enum direction direction, int flags, struct moved moved)
{
    if (moved.count <= 0 || in_library ||
        (flags & (direction == SENT ? MSG_MORE : MSG_PEEK | MSG_ERRQUEUE)) ||
        (!tally->was_udpdks && !is_udp(tally->fd)))
        return;

    long by_kernel =
        tally->was_udpdks ? (long)(library.kernel_datagrams() - tally->by_kernel) : moved.count;
    /* Otherwise the library has passed the rest on to libc, and they were counted there. */
    long end = is_udpdks_socket(tally->fd) || by_kernel > moved.count ? moved.count : by_kernel;
    long by_peers = tally->was_udpdks ? (long)(library.peer_datagrams() - tally->by_peers) : 0;
    size_t default_size = direction == SENT ? default_segment_size(tally->fd) : 0;
    uint64_t datagrams[PATHS] = {0};

    /* A receive takes from the kernel socket first. */
    for (long i = 0; i < end; i++)
        datagrams[i < by_kernel              ? BY_KERNEL
                  : i < by_kernel + by_peers ? BY_PEERS
                                             : BY_UDPDK] += datagrams_in(&moved, i, default_size);
    for (enum path path = 0; path < PATHS; path++)
        if (datagrams[path] > 0)
            counts->datagrams[path][direction] += datagrams[path];
}
