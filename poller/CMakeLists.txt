# clang has no headers of its own for this target, and borrows the host's.
set(filter "${CMAKE_CURRENT_SOURCE_DIR}/port/xdp/filter.bpf.c")
set(host_includes ${XDP_INCLUDE_DIRS} ${CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES})
list(TRANSFORM host_includes PREPEND -idirafter)
add_custom_command(OUTPUT xdp_filter.c
  COMMAND "${CLANG}" -target bpf -O2 -g -Wall -Wextra $<$<BOOL:${UDPDK_WERROR}>:-Werror>
          "-fdebug-prefix-map=${PROJECT_SOURCE_DIR}=." -fdebug-compilation-dir=.
          "-I${PROJECT_SOURCE_DIR}" ${host_includes}
          -c "${filter}" -o xdp_filter.o
  COMMAND "${CMAKE_COMMAND}" -DINPUT=xdp_filter.o -DOUTPUT=xdp_filter.c -DNAME=xdp_filter
          -P "${PROJECT_SOURCE_DIR}/cmake/Embed.cmake"
  DEPENDS "${filter}" port/xdp/divert.h port/xdp/drops.bpf.h port/xdp/fragments.bpf.h port/xdp/host_policy.bpf.h port/xdp/host_table.h
          port/xdp/packet.bpf.h port/xdp/rules.h
  COMMAND_EXPAND_LISTS VERBATIM)

add_library(udpdk_engine STATIC
  clock.c drop.c engine.c heap.c log.c loop.c mail.c notify.c packet.c pool.c queue.c runtime.c shared.c
  spill.c spill_memory.c tap.c tenant.c turns.c unix_socket.c wake.c
  net/arp.c net/deliver.c net/errors.c net/fragment_owner.c net/give_back.c net/groups.c net/icmp.c net/input.c net/interface.c
  net/ip_id.c net/ip_input.c net/ndp.c net/neighbour.c net/output.c net/path_mtu.c net/raw.c net/reassembly.c
  net/reports.c net/route.c net/run_input.c net/run_output.c net/split.c net/switch.c net/udp.c
  net/vxlan.c
  policy/balance.c policy/outlet.c policy/overflow.c policy/rules.c policy/scheduler.c policy/sorter.c
  policy/spread.c policy/spread_members.c
  port/af_packet.c port/af_xdp.c port/attachment.c port/device.c port/drivers.c port/kernel.c port/memif.c
  port/memif_relay.c port/pci.c port/port.c port/rtnl.c port/tpacket.c port/tpacket_io.c port/watch.c
  port/xdp/copies.c port/xdp/program.c port/xdp/queues.c port/xdp/steering.c port/xdp/xdp.c
  "${CMAKE_CURRENT_BINARY_DIR}/xdp_filter.c")
target_link_libraries(udpdk_engine PUBLIC udpdk_wire PkgConfig::DPDK PkgConfig::PCAP PkgConfig::XDP
  PkgConfig::MNL Threads::Threads)

add_executable(udpdk-poller main.c)
target_link_libraries(udpdk-poller PRIVATE udpdk_engine)
set_target_properties(udpdk-poller PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/libexec/udpdk")
