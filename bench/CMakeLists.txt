add_executable(udpdk-floor floor.c)
target_link_libraries(udpdk-floor PRIVATE udpdk_app_common PkgConfig::DPDK)
set_target_properties(udpdk-floor PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
