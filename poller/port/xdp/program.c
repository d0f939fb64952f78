/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/xdp/program.h"

#include "poller/unix_socket.h"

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

void program_quieten_libraries(bool quiet)
{
    static bool quietened;
    static libbpf_print_fn_t host_bpf_printer;
    static libxdp_print_fn_t host_xdp_printer;

    if (quiet == quietened)
        return;
    quietened = quiet;
    host_bpf_printer = libbpf_set_print(quiet ? print_bpf : host_bpf_printer);
    host_xdp_printer = libxdp_set_print(quiet ? print_xdp : host_xdp_printer);
}

enum occupant {
    OCCUPANT_NONE,
    OCCUPANT_DISPATCHER, /* libxdp's, which runs several programs */
    OCCUPANT_LEFTOVER,   /* that of DPDK's af_xdp driver, from a udpdk that did not close it */
    OCCUPANT_OTHER,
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

static enum occupant find_occupant(const struct kernel_link *link, uint32_t *id)
{
    uint32_t maps[8] = {0};
    struct bpf_prog_info info = {.nr_map_ids = RTE_DIM(maps), .map_ids = (uintptr_t)maps};
    uint32_t size = sizeof(info);

    *id = 0;
    if (bpf_xdp_query_id((int)link->index, 0, id) < 0 || *id == 0)
        return OCCUPANT_NONE;

    int fd = bpf_prog_get_fd_by_id(*id);

    if (fd >= 0)
        bpf_obj_get_info_by_fd(fd, &info, &size);
    close_fd(&fd);
    if (strcmp(info.name, "xdp_dispatcher") == 0)
        return OCCUPANT_DISPATCHER;
    for (size_t i = 0; i < RTE_DIM(maps) && maps[i]; i++)
        if (is_mark(maps[i]))
            return OCCUPANT_LEFTOVER;
    return OCCUPANT_OTHER;
}

/* The mark is a map that is bound to the program, and so lasts just as long. */
void program_mark_drivers(const struct kernel_link *link)
{
    uint32_t id;

    if (find_occupant(link, &id) != OCCUPANT_OTHER)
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

static int occupied(const struct kernel_link *link, uint32_t id, struct problem *problem)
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
                       "cannot load an XDP program (%s); that needs root, or try packet:%s",
                       strerror(-trial), link->name);
    close_fd(&trial);
    return find_occupant(link, &id) == OCCUPANT_OTHER ? occupied(link, id, problem) : 0;
}

/* Only an attachment by link is sure to end with the process. Drivers without XDP get the kernel's.
 */
static int attach_alone(struct program *program, const struct kernel_link *link)
{
    LIBBPF_OPTS(bpf_link_create_opts, generic, .flags = XDP_FLAGS_SKB_MODE);
    int result = bpf_object__load(program->object);

    if (result < 0 || program->is_trial)
        return result;

    int fd = bpf_program__fd(bpf_object__find_program_by_name(program->object, OUR_NAME));

    program->link = bpf_link_create(fd, (int)link->index, BPF_XDP, NULL);
    if (program->link < 0 && program->link != -EBUSY && program->link != -EEXIST)
        program->link = bpf_link_create(fd, (int)link->index, BPF_XDP, &generic);
    return RTE_MIN(program->link, 0);
}

/* That of a killed udpdk is still in the dispatcher, where it passes everything. */
static void remove_predecessor(struct xdp_multiprog *all, int index)
{
    for (struct xdp_program *one = NULL; (one = xdp_multiprog__next_prog(one, all)) != NULL;)
        if (strcmp(xdp_program__name(one), OUR_NAME) == 0)
            xdp_program__detach(one, index, xdp_multiprog__attach_mode(all), 0);
}

static int join_dispatcher(struct program *program, const struct kernel_link *link)
{
    struct xdp_multiprog *all = xdp_multiprog__get_from_ifindex((int)link->index);

    if (libxdp_get_error(all))
        return -EBUSY;

    enum xdp_attach_mode mode = xdp_multiprog__attach_mode(all);
    struct xdp_program *member = xdp_program__from_bpf_obj(program->object, "xdp");
    int result = (int)libxdp_get_error(member);

    remove_predecessor(all, (int)link->index);
    xdp_multiprog__close(all);
    if (result < 0)
        return result;
    xdp_program__set_run_prio(member, RUN_PRIORITY);
    result = xdp_program__attach(member, (int)link->index, mode, 0);
    if (result < 0)
        xdp_program__close(member);
    else
        program->member = member;
    return result;
}

/* Every queue's socket is ours by now, so it serves nobody. Nothing else is removed by mistake. */
static void remove_leftover(const struct kernel_link *link, uint32_t id)
{
    LIBBPF_OPTS(bpf_xdp_attach_opts, exactly, .old_prog_fd = bpf_prog_get_fd_by_id(id));

    if (exactly.old_prog_fd >= 0 && bpf_xdp_detach((int)link->index, 0, &exactly) < 0)
        bpf_xdp_detach((int)link->index, XDP_FLAGS_SKB_MODE, &exactly);
    close_fd(&exactly.old_prog_fd);
}

static int connect_maps(struct program *program, const int *sockets, unsigned queues)
{
    int rules = bpf_object__find_map_fd_by_name(program->object, "udpdk_rules");
    int map = bpf_object__find_map_fd_by_name(program->object, "udpdk_queues");
    void *memory =
        mmap(NULL, sizeof(*program->rules), PROT_READ | PROT_WRITE, MAP_SHARED, rules, 0);
    int result = 0;

    if (memory == MAP_FAILED)
        return -errno;
    program->rules = memory;
    program->drops = bpf_object__find_map_fd_by_name(program->object, "udpdk_drops");
    program->kernels = bpf_object__find_map_fd_by_name(program->object, "udpdk_kernels");
    for (uint32_t queue = 0; queue < queues && result == 0; queue++)
        result = bpf_map_update_elem(map, &queue, &sockets[queue], BPF_ANY);
    return result;
}

int program_attach(struct program *program, const struct kernel_link *link, const int *sockets,
                   unsigned queues, struct problem *problem)
{
    uint32_t id;
    enum occupant occupant = program->is_trial ? OCCUPANT_NONE : find_occupant(link, &id);

    program->object = bpf_object__open_mem(xdp_filter, xdp_filter_size, NULL);

    int result = program->object ? 0 : -errno;

    if (occupant == OCCUPANT_LEFTOVER)
        remove_leftover(link, id);
    if (result == 0) {
        bpf_map__set_max_entries(bpf_object__find_map_by_name(program->object, "udpdk_queues"),
                                 queues);
        result = occupant == OCCUPANT_DISPATCHER ? join_dispatcher(program, link)
                                                 : attach_alone(program, link);
    }
    if (result < 0 && find_occupant(link, &id) != OCCUPANT_NONE)
        return occupied(link, id, problem);
    if (result == 0)
        result = connect_maps(program, sockets, queues);
    if (result < 0)
        return PROBLEM(problem, -result, "device",
                       "cannot attach an XDP program (%s); that needs Linux 5.10, or try packet:%s",
                       strerror(-result), link->name);
    program->rules->is_generic = is_generic(link);
    return 0;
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

void program_release(struct program *program, const struct kernel_link *link)
{
    int index = (int)link->index;

    if (program->member) {
        xdp_program__detach(program->member, index,
                            xdp_program__is_attached(program->member, index), 0);
        xdp_program__close(program->member);
    }
    close_fd(&program->link);
    if (program->rules)
        munmap(program->rules, sizeof(*program->rules));
    bpf_object__close(program->object);
    *program = (struct program){.link = -1};
}
