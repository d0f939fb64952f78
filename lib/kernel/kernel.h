/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The kernel sockets behind lib/socket/ksock.h. Binding, connecting and options are tried on the
 * kernel socket first, so the kernel decides what is allowed. Datagrams and errors stay in it until
 * the application takes them; udpdk only records that they are there.
 *
 * Sockets have one if the instance shares an address, or if they were adopted. Their descriptor is
 * the kernel socket itself, so it goes on working where udpdk does not.
 */
#pragma once

#include "lib/host/host.h"
#include "lib/socket/kernel_calls.h"
#include "lib/socket/option.h"

extern const struct ksock_ops kernel_ops;

/* With the table's lock held. `on_hang_up` runs once, in whichever call notices. */
int ksock_monitor_watch(int connection, void (*on_hang_up)(void));
void ksock_monitor_forget(int fd);

/*
 * For lib/peer's descriptors. The first needs the table's lock. `serve` gets their events, one at
 * a time, and may call the second.
 */
int ksock_monitor_serve_peers(void (*serve)(uint32_t tag, uint32_t events));
int ksock_monitor_add_peers(int fd, uint32_t events, uint32_t tag);

/* Once no socket is left. */
void ksock_monitor_stop(void);

/* In the child of a fork, which must not take its parent's events. No connection is watched. */
int ksock_after_fork(void);

/* host.c: lib/host's host_attach() and its like, with a netlink socket of this process's. */
int kernel_attach_host(struct shared *shared);
void kernel_detach_host(void);
void kernel_host_after_fork(void);

/* ---- The rest is for this folder. The members of kernel_ops are described in ksock.h. ---- */

/* open.c */
void kernel_release(struct socket *socket, const char *reason);

/* Keeps the filter up with the indexes of udpdk's own interfaces. */
void kernel_follow_interfaces(struct socket *socket);

/* Logs the reason, and has the current call end by releasing the socket. With its lock held. */
void kernel_release_later(struct socket *socket, const char *reason);

/* address.c */
int kernel_bind(struct socket *socket, const struct sockaddr *address, socklen_t size);
int kernel_connect(struct socket *socket, const struct sockaddr *address, socklen_t size);
int kernel_shutdown(struct socket *socket, int how);
int kernel_getname(struct socket *socket, bool of_peer, struct sockaddr *to, socklen_t *room);
int kernel_reserve_port(struct socket *socket);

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

/* monitor.c. The first two set `ksock.fd`, and need the table's lock. -1 removes the socket. */
int ksock_monitor_add(struct socket *socket, int fd);
void ksock_monitor_move(struct socket *socket, int fd);

/* Marks the socket full, and has its senders woken when the kernel socket has room again. */
void ksock_monitor_await_room(struct socket *socket);

/* As in Linux, what a send or a shutdown has caused on this host can be seen when it returns. */
void ksock_monitor_after_call(void);

/* Tells this process's sleepers and epoll sets of poll()'s events. */
void ksock_notify(struct socket *socket, uint32_t events);

/* pollable.c */
int kernel_watch(struct socket *socket, bool on);
void kernel_settle(struct socket *socket);
void ksock_report_room(struct socket *socket);
void ksock_pollables_stop(void);
void ksock_pollables_after_fork(void);
