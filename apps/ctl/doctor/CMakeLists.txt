add_executable(udpdk-doctor main.c host.c nic.c paths.c report.c sysfs.c
  ../client.c ../fields.c
  ../../../lib/base/json.c ../../../lib/daemon/http_listen.c
  ../../../lib/init/limits.c ../../../lib/init/hugepages.c ../../../lib/init/interfaces.c ../../../lib/init/plan.c
  ../../../lib/init/tunnels.c)
target_link_libraries(udpdk-doctor PRIVATE udpdk_config udpdk_survey udpdk_app_common udpdk ${CMAKE_DL_LIBS})
set_target_properties(udpdk-doctor PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/libexec/udpdk")
