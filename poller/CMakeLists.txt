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
          bpf/packet.bpf.h bpf/rules.h bpf/unprivileged.bpf.h
  COMMAND_EXPAND_LISTS VERBATIM)

# Apart, since udpdk-monitor has it without DPDK.
add_library(udpdk_netlink STATIC base/netlink.c)
target_link_libraries(udpdk_netlink PUBLIC PkgConfig::MNL)

add_library(udpdk_engine STATIC
  base/annex.c
  base/clock.c
  base/dpdk.c
  base/dpdk_log.c
  base/elf_names.c
  base/heap.c
  base/installed.c
  base/log.c
  base/membarrier.c
  base/memory_map.c
  base/random.c
  base/runtime.c
  base/unix_socket.c
  engine/clients.c
  engine/engine.c
  engine/flush.c
  engine/lock.c
  engine/loop.c
  engine/policy.c
  engine/recover.c
  engine/repair.c
  engine/rx.c
  engine/rx_exception.c
  engine/rx_reentry.c
  engine/rx_spread.c
  engine/rx_wakeup.c
  engine/shared.c
  engine/sock_control.c
  engine/stats.c
  engine/sweep.c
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
  port/files.c
  port/flow.c
  port/kernel.c
  port/memif.c
  port/memif_relay.c
  port/nic.c
  port/nic_drops.c
  port/nic_filters.c
  port/pci.c
  port/port.c
  port/rtnl.c
  port/tpacket.c
  port/tpacket_io.c
  port/vdev.c
  port/xdp.c
  port/xdp_features.c
  port/xdp_io.c
  port/xdp_plan.c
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
  shm/drop.c
  shm/fragment_owner.c
  shm/groups.c
  shm/handoff.c
  shm/holder.c
  shm/inbox.c
  shm/interface.c
  shm/ip_id.c
  shm/mempool.c
  shm/notify.c
  shm/packet.c
  shm/path_mtu.c
  shm/pool.c
  shm/port_modes.c
  shm/private_pool.c
  shm/queue.c
  shm/reassembly.c
  shm/route.c
  shm/rules.c
  shm/scheduler.c
  shm/shared_queue.c
  shm/spill.c
  shm/spill_memory.c
  shm/switch.c
  shm/tap.c
  shm/thread_cache.c
  shm/wake.c
  "${CMAKE_CURRENT_BINARY_DIR}/xdp_filter.c"
)
target_link_libraries(udpdk_engine PUBLIC udpdk_wire udpdk_dpdk_headers PkgConfig::XDP udpdk_netlink
  Threads::Threads ${CMAKE_DL_LIBS})
file(RELATIVE_PATH libexec_from_lib "${CMAKE_INSTALL_FULL_LIBDIR}"
     "${CMAKE_INSTALL_FULL_LIBEXECDIR}/udpdk")
file(RELATIVE_PATH bin_from_lib "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_BINDIR}")
target_compile_definitions(udpdk_engine PRIVATE BIN_INSTALL_PATH="${bin_from_lib}"
                                                LIBEXEC_INSTALL_PATH="${libexec_from_lib}")

add_library(udpdk-dpdk MODULE dpdk_module.c)
target_link_libraries(udpdk-dpdk PRIVATE "${VDEV_BUS}" PkgConfig::DPDK PkgConfig::PCAP)
# It calls nothing there, but packaging tools take a module without the C library for a faulty one.
target_link_options(udpdk-dpdk PRIVATE LINKER:--push-state,--no-as-needed,-lc,--pop-state)
set_target_properties(udpdk-dpdk PROPERTIES PREFIX ""
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/libexec/udpdk")
add_dependencies(udpdk_engine udpdk-dpdk)

add_executable(udpdk-poller main.c)
target_link_libraries(udpdk-poller PRIVATE udpdk_engine)
set_target_properties(udpdk-poller PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/libexec/udpdk")
