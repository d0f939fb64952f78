# clang has no headers of its own for this target, and borrows the host's.
set(filter "${CMAKE_CURRENT_SOURCE_DIR}/bpf/filter.bpf.c")
set(host_includes ${XDP_INCLUDE_DIRS} ${CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES})
list(TRANSFORM host_includes PREPEND -idirafter)
add_custom_command(OUTPUT xdp_filter.c
  COMMAND "${CLANG}" -target bpf -O2 -g -Wall -Wextra $<$<BOOL:${UDPDK_WERROR}>:-Werror>
          "-fdebug-prefix-map=${PROJECT_SOURCE_DIR}=." -fdebug-compilation-dir=.
          "-I${PROJECT_SOURCE_DIR}" ${host_includes}
          -c "${filter}" -o xdp_filter.o
  COMMAND "${CMAKE_COMMAND}" -DINPUT=xdp_filter.o -DOUTPUT=xdp_filter.c -DNAME=xdp_filter
          -P "${PROJECT_SOURCE_DIR}/cmake/Embed.cmake"
  DEPENDS "${filter}" bpf/drops.bpf.h bpf/fragments.bpf.h bpf/host_policy.bpf.h bpf/host_table.h
          bpf/packet.bpf.h bpf/rules.h
  COMMAND_EXPAND_LISTS VERBATIM)

# Apart, since udpdk-monitor has it without DPDK.
add_library(udpdk_netlink STATIC base/netlink.c)
target_link_libraries(udpdk_netlink PUBLIC PkgConfig::MNL)

add_library(udpdk_engine STATIC
  base/clock.c
  base/heap.c
  base/log.c
  base/membarrier.c
  base/runtime.c
  base/unix_socket.c
  engine/clients.c
  engine/engine.c
  engine/lock.c
  engine/loop.c
  engine/policy.c
  engine/rx.c
  engine/rx_exception.c
  engine/rx_reentry.c
  engine/rx_wakeup.c
  engine/shared.c
  engine/sock_control.c
  engine/stats.c
  engine/tx.c
  net/arp.c
  net/deliver.c
  net/errors.c
  net/fdb.c
  net/flow_cache.c
  net/gro.c
  net/groups.c
  net/icmp.c
  net/input.c
  net/ndp.c
  net/neighbour.c
  net/output.c
  net/raw.c
  net/reinject.c
  net/reports.c
  net/split.c
  net/template.c
  net/vxlan.c
  net/vxlan_input.c
  port/af_packet.c
  port/af_xdp.c
  port/attachment.c
  port/device.c
  port/ethdev.c
  port/kernel.c
  port/memif.c
  port/memif_relay.c
  port/pci.c
  port/port.c
  port/rtnl.c
  port/tpacket.c
  port/tpacket_io.c
  port/xdp.c
  port/xdp_program.c
  port/xdp_queues.c
  port/xdp_steering.c
  qos/balance.c
  qos/classifier.c
  qos/indir.c
  qos/indir_members.c
  qos/memory.c
  qos/overflow.c
  qos/rule_offload.c
  qos/rule_store.c
  qos/sched_queue.c
  shm/client.c
  shm/drop.c
  shm/fragment_owner.c
  shm/groups.c
  shm/handoff.c
  shm/interface.c
  shm/ip_id.c
  shm/notify.c
  shm/packet.c
  shm/path_mtu.c
  shm/pool.c
  shm/queue.c
  shm/reassembly.c
  shm/route.c
  shm/rules.c
  shm/scheduler.c
  shm/spill.c
  shm/spill_memory.c
  shm/switch.c
  shm/tap.c
  shm/wake.c
  "${CMAKE_CURRENT_BINARY_DIR}/xdp_filter.c"
)
target_link_libraries(udpdk_engine PUBLIC udpdk_wire PkgConfig::DPDK PkgConfig::PCAP PkgConfig::XDP
  udpdk_netlink Threads::Threads)

add_executable(udpdk-poller main.c)
target_link_libraries(udpdk-poller PRIVATE udpdk_engine)
set_target_properties(udpdk-poller PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/libexec/udpdk")
