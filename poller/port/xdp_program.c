/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/xdp_program.h"

#include "poller/base/dpdk_log.h"
#include "poller/base/unix_socket.h"
#include "poller/port/kernel.h"
#include "poller/shm/port_rings.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/if_link.h>
#include <sys/mman.h>
#include <xdp/libxdp.h>

#define OUR_NAME "udpdk_filter"
#define MARK_NAME "udpdk_mark"

/* Well after libxdp's default of 50: a program that comes later never sees what udpdk takes. */
enum { RUN_PRIORITY = 1000 };

/* The compiled filter.bpf.c; see cmake/Embed.cmake. */
extern const unsigned char xdp_filter[];
extern const size_t xdp_filter_size;

static __attribute__((format(printf, 2, 0))) int print_bpf(enum libbpf_print_level level,
                                                           const char *format, va_list arguments)
{
    if (level != LIBBPF_DEBUG)
        log_from_library(format, arguments);
    return 0;
}

static __attribute__((format(printf, 2, 0))) int print_xdp(enum libxdp_print_level level,
                                                           const char *format, va_list arguments)
{
    if (level != LIBXDP_DEBUG)
        log_from_library(format, arguments);
    return 0;
}

void program_capture_logs(bool captures)
{
    static bool is_captured;
    static libbpf_print_fn_t host_bpf_printer;
    static libxdp_print_fn_t host_xdp_printer;

    if (captures == is_captured)
        return;
    is_captured = captures;
    host_bpf_printer = libbpf_set_print(captures ? print_bpf : host_bpf_printer);
    host_xdp_printer = libxdp_set_print(captures ? print_xdp : host_xdp_printer);
}

enum attached {
    ATTACHED_NONE,
    ATTACHED_DISPATCHER, /* libxdp's, which runs several programs */
    ATTACHED_STALE,      /* that of DPDK's af_xdp driver, from a udpdk that did not close it */
    ATTACHED_OTHER,
};

static bool is_mark(uint32_t map_id)
{
    struct bpf_map_info info = {0};
    int fd = bpf_map_get_fd_by_id(map_id);

    if (fd >= 0)
        bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){sizeof(info)});
    close_fd(&fd);
    return strcmp(info.name, MARK_NAME) == 0;
}

static enum attached find_attached(const struct kernel_link *link, uint32_t *id)
{
    uint32_t maps[8] = {0};
    struct bpf_prog_info info = {.nr_map_ids = RTE_DIM(maps), .map_ids = (uintptr_t)maps};
    uint32_t size = sizeof(info);

    *id = 0;
    if (bpf_xdp_query_id((int)link->index, 0, id) < 0 || *id == 0)
        return ATTACHED_NONE;

    int fd = bpf_prog_get_fd_by_id(*id);

    if (fd >= 0)
        bpf_obj_get_info_by_fd(fd, &info, &size);
    close_fd(&fd);
    if (strcmp(info.name, "xdp_dispatcher") == 0)
        return ATTACHED_DISPATCHER;
    for (size_t i = 0; i < RTE_DIM(maps) && maps[i]; i++)
        if (is_mark(maps[i]))
            return ATTACHED_STALE;
    return ATTACHED_OTHER;
}

/* The mark is a map that is bound to the program, and so lasts just as long. */
void program_mark_drivers(const struct kernel_link *link)
{
    uint32_t id;

    if (find_attached(link, &id) != ATTACHED_OTHER)
        return;

    int fd = bpf_prog_get_fd_by_id(id);
    int mark = bpf_map_create(BPF_MAP_TYPE_ARRAY, MARK_NAME, sizeof(uint32_t), 1, 1, NULL);

    if (fd >= 0 && mark >= 0)
        bpf_prog_bind_map(fd, mark, NULL);
    close_fd(&mark);
    close_fd(&fd);
}

static bool is_generic(const struct kernel_link *link)
{
    uint32_t id = 0;

    return bpf_xdp_query_id((int)link->index, XDP_FLAGS_SKB_MODE, &id) == 0 && id != 0;
}

bool xdp_is_vacant(unsigned index)
{
    return find_attached(&(struct kernel_link){.index = index}, &(uint32_t){0}) != ATTACHED_OTHER;
}

static int busy_error(const struct kernel_link *link, uint32_t id, struct problem *problem)
{
    return PROBLEM(problem, EBUSY, "device",
                   "XDP program %u is attached to %s; detach it with \"ip link set %s %s off\", or "
                   "use packet:%s",
                   id, link->name, link->name, is_generic(link) ? "xdpgeneric" : "xdp", link->name);
}

