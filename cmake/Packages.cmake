# Two Debian packages, by `cpack`. scripts/package makes them as they should be installed.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The udpdk project" CACHE STRING "The packages' maintainer")
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS "${PROJECT_SOURCE_DIR}/cmake/Modes.cmake")
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_ENABLE_COMPONENT_DEPENDS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME udpdk)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SECTION net)
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "The library, udpdk-run, udpdk-ctl, a 5G UPF and the measuring programs.")
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

# DPDK loads its drivers at run time, so no tool can see them. A package is named after their ABI.
string(REGEX MATCH "^([0-9]+)\\.([0-9]+)" matched "${DPDK_VERSION}")
math(EXPR abi "${CMAKE_MATCH_1} + ${CMAKE_MATCH_2} / 11")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_DEPENDS
    "librte-mempool-ring${abi}, librte-net-memif${abi}")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SUGGESTS dpdk) # has the drivers of most NICs

set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME libudpdk-dev)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_DEPENDS libc6-dev)
set(CPACK_DEBIAN_DEVELOPMENT_DESCRIPTION "The headers, the files for pkg-config and CMake, and the patch for OpenAirInterface.")
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_SUGGESTS "pkg-config, python3")

include(CPack)
cpack_add_component(runtime)
cpack_add_component(development DEPENDS runtime)
