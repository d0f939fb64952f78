# Without UDPDK_FUZZ these are only there for the linter to know.
file(GLOB sources CONFIGURE_DEPENDS *_fuzz.c)
add_library(fuzz_rig STATIC EXCLUDE_FROM_ALL harness.c input.c ../unit/fixture.c ../unit/rig.c ../unit/site.c
  ../unit/traffic.c ../unit/users.c ../../lib/control/request.c ../../lib/init/interfaces.c ../../lib/init/tunnels.c ../../lib/peer/proof.c ../../lib/peer/ring.c)
target_link_libraries(fuzz_rig PUBLIC udpdk_policy udpdk_upf_logic PkgConfig::CMOCKA PkgConfig::DPDK
  PkgConfig::PCAP "${RING_DRIVER}")

udpdk_precompile_dpdk(fuzz_rig)

add_custom_target(fuzzers)
foreach(source IN LISTS sources)
  string(REGEX REPLACE ".*/(.*)_fuzz\\.c" "fuzz_\\1" name "${source}")
  add_executable(${name} EXCLUDE_FROM_ALL "${source}")
  target_link_libraries(${name} PRIVATE fuzz_rig -fsanitize=fuzzer)
  add_dependencies(fuzzers ${name})
endforeach()