int program_check(const struct kernel_link *link, struct problem *problem)
{
    static const struct bpf_insn nothing[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0, .imm = XDP_PASS},
        {.code = BPF_JMP | BPF_EXIT},
    };
    int trial = bpf_prog_load(BPF_PROG_TYPE_XDP, NULL, "", nothing, RTE_DIM(nothing), NULL);
    uint32_t id;

    if (trial < 0)
        return PROBLEM(problem, -trial, "device",
                       "cannot load an XDP program (%s); that needs root with " XDP_PRIVILEGES
                       "; or give udpdk an address of its own on packet:%s",
                       strerror(-trial), link->name);
    close_fd(&trial);
    return find_attached(link, &id) == ATTACHED_OTHER ? busy_error(link, id, problem) : 0;
}

static int map_of(const struct program *program, const char *name)
{
    return bpf_object__find_map_fd_by_name(program->object, name);
}

static int create_link(struct program *program, uint32_t mode)
{
    LIBBPF_OPTS(bpf_link_create_opts, options, .flags = mode);
    int fd = bpf_program__fd(bpf_object__find_program_by_name(program->object, OUR_NAME));

    program->rules->is_generic = mode == XDP_FLAGS_SKB_MODE;
    program->link = bpf_link_create(fd, program->index, BPF_XDP, &options);
    return RTE_MIN(program->link, 0);
}

/*
 * Only a BPF link is sure to end with the process. A driver without XDP gets generic mode.
 * So does a bond: it would run the program on its members, whose frames AF_XDP drops as not its
 * own.
 */
static int attach_alone(struct program *program, const struct kernel_link *link)
{
    int result = link->details.is_bond ? -EOPNOTSUPP : create_link(program, XDP_FLAGS_DRV_MODE);

    return result < 0 && result != -EBUSY && result != -EEXIST
               ? create_link(program, XDP_FLAGS_SKB_MODE)
               : result;
}

/* That of a killed udpdk is still in the dispatcher, where it passes everything. */
static void remove_predecessor(struct xdp_multiprog *all, int index)
{
    for (struct xdp_program *one = NULL; (one = xdp_multiprog__next_prog(one, all)) != NULL;)
        if (strcmp(xdp_program__name(one), OUR_NAME) == 0)
            xdp_program__detach(one, index, xdp_multiprog__attach_mode(all), 0);
}

/* The program once more, with the same maps. NULL on failure. */
static struct xdp_program *open_member(struct program *program)
{
    struct bpf_map *map;

    program->member_object = bpf_object__open_mem(xdp_filter, xdp_filter_size, NULL);
    if (!program->member_object)
        return NULL;
    bpf_object__for_each_map(map, program->member_object)
    {
        if (bpf_map__reuse_fd(map, map_of(program, bpf_map__name(map))) < 0)
            return NULL;
    }

    struct xdp_program *member = xdp_program__from_bpf_obj(program->member_object, "xdp");

    return libxdp_get_error(member) ? NULL : member;
}

static int join_dispatcher(struct program *program, const struct kernel_link *link)
{
    struct xdp_multiprog *all = xdp_multiprog__get_from_ifindex(program->index);

    if (libxdp_get_error(all))
        return -EBUSY;

    enum xdp_attach_mode mode = xdp_multiprog__attach_mode(all);

    remove_predecessor(all, program->index);
    xdp_multiprog__close(all);
    if (link->details.is_bond && mode != XDP_MODE_SKB)
        return -EBUSY;
    program->member = open_member(program);
    if (!program->member)
        return -ENOMEM;
    program->rules->is_generic = mode == XDP_MODE_SKB;
    xdp_program__set_xdp_frags_support(program->member, program->takes_multi_buffer);
    xdp_program__set_run_prio(program->member, RUN_PRIORITY);
    return xdp_program__attach(program->member, program->index, mode, 0);
}

/* The interface is claimed, so it serves no udpdk. Nothing else is removed by mistake. */
static void remove_stale(const struct kernel_link *link, uint32_t id)
{
    LIBBPF_OPTS(bpf_xdp_attach_opts, exactly, .old_prog_fd = bpf_prog_get_fd_by_id(id));

    if (exactly.old_prog_fd >= 0 && bpf_xdp_detach((int)link->index, 0, &exactly) < 0)
        bpf_xdp_detach((int)link->index, XDP_FLAGS_SKB_MODE, &exactly);
    close_fd(&exactly.old_prog_fd);
}

