pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
pkg_check_modules(URING REQUIRED IMPORTED_TARGET liburing)
find_library(RING_DRIVER rte_net_ring HINTS ${DPDK_LIBRARY_DIRS} REQUIRED)
# The distribution's own first: it is the one that has the distribution's pytest.
find_program(PYTHON python3 HINTS /usr/bin REQUIRED)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

function(test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES} PkgConfig::CMOCKA Threads::Threads)
endfunction()

# A library that a scenario preloads or loads. The other arguments are what it links.
function(test_module name)
  add_library(${name} MODULE clients/${name}.c)
  target_link_libraries(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
endfunction()

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.c)
test_program(unit_tests
  SOURCES ${unit_sources} ../lib/config/settings.c ../lib/init/interfaces.c ../lib/init/tunnels.c
          ../lib/fd/biased_lock.c
  LIBRARIES udpdk_policy udpdk_upf_logic PkgConfig::DPDK PkgConfig::PCAP "${RING_DRIVER}")
set_source_files_properties(unit/release_test.c PROPERTIES
  COMPILE_DEFINITIONS "RELEASE_FILES=\"${CMAKE_CURRENT_SOURCE_DIR}/release\"")
udpdk_precompile_dpdk(unit_tests)

# The scenarios run these.
add_library(hoard OBJECT clients/hoard.c)
target_link_libraries(hoard PUBLIC PkgConfig::DPDK)
test_program(agent SOURCES clients/agent.c LIBRARIES udpdk hoard)
test_program(soak_peer SOURCES clients/soak_peer.c LIBRARIES udpdk hoard)
test_program(memif_bridge SOURCES clients/memif_bridge.c LIBRARIES PkgConfig::DPDK)
test_program(flow_keys SOURCES clients/flow_keys.c LIBRARIES udpdk_policy udpdk_app_common PkgConfig::PCAP)
test_program(judge SOURCES clients/judge.c LIBRARIES udpdk_survey)
test_program(rogue SOURCES clients/rogue.c ../lib/client/rendezvous.c LIBRARIES udpdk_config)
test_program(policy_test SOURCES api/policy_test.c LIBRARIES udpdk)
test_program(restarter SOURCES clients/restarter.c LIBRARIES udpdk)
test_program(failing_start SOURCES api/failing_start.c LIBRARIES udpdk PkgConfig::DPDK)
set_target_properties(failing_start PROPERTIES ENABLE_EXPORTS ON)
# It looks the real functions up by name.
target_link_options(failing_start PRIVATE LINKER:--push-state,--no-as-needed,-lrte_ethdev,-lrte_bus_vdev,--pop-state)
test_module(dpdk_panic PkgConfig::DPDK)
test_module(mock_gve PkgConfig::DPDK)
test_module(mock_reset PkgConfig::DPDK)
test_module(mock_vf PkgConfig::DPDK ${CMAKE_DL_LIBS})
test_module(mock_xsk_nic PkgConfig::MNL ${CMAKE_DL_LIBS})
test_program(installed SOURCES clients/installed.c LIBRARIES udpdk)
test_program(guest_test SOURCES api/guest_test.c LIBRARIES udpdk)
test_program(host_eal_test SOURCES api/host_eal_test.c LIBRARIES udpdk PkgConfig::DPDK)
test_program(observe_test SOURCES api/observe_test.c LIBRARIES udpdk)
test_program(raw_test SOURCES api/raw_test.c LIBRARIES udpdk)
test_program(real_time_test SOURCES api/real_time_test.c LIBRARIES udpdk)
test_program(full_port_test SOURCES api/full_port_test.c LIBRARIES udpdk)
test_program(threads_test SOURCES api/threads_test.c LIBRARIES udpdk)
test_program(waiting_test SOURCES api/waiting_test.c LIBRARIES udpdk)
test_program(jump_test SOURCES api/jump_test.c LIBRARIES udpdk)
test_program(spin_signal_test SOURCES api/spin_signal_test.c LIBRARIES udpdk)
test_program(client_signal_test SOURCES api/client_signal_test.c LIBRARIES udpdk)
test_program(preload_jump_test SOURCES api/jump_test.c)
target_compile_definitions(preload_jump_test PRIVATE PRELOADED)
test_program(zero_copy_test SOURCES api/zero_copy_test.c LIBRARIES udpdk)
test_program(preload_calls_test SOURCES api/preload_calls_test.c)
test_program(preload_fork_test SOURCES api/preload_fork_test.c)
test_program(preload_handover_test SOURCES api/preload_handover_test.c LIBRARIES PkgConfig::URING)
test_program(preload_process SOURCES api/preload_process.c)
test_program(gtp_like SOURCES clients/oai/gtp_like.c clients/oai/runtime.c ../oai_patch/glue/udpdk_itti.c
  ../oai_patch/glue/udpdk_oai.c LIBRARIES udpdk ${CMAKE_DL_LIBS})
