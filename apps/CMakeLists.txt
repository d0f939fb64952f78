add_library(udpdk_app_common STATIC common/cli.c common/histogram.c pktgen_meter.c)
target_link_libraries(udpdk_app_common PUBLIC PkgConfig::JANSSON)

add_library(udpdk_app_session STATIC common/session.c)
target_link_libraries(udpdk_app_session PUBLIC udpdk_app_common udpdk)

add_executable(udpdk-pingpong pingpong.c pingpong_report.c)
target_link_libraries(udpdk-pingpong PRIVATE udpdk_app_session)

add_executable(udpdk-pktgen pktgen.c pktgen_batch.c pktgen_receive.c pktgen_send.c pktgen_sender.c
  pktgen_lanes.c pktgen_users.c)
target_link_libraries(udpdk-pktgen PRIVATE udpdk_app_session Threads::Threads)

add_executable(udpdk-ctl ctl/capture.c ctl/client.c ctl/doctor.c ctl/fields.c ctl/main.c
  ctl/metrics.c ctl/policy.c ctl/policy_show.c ctl/show.c ctl/watch.c)
file(RELATIVE_PATH libexec_from_bin "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBEXECDIR}")
target_compile_definitions(udpdk-ctl PRIVATE LIBEXEC_FROM_BIN="${libexec_from_bin}")
add_dependencies(udpdk-ctl udpdk-doctor)
target_link_libraries(udpdk-ctl PRIVATE udpdk_app_common PkgConfig::PCAP)

add_executable(udpdk-run run.c run_program.c run_stats.c run_witness.c)
add_dependencies(udpdk-run udpdk-preload)
target_link_libraries(udpdk-run PRIVATE udpdk_app_common udpdk ${CMAKE_DL_LIBS})
