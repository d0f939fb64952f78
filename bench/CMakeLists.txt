set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

add_executable(udpdk-floor floor.c)
target_link_libraries(udpdk-floor PRIVATE udpdk_app_common PkgConfig::DPDK)

add_executable(udpdk-passed-on passed_on.c)
target_link_libraries(udpdk-passed-on PRIVATE udpdk_app_common ${CMAKE_DL_LIBS})

add_executable(udpdk-calls calls.c)
target_link_libraries(udpdk-calls PRIVATE udpdk_app_common udpdk)
set_target_properties(udpdk-calls PROPERTIES ENABLE_EXPORTS ON)

add_executable(udpdk-steering steering.c ../apps/pktgen/users.c)
target_link_libraries(udpdk-steering PRIVATE udpdk_app_common udpdk Threads::Threads)

add_executable(udpdk-flood flood.c)
target_link_libraries(udpdk-flood PRIVATE udpdk_app_session)

add_executable(udpdk-relay relay.c)
target_link_libraries(udpdk-relay PRIVATE udpdk_app_session)

add_executable(udpdk-busy-echo busy_echo.c)
target_link_libraries(udpdk-busy-echo PRIVATE udpdk_app_common Threads::Threads)

add_executable(udpdk-requests requests.c)
target_link_libraries(udpdk-requests PRIVATE udpdk_app_common)

add_executable(udpdk-join join.c)
target_link_libraries(udpdk-join PRIVATE udpdk_app_common udpdk)

add_executable(udpdk-plain plain.c)
target_link_libraries(udpdk-plain PRIVATE udpdk_app_common)
