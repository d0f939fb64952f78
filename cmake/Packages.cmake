# Two packages, by `cpack -G DEB` or `cpack -G RPM`. scripts/package makes them as they should be
# installed.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The udpdk project <maintainers@udpdk.example>" CACHE STRING
    "The packages' maintainer, as NAME <ADDRESS>")
set(CPACK_PACKAGE_VENDOR "The udpdk project")
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS "${PROJECT_SOURCE_DIR}/cmake/Staging.cmake")
set(CPACK_VERBATIM_VARIABLES ON)

set(about "udpdk sends and receives a program's datagrams through AF_XDP or a DPDK port,
in place of the kernel's stack, with Linux's behaviour.")
set(runtime_description "${about}

This package has the library, udpdk-run, udpdk-daemon, udpdk-ctl, a 5G UPF
and the measuring programs.")
set(development_description "${about}

This package has the headers, the files for pkg-config and CMake, and the
patch for OpenAirInterface.")

# ---- Debian ----

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_ENABLE_COMPONENT_DEPENDS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME udpdk)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SECTION net)
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "${runtime_description}")
# CPack's own control files would run ldconfig from a script. Debian's policy asks for a trigger.
set(control "${PROJECT_BINARY_DIR}/debian")
get_target_property(soversion udpdk SOVERSION)
file(WRITE "${control}/shlibs" "libudpdk ${soversion} udpdk (>= ${PROJECT_VERSION})\n")
file(WRITE "${control}/triggers" "activate-noawait ldconfig\n")
configure_file(cmake/debian/reload-systemd.sh "${control}/postinst" COPYONLY)
configure_file(cmake/debian/reload-systemd.sh "${control}/postrm" COPYONLY)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_CONTROL_EXTRA postinst postrm shlibs triggers)
list(TRANSFORM CPACK_DEBIAN_RUNTIME_PACKAGE_CONTROL_EXTRA PREPEND "${control}/")

# DPDK loads its drivers at run time, so no tool can see them. A package is named after their ABI.
string(REGEX MATCH "^([0-9]+)\\.([0-9]+)" matched "${DPDK_VERSION}")
math(EXPR abi "${CMAKE_MATCH_1} + ${CMAKE_MATCH_2} / 11")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_DEPENDS
    "librte-mempool-ring${abi}, librte-net-memif${abi}, procps") # the unit reloads with kill
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SUGGESTS dpdk) # has the drivers of most NICs

set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME libudpdk-dev)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_DEPENDS libc6-dev)
set(CPACK_DEBIAN_DEVELOPMENT_DESCRIPTION "${development_description}")
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_SUGGESTS "pkgconf, python3")

# ---- RPM ----

set(CPACK_RPM_COMPONENT_INSTALL ON)
set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_LICENSE BSD-3-Clause)
set(CPACK_RPM_PACKAGE_RELEASE_DIST ON)
set(CPACK_RPM_PACKAGE_RELOCATABLE OFF) # the unit names the daemon's path
set(CPACK_PACKAGE_RELOCATABLE OFF)
set(CPACK_RPM_SPEC_MORE_DEFINE "%define packager ${CPACK_PACKAGE_CONTACT}
%define _build_id_links none")
# Other packages own these.
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION
    lib/systemd lib/systemd/system ${CMAKE_INSTALL_LIBEXECDIR} ${CMAKE_INSTALL_LIBDIR}
    ${CMAKE_INSTALL_LIBDIR}/cmake ${CMAKE_INSTALL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_MANDIR}
    ${CMAKE_INSTALL_MANDIR}/man1 ${CMAKE_INSTALL_MANDIR}/man3 ${CMAKE_INSTALL_MANDIR}/man5
    ${CMAKE_INSTALL_MANDIR}/man7)
list(TRANSFORM CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION PREPEND /usr/)

set(CPACK_RPM_RUNTIME_PACKAGE_NAME udpdk)
set(CPACK_RPM_RUNTIME_PACKAGE_DESCRIPTION "${runtime_description}")
set(CPACK_RPM_RUNTIME_PACKAGE_REQUIRES dpdk) # for its drivers

set(CPACK_RPM_DEVELOPMENT_PACKAGE_NAME udpdk-devel)
set(CPACK_RPM_DEVELOPMENT_PACKAGE_DESCRIPTION "${development_description}")
set(CPACK_RPM_DEVELOPMENT_PACKAGE_REQUIRES "udpdk = %{version}-%{release}, glibc-devel")

include(CPack)
cpack_add_component(runtime)
cpack_add_component(development DEPENDS runtime)
