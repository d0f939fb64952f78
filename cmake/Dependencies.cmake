find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(DPDK REQUIRED IMPORTED_TARGET libdpdk>=22.11)
# GCC uses a precompiled header only if it comes first, so ours includes rte_config.h itself.
get_target_property(dpdk_options PkgConfig::DPDK INTERFACE_COMPILE_OPTIONS)
string(REPLACE "-include;rte_config.h"
  "$<$<NOT:$<BOOL:$<TARGET_PROPERTY:PRECOMPILE_HEADERS>>>:SHELL:-include rte_config.h>"
  dpdk_options "${dpdk_options}")
set_target_properties(PkgConfig::DPDK PROPERTIES INTERFACE_COMPILE_OPTIONS "${dpdk_options}")
add_library(udpdk_dpdk_headers INTERFACE IMPORTED)
set_target_properties(udpdk_dpdk_headers PROPERTIES INTERFACE_COMPILE_OPTIONS "${dpdk_options}"
                                                    INTERFACE_INCLUDE_DIRECTORIES "${DPDK_INCLUDE_DIRS}")
find_library(VDEV_BUS rte_bus_vdev HINTS ${DPDK_LIBRARY_DIRS} REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson>=2.11)
pkg_check_modules(XDP REQUIRED IMPORTED_TARGET libxdp libbpf)
pkg_check_modules(MNL REQUIRED IMPORTED_TARGET libmnl)
pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.71)
pkg_check_modules(PCAP REQUIRED IMPORTED_TARGET libpcap)
find_program(CLANG clang REQUIRED DOC "The compiler for the XDP program")