target_include_directories(gtp_like PRIVATE clients/oai)
set_source_files_properties(clients/oai/gtp_like.c PROPERTIES COMPILE_OPTIONS
  "-include;${PROJECT_SOURCE_DIR}/oai_patch/glue/udpdk_calls.h")
test_program(gateway_like SOURCES clients/gateway_like.c LIBRARIES ${CMAKE_DL_LIBS})
test_module(fronthaul_like PkgConfig::DPDK)
add_subdirectory(conformance)
add_subdirectory(fuzz)

if(UDPDK_SANITIZE_THREADS)
  # Without address randomisation, more of which than it expects makes ThreadSanitizer give up.
  set(launcher setarch --addr-no-randomize)
endif()

# The longest first. Those that build, boot or mostly wait are not repeated under ASan.
set(scenarios faults conformance datagrams api members daemon failover kills memif queues shared ran upf upf_usage upf_routing upf_flows links fragments same_host same_host_trust same_host_operating
  soak policy firewall nat kernel_hooks monitor fallback survey capture ctl backlog vxlan multicast
  routing ipv6 start_errors slices doctor zero_copy pfcp packet offloads xdp_modes drivers)
if(NOT UDPDK_SANITIZE)
  list(PREPEND scenarios qemu install programs oai_patch run preload any_process users servers package lifecycle arp oai_glue
    shortages tshark neighbours xdp deploy http)
endif()
# What scripts/test-debian13 repeats: these rest on DPDK's drivers, libxdp, libpcap, libc or nftables.
set(on_distribution api memif queues start_errors doctor xdp packet capture ctl preload any_process
  firewall survey drivers xdp_modes)
set(unit_suites ${unit_sources})
list(FILTER unit_suites INCLUDE REGEX "_test\\.c$")
list(TRANSFORM unit_suites REPLACE ".*/(.*)_test\\.c$" "\\1")

# Keeps the names in `list` whose file, `prefix`NAME`suffix`, has a line that matches `pattern`.
function(keep_matching list prefix suffix pattern)
  foreach(name IN LISTS ${list})
    file(STRINGS "${prefix}${name}${suffix}" lines REGEX "${pattern}")
    if(lines)
      list(APPEND kept ${name})
    endif()
  endforeach()
  set(${list} ${kept} PARENT_SCOPE)
endfunction()

if(UDPDK_SANITIZE_THREADS)
  keep_matching(unit_suites unit/ _test.c pthread_create)
  keep_matching(scenarios scenarios/test_ .py "mark\\.tsan")
  set(selection -m "tsan and not poller_process")
  # Every poller is a thread here, and needs no hugepages.
  set(sanitizer UDPDK_SANITIZER=thread UDPDK_LAB_PAGES=0)
elseif(UDPDK_SANITIZE)
  set(sanitizer UDPDK_SANITIZER=address)
endif()
if(CMAKE_CROSSCOMPILING)
  set(scenarios) # they start the programs without an emulator
endif()

# When it takes a cancelled thread's signal stack down, ASan trips over its own marks. And it
# wants to come before any preload.
set(environment "UDPDK_BUILD=${PROJECT_BINARY_DIR}" ${sanitizer}
  ASAN_OPTIONS=use_sigaltstack=0:verify_asan_link_order=0
  "LSAN_OPTIONS=suppressions='${CMAKE_CURRENT_SOURCE_DIR}/lsan.supp':print_suppressions=0"
  "TSAN_OPTIONS=suppressions='${CMAKE_CURRENT_SOURCE_DIR}/tsan.supp':halt_on_error=1:atexit_sleep_ms=0")
foreach(scenario IN LISTS scenarios)
  add_test(NAME scenario.${scenario}
    COMMAND ${launcher} scripts/lab "${PYTHON}" -m pytest tests/scenarios/test_${scenario}.py ${selection}
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(scenario.${scenario} PROPERTIES
    ENVIRONMENT "${environment}"
    SKIP_RETURN_CODE 77
    TIMEOUT 400)
  if(scenario IN_LIST on_distribution)
    set_tests_properties(scenario.${scenario} PROPERTIES LABELS distribution)
  endif()
endforeach()
foreach(suite IN LISTS unit_suites)
  add_test(NAME unit.${suite}
    COMMAND ${launcher} "${PROJECT_SOURCE_DIR}/scripts/lab" ${CMAKE_CROSSCOMPILING_EMULATOR}
            $<TARGET_FILE:unit_tests> ${suite})
  set_tests_properties(unit.${suite} PROPERTIES TIMEOUT 120 ENVIRONMENT UDPDK_LAB_PAGES=0
                                                LABELS distribution)
endforeach()
# It sleeps for ten seconds, so it starts first.
set_tests_properties(unit.lock PROPERTIES COST 1000)
if(UDPDK_SANITIZE_THREADS)
  # Its UPF must keep up with the load, and under TSan needs both cores for that.
  set_tests_properties(scenario.ran PROPERTIES RUN_SERIAL ON)
endif()
