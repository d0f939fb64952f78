# Manual pages are made from the programs' --help, the docs and the headers, so that each fact is
# written once. Without the two tools there are none.
find_program(HELP2MAN help2man)
find_program(LOWDOWN lowdown)
if(NOT HELP2MAN OR NOT LOWDOWN OR CMAKE_CROSSCOMPILING OR UDPDK_SANITIZE OR UDPDK_SANITIZE_THREADS)
  return()
endif()

set(folder "${PROJECT_BINARY_DIR}/man")
file(MAKE_DIRECTORY "${folder}")

macro(install_page page section component)
  install(FILES "${folder}/${page}.${section}" DESTINATION "${CMAKE_INSTALL_MANDIR}/man${section}"
          COMPONENT ${component})
  list(APPEND pages "${folder}/${page}.${section}")
endmacro()

macro(program_page program summary)
  add_custom_command(OUTPUT "${folder}/${program}.1"
    COMMAND "${HELP2MAN}" --no-info "--name=${summary}" "--version-string=${PROJECT_VERSION}"
            --source=udpdk "--include=${PROJECT_SOURCE_DIR}/cmake/see-also.h2m"
            "--output=${folder}/${program}.1" $<TARGET_FILE:${program}>
    DEPENDS ${program} VERBATIM)
  install_page(${program} 1 runtime)
endmacro()

macro(text_page page section component source summary)
  add_custom_command(OUTPUT "${folder}/${page}.${section}"
    COMMAND "${CMAKE_COMMAND}" "-DLOWDOWN=${LOWDOWN}" "-DSOURCE=${PROJECT_SOURCE_DIR}/${source}"
            -DPAGE=${page} -DSECTION=${section} "-DSUMMARY=${summary}"
            -P "${PROJECT_SOURCE_DIR}/cmake/Page.cmake"
    WORKING_DIRECTORY "${folder}"
    DEPENDS "${PROJECT_SOURCE_DIR}/${source}" "${PROJECT_SOURCE_DIR}/cmake/Page.cmake" VERBATIM)
  install_page(${page} ${section} ${component})
endmacro()

# Each of a header's functions leads to its page.
macro(header_page page header summary)
  text_page(${page} 3 development include/udpdk/${header} "${summary}")
  file(STRINGS "${PROJECT_SOURCE_DIR}/include/udpdk/${header}" declarations REGEX "^[a-z][a-z_ ]* \\*?udpdk_[a-z0-9_]+\\(")
  list(FILTER declarations EXCLUDE REGEX "^typedef")
  string(REGEX MATCHALL "udpdk_[a-z0-9_]+\\(" functions "${declarations}")
  foreach(function IN LISTS functions)
    string(REPLACE "(" "" function "${function}")
    file(CONFIGURE OUTPUT "${folder}/${function}.3" CONTENT ".so man3/${page}.3\n")
    install_page(${function} 3 development)
  endforeach()
endmacro()

program_page(udpdk-ctl "look into running udpdk instances")
program_page(udpdk-daemon "run a udpdk instance for other programs")
program_page(udpdk-pingpong "measure UDP round trips")
program_page(udpdk-pktgen "send and count UDP datagrams")
program_page(udpdk-ran "load a 5G UPF as SMF, gNB and UEs")
program_page(udpdk-run "run a program with its UDP on udpdk")
program_page(udpdk-upf "a 5G user plane function")
text_page(udpdk.ini 5 runtime docs/configuration.md "udpdk's configuration file")
text_page(udpdk 7 runtime docs/sockets.md "Linux's UDP sockets at DPDK's speed")
text_page(udpdk-xdp 7 runtime docs/xdp.md "udpdk's AF_XDP ports")
text_page(udpdk-raw 7 runtime docs/raw-sockets.md "udpdk's raw sockets")
text_page(udpdk-sharing 7 runtime docs/daemon.md "several programs in one udpdk instance")
text_page(udpdk-deployment 7 runtime docs/deployment.md "udpdk-daemon under systemd, Docker and Kubernetes")
text_page(udpdk-same-host 7 runtime docs/same-host.md "shared memory between programs on one host")
text_page(udpdk-user-plane 7 runtime docs/upf.md "udpdk-upf and udpdk-ran")
text_page(udpdk-operating 7 runtime docs/operating.md "finding faults in udpdk, by symptom")
header_page(udpdk udpdk.h "udpdk's socket calls")
text_page(udpdk-rules 5 runtime docs/rules.md "udpdk's rules, slices and intents")
header_page(udpdk_gtpu gtpu.h "reading and writing GTP-U headers")
header_page(udpdk_policy policy.h "udpdk's rules and slices")
header_page(udpdk_observe observe.h "udpdk's log and counters")
header_page(udpdk_zero_copy zero_copy.h "borrowing udpdk's buffers")

add_custom_target(udpdk-manuals ALL DEPENDS ${pages})
