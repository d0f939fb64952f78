/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The kernel sockets behind lib/socket/ksock.h. Binding, connecting and options are tried on the
 * kernel socket first, so the kernel decides what is allowed. Datagrams and errors stay in it until
 * the application takes them; udpdk only records that they are there.
 *
 * Sockets have one if the instance shares an address, or if they were adopted. The descriptor of
 * an adopted socket is the kernel socket itself, so it goes on working where udpdk does not.
 */
#pragma once

#include "lib/host/host.h"
#include "lib/socket/option.h"

extern const struct ksock_ops kernel_ops;

/* With the socket's lock held, when one of udpdk's own interfaces has a new index. */
void ksock_follow_interfaces(const struct socket *socket);

/* Once no socket is left. */
void ksock_monitor_stop(void);

/* ---- The rest is for this folder. The members of kernel_ops are described in ksock.h. ---- */

/* A system call's result, as a negative errno if it has failed. */
static inline int kernel_result(long result)
{
    return result < 0 ? -errno : (int)result;
}

/* An option that is an int. Zero if the kernel does not tell. */
static inline int kernel_option(int fd, int level, int name)
{
    int value = 0;

    getsockopt(fd, level, name, &value, &(socklen_t){sizeof(value)});
    return value;
}

/* open.c */
void kernel_release(struct socket *socket, const char *reason);

/* Logs the reason, and has the current call end by releasing the socket. With its lock held. */
void kernel_release_later(struct socket *socket, const char *reason);

/* address.c */
int kernel_bind(struct socket *socket, const struct sockaddr *address, socklen_t size);
int kernel_connect(struct socket *socket, const struct sockaddr *address, socklen_t size);
int kernel_shutdown(struct socket *socket, int how);
int kernel_getname(struct socket *socket, bool of_peer, struct sockaddr *to, socklen_t *room);
int kernel_reserve_port(struct socket *socket);

/* Unspecified if it has none. */
struct endpoint kernel_socket_name(int fd, bool of_peer);

/* options.c */
int kernel_getsockopt(const struct option_call *at, void *data, socklen_t *room);
int kernel_setsockopt(const struct option_call *at);
int kernel_set_status_flags(struct socket *socket, int flags);
int kernel_ioctl(struct socket *socket, unsigned long request, void *argument);

/* option_names.c: NULL if it is not known. */
const char *kernel_option_name(int level, int name);

/* route.c */
int kernel_route(const struct socket *socket, struct dst_request *request, int error, int flags,
                 struct route *route, struct ksock_verdict *verdict);

/* Whether the request leads to an interface of udpdk's own. If so, it sets `*route`. */
bool kernel_is_bypassed(const struct socket *socket, const struct dst_request *request,
                        struct route *route);

/* IP_MTU and IPV6_MTU. */
int kernel_get_mtu(const struct option_call *at);

/* traffic.c */
int kernel_send(struct socket *socket, const struct tx_message *message, const char *reason);
ssize_t kernel_receive(struct socket *socket, struct msghdr *message, int flags);
uint32_t kernel_poll(struct socket *socket);
int kernel_take_error(struct socket *socket);

/* monitor.c. The first two need the table's lock. */
int ksock_monitor_add(struct socket *socket);
void ksock_monitor_remove(struct socket *socket);

/* Marks the socket full, and has its senders woken when the kernel socket has room again. */
void ksock_monitor_await_room(struct socket *socket);
