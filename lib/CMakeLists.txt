add_library(udpdk_config STATIC config/config.c config/ini_file.c config/keys.c config/ports.c config/text_file.c
  policy/words.c)
target_link_libraries(udpdk_config PUBLIC udpdk_engine PkgConfig::INIH)

add_library(udpdk_policy STATIC control/json.c policy/commands.c policy/intent.c policy/json_pieces.c
  policy/listing.c policy/loose_json.c policy/memory.c policy/offload.c policy/rule_text.c
  policy/slices.c policy/store.c)
target_link_libraries(udpdk_policy PUBLIC udpdk_config PkgConfig::JANSSON)

add_library(udpdk SHARED
  dump.c gtpu.c policy/api.c request.c settings.c thread.c
  call/bells.c call/buffers.c call/call.c call/caller.c call/descriptor.c call/duplicate.c
  call/interrupt.c call/signals.c call/sleep.c call/wait.c
  control/capture.c control/counters.c control/kernel_ports.c control/request.c control/server.c
  control/stats.c control/supervisor.c control/tables.c control/telemetry.c
  host/fallback.c host/host.c host/host_policy.c host/links.c host/netlink.c
  host/overlap.c host/routes.c
  loan/loan.c loan/receive.c loan/send.c loan/send_whole.c
  poll/direct.c poll/epoll_wait.c poll/items.c poll/poll.c poll/release.c poll/select.c poll/set.c
  socket/ancillary_in.c socket/ancillary_out.c socket/await.c socket/bind.c socket/connect.c
  socket/cork.c socket/datagram.c socket/file_control.c socket/interface_names.c socket/kernel_limits.c socket/multicast.c
  socket/option_calls.c socket/options.c socket/pacing.c
  socket/raw.c socket/receive.c socket/send.c socket/send_batch.c
  socket/state.c socket/submit.c socket/table.c socket/way.c
  start/arguments.c start/eal.c start/hugepages.c start/init.c start/instance.c start/interfaces.c
  start/cores.c start/limits.c start/plan.c start/poller.c start/spawn.c start/trial.c
  start/tunnels.c start/watchdog.c
  tenancy/ask.c tenancy/join.c tenancy/landlord.c tenancy/lease.c tenancy/protocol.c
  twin/address.c twin/explain.c twin/forks.c twin/life.c twin/noticer.c twin/option_names.c
  twin/options.c twin/route.c twin/traffic.c)
add_library(udpdk::udpdk ALIAS udpdk)
add_dependencies(udpdk udpdk-monitor udpdk-poller)

file(RELATIVE_PATH libexec_from_lib "${CMAKE_INSTALL_FULL_LIBDIR}"
     "${CMAKE_INSTALL_FULL_LIBEXECDIR}/udpdk")
target_compile_definitions(udpdk PRIVATE LIBEXEC_INSTALL_PATH="${libexec_from_lib}"
                                         LIBEXEC_BUILD_PATH="../libexec/udpdk")
target_include_directories(udpdk INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
                                           "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
target_link_libraries(udpdk PRIVATE udpdk_policy PkgConfig::MNL ${CMAKE_DL_LIBS})
# nodelete: DPDK's threads, and our handlers for fork and thread exit, outlive a dlclose().
target_link_options(udpdk PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/udpdk.map"
                                  "LINKER:-z,nodelete")
set_target_properties(udpdk PROPERTIES
  SOVERSION 1
  VERSION "1.${PROJECT_VERSION_MINOR}.${PROJECT_VERSION_PATCH}"
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/udpdk.map")
