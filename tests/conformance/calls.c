/* SPDX-License-Identifier: BSD-3-Clause */
/* Short forms of the calls, which note whatever a call gives back beside its result. */
#include "tests/conformance/conformance.h"

char scratch[ROOM];

static size_t payloads;

static const struct stack *stack_of(int fd)
{
    return is_peers(fd) ? &kernel : &api;
}

char *payload(void)
{
    enum { STARTS = 251 };
    static char bytes[ROOM + STARTS];

    if (!bytes[1])
        for (size_t i = 0; i < sizeof(bytes); i++)
            bytes[i] = (char)(i + i / STARTS);
    return bytes + payloads++ % STARTS;
}

void rewind_payload(void)
{
    payloads = 0;
}

struct control no_control(void)
{
    return (struct control){0};
}

struct control add_message(struct control to, int level, int type, const void *data, size_t size)
{
    struct cmsghdr header = {.cmsg_len = CMSG_LEN(size), .cmsg_level = level, .cmsg_type = type};

    memcpy(to.bytes + to.size, &header, sizeof(header));
    memcpy(to.bytes + to.size + CMSG_LEN(0), data, size);
    to.size += CMSG_SPACE(size);
    return to;
}

struct control int_message(int level, int type, int value)
{
    return add_message(no_control(), level, type, &value, sizeof(value));
}

struct control segment_message(int size)
{
    return add_message(no_control(), SOL_UDP, UDP_SEGMENT, &(uint16_t){size}, sizeof(uint16_t));
}

struct control pktinfo_message(const char *source, int index)
{
    const void *address = at(source, 0);
    struct in_pktinfo v4 = {index, ((const struct sockaddr_in *)address)->sin_addr, {0}};
    struct in6_pktinfo v6 = {((const struct sockaddr_in6 *)address)->sin6_addr, index};

    if (strchr(source, ':'))
        return add_message(no_control(), SOL_IPV6, IPV6_PKTINFO, &v6, sizeof(v6));
    return add_message(no_control(), SOL_IP, IP_PKTINFO, &v4, sizeof(v4));
}

int bind_to(int fd, const char *host, int port)
{
    return stack_of(fd)->bind(fd, AT(host, port));
}

int connect_to(int fd, const char *host, int port)
{
    return stack_of(fd)->connect(fd, AT(host, port));
}

int disconnect(int fd)
{
    return api.connect(fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr));
}

static int ask_address(int fd, __typeof__(api.getsockname) call)
{
    struct sockaddr_storage address;
    socklen_t size = sizeof(address);
    int result = call(fd, memset(&address, 0xee, size), &size);

    if (result == 0)
        note_address(fd, &address, size);
    return result;
}

int name_of(int fd)
{
    return ask_address(fd, api.getsockname);
}

int peer_of(int fd)
{
    return ask_address(fd, api.getpeername);
}

int port_of(int fd)
{
    struct sockaddr_in6 address = {0};

    MUST(api.getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}));
    return ntohs(address.sin6_port);
}

ssize_t put(int fd, size_t size, int flags)
{
    return stack_of(fd)->send(fd, payload(), size, flags);
}

ssize_t put_flags(int fd, size_t size, int flags, const char *host, int port)
{
    return stack_of(fd)->sendto(fd, payload(), size, flags, AT(host, port));
}

ssize_t put_to(int fd, size_t size, const char *host, int port)
{
    return put_flags(fd, size, 0, host, port);
}

ssize_t put_with(int fd, size_t size, const char *host, int port, struct control control)
{
    struct iovec data = {payload(), size};
    struct msghdr message = {AT(host, port), &data, 1, control.bytes, control.size, 0};

    return stack_of(fd)->sendmsg(fd, &message, 0);
}

ssize_t take_with(int fd, int flags, size_t size, size_t control_size)
{
    struct sockaddr_storage from;
    struct control control;
    struct iovec data = {scratch, size};
    struct msghdr message = {&from, sizeof(from), &data, 1, control.bytes, control_size, 0};

    memset(&from, 0xee, sizeof(from));
    memset(&control, 0xee, sizeof(control));

    ssize_t result = stack_of(fd)->recvmsg(fd, &message, flags | MSG_DONTWAIT);

    if (result < 0)
        return result;
    note_bytes(scratch, (size_t)result < size ? (size_t)result : size);
    note_address(fd, &from, message.msg_namelen);
    if (message.msg_flags)
        note("flags=%#x", message.msg_flags);
    note_control(fd, &message);
    if (control_size < CONTROL_ROOM && control.bytes[control_size] != (char)0xee)
        note("control-overrun");
    return result;
}