static int unsupported(const struct kernel_link *link, int error, struct problem *problem)
{
    if (error == E2BIG || error == EACCES) /* see unprivileged.bpf.h */
        return PROBLEM(problem, EPERM, "device",
                       "this kernel loads the XDP program only with CAP_PERFMON; grant that, or "
                       "try packet:%s",
                       link->name);
    return PROBLEM(problem, error, "device",
                   "cannot attach an XDP program (%s); that needs Linux 5.10, or try packet:%s",
                   strerror(error), link->name);
}

int program_load(struct program *program, const struct kernel_link *link, struct problem *problem)
{
    program->object = bpf_object__open_mem(xdp_filter, xdp_filter_size, NULL);
    if (!program->object)
        return unsupported(link, errno, problem);
    bpf_map__set_max_entries(bpf_object__find_map_by_name(program->object, "udpdk_queues"),
                             MAX_XDP_QUEUES);
    if (program->takes_multi_buffer)
        bpf_program__set_flags(bpf_object__find_program_by_name(program->object, OUR_NAME),
                               BPF_F_XDP_HAS_FRAGS);

    int result = bpf_object__load(program->object);

    if (result < 0)
        return unsupported(link, -result, problem);

    void *memory = mmap(NULL, sizeof(*program->rules), PROT_READ | PROT_WRITE, MAP_SHARED,
                        map_of(program, "udpdk_rules"), 0);

    if (memory == MAP_FAILED)
        return unsupported(link, errno, problem);
    program->rules = memory;
    program->drops = map_of(program, "udpdk_drops");
    program->kernels = map_of(program, "udpdk_kernels");
    return 0;
}

int program_attach(struct program *program, const struct kernel_link *link, struct problem *problem)
{
    uint32_t id;
    enum attached attached = find_attached(link, &id);

    program->index = (int)link->index;
    if (attached == ATTACHED_STALE)
        remove_stale(link, id);

    int result = attached == ATTACHED_DISPATCHER ? join_dispatcher(program, link)
                                                 : attach_alone(program, link);

    attached = find_attached(link, &program->id);
    if (result == 0)
        return 0;
    return attached == ATTACHED_NONE ? unsupported(link, -result, problem)
                                     : busy_error(link, program->id, problem);
}

int program_set_sockets(const struct program *program, const int *sockets, unsigned queues)
{
    int map = map_of(program, "udpdk_queues");
    int result = 0;

    for (uint32_t queue = 0; queue < queues && result == 0; queue++)
        result = bpf_map_update_elem(map, &queue, &sockets[queue], BPF_ANY);
    return result;
}

void program_detach(struct program *program)
{
    enum xdp_attach_mode mode = program->member
                                    ? xdp_program__is_attached(program->member, program->index)
                                    : XDP_MODE_UNSPEC;

    if (mode != XDP_MODE_UNSPEC)
        xdp_program__detach(program->member, program->index, mode, 0);
    xdp_program__close(program->member);
    bpf_object__close(program->member_object);
    program->member = NULL;
    program->member_object = NULL;
    close_fd(&program->link);
}

bool program_is_attached(struct program *program, const struct kernel_link *link)
{
    uint32_t id = link->details.xdp_program;

    /* The dispatcher is made anew whenever a program joins or leaves it. */
    if (id != program->id && program->member) {
        program_capture_logs(true);
        if (xdp_program__is_attached(program->member, program->index) != XDP_MODE_UNSPEC)
            program->id = id;
        program_capture_logs(false);
    }
    return id == program->id;
}

void program_add_kernel_address(struct program *program, const struct ip_address *address)
{
    struct kernel_address_key key = {CHAR_BIT * sizeof(key.address), {0}};

    memcpy(key.address, address, sizeof(key.address));
    if (bpf_map_update_elem(program->kernels, &key, &program->kernels_version, BPF_ANY) < 0)
        log_warning("cannot tell the XDP program of an address of the kernel's (%s); a raw "
                    "socket's prefix may take its traffic",
                    strerror(errno));
}

void program_sweep_kernel_addresses(struct program *program)
{
    struct kernel_address_key next;

    for (int result = bpf_map_get_next_key(program->kernels, NULL, &next); result == 0;) {
        struct kernel_address_key key = next;
        uint32_t version;

        result = bpf_map_get_next_key(program->kernels, &key, &next);
        if (bpf_map_lookup_elem(program->kernels, &key, &version) == 0 &&
            version != program->kernels_version)
            bpf_map_delete_elem(program->kernels, &key);
    }
    program->kernels_version++;
}

void program_release(struct program *program)
{
    if (program->rules)
        munmap(program->rules, sizeof(*program->rules));
    bpf_object__close(program->object);
    *program = (struct program){.link = -1};
}
