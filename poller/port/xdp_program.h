/* SPDX-License-Identifier: BSD-3-Clause */
/* Loading filter.bpf.c, and attaching it to an interface without displacing another program. */
#pragma once

#include "poller/bpf/rules.h"
#include "poller/port/device.h"

struct program {
    bool takes_multi_buffer; /* set it before program_load() */
    struct bpf_object *object;
    int link;
    /* Set instead of `link` if it has joined libxdp's dispatcher, which loads a copy of its own. */
    struct xdp_program *member;
    struct bpf_object *member_object;
    int index;   /* of the interface that it is attached to */
    uint32_t id; /* of what that interface runs: the program, or the dispatcher */
    int drops;   /* these two maps belong to `object` */
    int kernels;
    uint32_t kernels_version; /* the value of the entries that are up to date */
    struct xdp_rules *rules;
};

/* Finds what would keep the program from being attached. Changes nothing. */
int program_check(const struct kernel_link *link, struct problem *problem);

/* With empty rules, so it passes everything. They last until program_release(). */
int program_load(struct program *program, const struct kernel_link *link, struct problem *problem);

/* It takes no frame before it has sockets. Call program_detach() either way. */
int program_attach(struct program *program, const struct kernel_link *link,
                   struct problem *problem);

/* `sockets` has an AF_XDP socket for each queue. Closing them undoes this. */
int program_set_sockets(const struct program *program, const int *sockets, unsigned queues);

void program_detach(struct program *program);

/* As of the last kernel_link_refresh(). */
bool program_is_attached(struct program *program, const struct kernel_link *link);

/*
 * Call it when DPDK's af_xdp driver has attached its program, after program_check() found no other.
 * Any user of libxdp attaches the same one, and a later start may remove only ours.
 */
void program_mark_drivers(const struct kernel_link *link);

/*
 * Tells it of the kernel's addresses, which no prefix takes: add all that there are, and then sweep
 * away those that have not been added since the last sweep. So one that stays is never missing.
 */
void program_add_kernel_address(struct program *program, const struct ip_address *address);
void program_sweep_kernel_addresses(struct program *program);

/* After program_detach(). Undoes as much of the rest as was done. */
void program_release(struct program *program);

/* Sends libbpf's and libxdp's messages to our log. They write some even when all is well. */
void program_capture_logs(bool captures);
