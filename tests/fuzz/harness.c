/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/fuzz/harness.h"

#include "poller/base/dpdk.h"
#include "poller/net/groups.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SOCKETS = 4, ADDRESSED_FLAGS = FLAG_IP_RECVERR | FLAG_IPV6_RECVERR | FLAG_TIMESTAMP };

static const char site[] = "[port0]\ndevice = memif:x\nip_addr = " OURS4 "/24\nip6_addr = " OURS6
                           "\ngateway = " PEERS4 "\n"
                           "[port1]\ndevice = memif:x\nvlan = 5\nip_addr = 198.51.100.1/24\n"
                           "[port1_dst]\nmac_addr = 02:00:00:00:00:02\n"
                           "[vxlan0]\nvni = 42\nremote = " PEERS4 ", " PEERS6
                           "\nip_addr = 10.0.0.1/24\nip6_addr = fd00::1\n";

static void join(struct membership *membership, struct sock *sock, const char *group)
{
    struct ip_address joined = address(group);

    assert_int_equal(groups_add_member(&shared->groups, membership, 0, &joined), 0);
    LIST_INSERT_HEAD(&sock->memberships, membership, in_sock);
    groups_set_filter(engine, membership, &(struct source_filter){.excludes = true});
}

void harness_start(void)
{
    static struct membership memberships[FAMILY_COUNT];

    if (shared)
        return;
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    assert_null(dpdk_load());
    assert_int_equal(rig_start(NULL), 0);
    rig_set_up(NULL);
    configure(site);
    open_dual_sock(0, PORT)->flags |= ADDRESSED_FLAGS;
    open_dual_sock(1, PORT + 1)->flags |= FLAG_GRO;
    open_sock(2, PORT + 2);
    join(&memberships[FAMILY_IPV4], &shared->socks[0], "239.1.1.1");
    join(&memberships[FAMILY_IPV6], &shared->socks[0], "ff05::1");

    struct binding *connected = &open_sock(3, PORT + 3)->binding;

    switch_remove(&shared->l4_switch, connected);
    connected->local.address = host(US);
    connected->remote = (struct endpoint){host(PEER), htons(PEER_PORT)};
    switch_insert(&shared->l4_switch, connected);
    harness_settle();
}

static void free_frame(void *bytes, void *info)
{
    free(bytes);
    free(info);
}

void harness_stage(const void *frame, size_t length, uint64_t offload_flags)
{
    /* A reply may be written in its place, and padded. */
    size_t size = RTE_PKTMBUF_HEADROOM + RTE_MAX(length, (size_t)ETHER_MIN_FRAME);
    struct rte_mbuf_ext_shared_info *info = malloc(sizeof(*info));
    struct rte_mbuf *mbuf = rte_pktmbuf_alloc(pool);
    char *bytes = calloc(1, size);

    if (!info || !mbuf || !bytes)
        abort();
    *info = (struct rte_mbuf_ext_shared_info){free_frame, info, 1};
    rte_pktmbuf_attach_extbuf(mbuf, bytes, (uintptr_t)bytes, (uint16_t)size, info);
    rte_pktmbuf_reset_headroom(mbuf);
    memcpy(bytes + RTE_PKTMBUF_HEADROOM, frame, length);
    mbuf->pkt_len = mbuf->data_len = (uint16_t)length;
    mbuf->ol_flags |= offload_flags;
    stage_mbuf(mbuf);
}

static void read_and_free(struct rte_mbuf *mbuf)
{
    static uint8_t bytes[UINT16_MAX];

    rte_mbuf_sanity_check(mbuf, 1);
    assert_true(mbuf->pkt_len <= sizeof(bytes));
    packet_read(mbuf, bytes, mbuf->pkt_len);
    rte_pktmbuf_free(mbuf);
}

void harness_step(void)
{
    uint8_t frame[FRAME_ROOM];

    while (engine_step(engine, STEP_ONCE) == BURST)
        continue;
    for (size_t length; (length = take_bytes(frame, sizeof(frame))) > 0;)
        assert_true(length <= DEFAULT_MTU + IP_AT + sizeof(struct vlan_tag));
    for (struct sock *sock = shared->socks; sock < shared->socks + SOCKETS; sock++) {
        for (struct rte_mbuf *mbuf;
             (mbuf = queue_pop(&sock->rx)) || (mbuf = packet_list_pop(&sock->errors));)
            read_and_free(mbuf);
        sock->error = 0;
        sock->error_count = 0;
    }
}

void harness_settle(void)
{
    /* An overlay's last probe starts the probes for its remote. */
    for (int i = 0; i < 2 * (NEIGHBOUR_PROBES + 2); i++) {
        engine->now += ticks_from_ms(10 * NEIGHBOUR_FORGET_MS);
        harness_step();
    }
    check_pool_is_full(NULL);
}

const char *harness_file(const void *data, size_t size)
{
    static char path[64];
    static int fd = -1;

    if (fd < 0)
        fd = memfd_create("input", 0);
    if (ftruncate(fd, 0) < 0 || pwrite(fd, data, size, 0) < 0)
        abort();
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return path;
}
