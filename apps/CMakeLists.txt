add_library(udpdk_app_common STATIC common/cli.c common/histogram.c common/ip.c common/pfcp.c
  pktgen/meter.c)
target_link_libraries(udpdk_app_common PUBLIC PkgConfig::JANSSON)

add_library(udpdk_app_session STATIC common/interrupt.c common/session.c common/user_plane.c)
target_link_libraries(udpdk_app_session PUBLIC udpdk_app_common udpdk)

add_executable(udpdk-pingpong pingpong/main.c pingpong/report.c)
target_link_libraries(udpdk-pingpong PRIVATE udpdk_app_session)

add_executable(udpdk-pktgen pktgen/main.c pktgen/batch.c pktgen/receive.c pktgen/send.c pktgen/sender.c
  pktgen/lanes.c pktgen/users.c)
target_link_libraries(udpdk-pktgen PRIVATE udpdk_app_session Threads::Threads)

add_library(udpdk_ctl_client STATIC ctl/client.c ctl/fields.c ctl/metrics.c)
target_link_libraries(udpdk_ctl_client PUBLIC udpdk_app_common)

add_executable(udpdk-ctl ctl/capture.c ctl/doctor.c ctl/main.c
  ctl/peers.c ctl/policy.c ctl/policy_show.c ctl/sessions.c ctl/show.c ctl/watch.c)
file(RELATIVE_PATH libexec_from_bin "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBEXECDIR}")
target_compile_definitions(udpdk-ctl PRIVATE LIBEXEC_FROM_BIN="${libexec_from_bin}")
add_dependencies(udpdk-ctl udpdk-doctor)
target_link_libraries(udpdk-ctl PRIVATE udpdk_ctl_client PkgConfig::PCAP)

add_executable(udpdk-http daemon/http_main.c daemon/http_pages.c ../poller/base/unix_socket.c)
target_link_libraries(udpdk-http PRIVATE udpdk_ctl_client PkgConfig::MICROHTTPD)
set_target_properties(udpdk-http PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/libexec/udpdk")

add_executable(udpdk-daemon daemon/main.c)
add_dependencies(udpdk-daemon udpdk-http)
target_link_libraries(udpdk-daemon PRIVATE udpdk_app_common udpdk)

add_executable(udpdk-run run/children.c run/main.c run/program.c run/stats.c run/witness.c)
add_dependencies(udpdk-run udpdk-daemon udpdk-preload)
target_link_libraries(udpdk-run PRIVATE udpdk_app_common udpdk ${CMAKE_DL_LIBS})

# All of the UPF that does no I/O, and so can be tested and fuzzed alone.
add_library(udpdk_upf_logic STATIC upf/answers.c upf/association.c upf/edit.c upf/edit_finish.c upf/filter.c
  upf/held.c upf/index.c upf/n4.c upf/n4_log.c upf/n4_session.c upf/paths.c upf/pools.c
  upf/read_pdr.c upf/read_rules.c upf/read_urr.c upf/reports.c upf/requests.c upf/router.c
  upf/scaling.c upf/supervision.c upf/counters.c upf/table.c upf/timers.c upf/usage.c upf/verdict.c)
target_link_libraries(udpdk_upf_logic PUBLIC udpdk_app_common udpdk_wire Threads::Threads)

add_executable(udpdk-upf upf/forward.c upf/guarantees.c upf/listing.c upf/main.c
  upf/settings.c upf/signalling.c upf/status.c upf/topology.c upf/transmit.c upf/tun.c upf/tun_io.c
  upf/workers.c)
target_link_libraries(udpdk-upf PRIVATE udpdk_upf_logic udpdk_app_session)

add_executable(udpdk-ran ran/gnb.c ran/main.c ran/mirror.c ran/plan.c ran/requests.c ran/smf.c
  ran/tally.c ran/tx_batch.c)
target_link_libraries(udpdk-ran PRIVATE udpdk_app_session)