ssize_t take(int fd)
{
    return take_with(fd, 0, ROOM, CONTROL_ROOM);
}

ssize_t take_error(int fd)
{
    return take_with(fd, MSG_ERRQUEUE, ROOM, CONTROL_ROOM);
}

ssize_t await(int fd)
{
    stack_of(fd)->poll(&(struct pollfd){fd, POLLIN, 0}, 1, PATIENCE_MS);
    return take(fd);
}

int await_error(int fd)
{
    return stack_of(fd)->poll(&(struct pollfd){fd, 0, 0}, 1, PATIENCE_MS);
}

int drain(int fd)
{
    int count = 0;

    while (take(fd) >= 0)
        count++;
    if (errno != EAGAIN)
        note("then %s", strerrorname_np(errno));
    return count;
}

ssize_t scratched(ssize_t result)
{
    if (result > 0)
        note_bytes(scratch, result);
    return result;
}

int set_bytes(int fd, int level, int option, const void *value, socklen_t size)
{
    return stack_of(fd)->setsockopt(fd, level, option, value, size);
}

int set(int fd, int level, int option, int value)
{
    return set_bytes(fd, level, option, &value, sizeof(value));
}

int get(int fd, int level, int option)
{
    int value = -2;
    int result = stack_of(fd)->getsockopt(fd, level, option, &value, &(socklen_t){sizeof(value)});

    if (result == 0 && level == SOL_SOCKET && option == SO_ERROR && value)
        note("value=%s", strerrorname_np(value) ?: "?");
    else if (result == 0)
        note("value=%d", value);
    return result;
}

int get_bytes(int fd, int level, int option, int size)
{
    uint32_t words[8];
    socklen_t length = size;
    int result = api.getsockopt(fd, level, option, memset(words, 0xee, sizeof(words)), &length);

    if (result == 0) {
        note("len=%u", length);
        for (size_t i = 0; i < COUNT_OF(words); i++)
            if (words[i] != 0xeeeeeeee)
                note("%08x", words[i]);
    }
    return result;
}

int set_timeout(int fd, int option, long seconds, long microseconds)
{
    struct timeval timeout = {seconds, microseconds};

    return set_bytes(fd, SOL_SOCKET, option, &timeout, sizeof(timeout));
}

int bind_device(int fd, const char *name)
{
    if (!is_peers(fd) && strcmp(name, "eth0") == 0)
        name = link_name();
    return set_bytes(fd, SOL_SOCKET, SO_BINDTODEVICE, name, strlen(name));
}

int get_device(int fd, socklen_t size)
{
    char name[32];

    memset(name, 0xee, sizeof(name));
    if (api.getsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, name, &size) < 0)
        return -1;
    if (size == strlen(link_name()) + 1 && memcmp(name, link_name(), size) == 0)
        note("eth0");
    else
        note_bytes(name, size);
    for (size_t i = size; i < sizeof(name); i++)
        if (name[i] != (char)0xee)
            note("overrun");
    return 0;
}

int queued(int fd)
{
    int size = -2;

    return api.ioctl(fd, FIONREAD, &size) < 0 ? -1 : size;
}

int membership(int fd, int option, const char *group, const char *source)
{
    int index = is_peers(fd) ? peer_link() : eth0(), level = strchr(group, ':') ? SOL_IPV6 : SOL_IP;
    struct group_source_req request = {.gsr_interface = index};

    memcpy(&request.gsr_group, AT(group, 0));
    if (!source)
        return set_bytes(fd, level, option, &request, sizeof(struct group_req));
    memcpy(&request.gsr_source, AT(source, 0));
    return set_bytes(fd, level, option, &request, sizeof(request));
}

int multicast_on_link(int fd)
{
    struct ip_mreqn request = {.imr_ifindex = eth0()};

    if (ip == &ipv6)
        return set(fd, SOL_IPV6, IPV6_MULTICAST_IF, eth0());
    return set_bytes(fd, SOL_IP, IP_MULTICAST_IF, &request, sizeof(request));
}
