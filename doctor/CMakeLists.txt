add_executable(udpdk-doctor main.c host.c nic.c paths.c report.c sysfs.c
  ../apps/ctl/client.c ../apps/ctl/fields.c
  ../lib/control/json.c
  ../lib/start/cores.c ../lib/start/hugepages.c ../lib/start/interfaces.c ../lib/start/plan.c
  ../lib/start/tunnels.c)
target_link_libraries(udpdk-doctor PRIVATE udpdk_config udpdk_survey udpdk_app_common udpdk ${CMAKE_DL_LIBS})
set_target_properties(udpdk-doctor PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/libexec/udpdk")
