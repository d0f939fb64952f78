add_library(udpdk_config STATIC
  base/scan.c
  base/text.c
  config/config.c
  config/ini_file.c
  config/keys.c
  config/pci_variable.c
  config/ports.c
)
target_link_libraries(udpdk_config PUBLIC udpdk_engine)

add_library(udpdk_policy STATIC
  base/json.c
  qos/commands.c
  qos/intent.c
  qos/json_reader.c
  qos/rule_text.c
  qos/slices.c
  qos/words.c
)
target_link_libraries(udpdk_policy PUBLIC udpdk_config PkgConfig::JANSSON)

add_library(udpdk SHARED
  base/arguments.c
  base/poller_request.c
  base/spawn.c
  base/thread.c
  client/failover.c
  client/find.c
  client/held_intents.c
  client/join.c
  client/pass.c
  client/policy.c
  client/remote.c
  client/rendezvous.c
  client/stand_in.c
  config/settings.c
  control/capture.c
  control/counters.c
  control/dump.c
  control/eal_locks.c
  control/kernel_ports.c
  control/nic_ports.c
  control/poller.c
  control/publish.c
  control/published.c
  control/request.c
  control/server.c
  control/stats.c
  control/supervisor.c
  control/tables.c
  control/telemetry.c
  control/watchdog.c
  daemon/child.c
  daemon/http.c
  daemon/observers.c
  daemon/parent.c
  event/direct.c
  event/epoll_wait.c
  event/items.c
  event/poll.c
  event/select.c
  event/set.c
  fd/biased_lock.c
  fd/buffers.c
  fd/busy_poll.c
  fd/call.c
  fd/caller.c
  fd/descriptor.c
  fd/doorbells.c
  fd/duplicate.c
  fd/interrupt.c
  fd/ops.c
  fd/signals.c
  fd/sleep.c
  fd/wait.c
  host/answer.c
  host/fallback.c
  host/follow.c
  host/host_policy.c
  host/links.c
  host/mailbox.c
  host/monitor.c
  host/overlap.c
  host/routes.c
  host/rtnetlink.c
  host/verdict.c
  host/view.c
  host/watch.c
  init/alone.c
  init/eal.c
  init/fork.c
  init/hugepages.c
  init/init.c
  init/instance.c
  init/interfaces.c
  init/limits.c
  init/owner_steps.c
  init/plan.c
  init/privilege.c
  init/role.c
  init/trial.c
  init/tunnels.c
  kernel/address.c
  kernel/explain.c
  kernel/host.c
  kernel/monitor.c
  kernel/open.c
  kernel/option_names.c
  kernel/options.c
  kernel/pollable.c
  kernel/route.c
  kernel/traffic.c
  monitor/neighbour.c
  monitor/qdisc.c
  owner/admission.c
  owner/client_state.c
  owner/identity.c
  owner/occupancy.c
  owner/parties.c
  owner/reuseport.c
  owner/server.c
  peer/arrival.c
  peer/folder.c
  peer/fork.c
  peer/inflow.c
  peer/links.c
  peer/listener.c
  peer/memory.c
  peer/outflow.c
  peer/peers.c
  peer/policy.c
  peer/proof.c
  peer/ready.c
  peer/receive.c
  peer/ring.c
  peer/send.c
  qos/files.c
  qos/saved.c
  socket/bind.c
  socket/cmsg_receive.c
  socket/cmsg_send.c
  socket/connect.c
  socket/control_calls.c
  socket/copy_out.c
  socket/cork.c
  socket/dst.c
  socket/dst_request.c
  socket/file_control.c
  socket/fill.c
  socket/gtpu.c
  socket/interface_names.c
  socket/ksock_commands.c
  socket/leftovers.c
  socket/local.c
  socket/move.c
  socket/multicast.c
  socket/option_calls.c
  socket/options.c
  socket/pacing.c
  socket/peer.c
  socket/raw.c
  socket/receive.c
  socket/receive_calls.c
  socket/released.c
  socket/send.c
  socket/send_calls.c
  socket/shared_receive.c
  socket/standalone.c
  socket/state.c
  socket/table.c
  socket/zc.c
  socket/zc_receive.c
  socket/zc_send.c
)
add_library(udpdk::udpdk ALIAS udpdk)
add_dependencies(udpdk udpdk-monitor udpdk-poller)

target_include_directories(udpdk INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
                                           "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
target_link_libraries(udpdk PRIVATE udpdk_policy ${CMAKE_DL_LIBS})
# nodelete: DPDK's threads, and our handlers for fork and thread exit, outlive a dlclose().
target_link_options(udpdk PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/udpdk.map"
                                  "LINKER:-z,nodelete")
set_target_properties(udpdk PROPERTIES
  SOVERSION 1
  VERSION "1.${PROJECT_VERSION_MINOR}.${PROJECT_VERSION_PATCH}"
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/udpdk.map")
