# SPDX-License-Identifier: BSD-3-Clause
# Included at the end of OAI's top CMakeLists.txt.

option(ENABLE_UDPDK "Carry GTP-U (F1-U, N3, S1-U) over udpdk where UDPDK_CONFIG says so" OFF)

if(ENABLE_UDPDK)
  find_package(udpdk REQUIRED)
  find_package(Threads REQUIRED)

  set(udpdk_gtp_source "${CMAKE_CURRENT_SOURCE_DIR}/openair3/ocp-gtpu/gtp_itf.cpp")

  # Older releases wait for the socket in ITTI's epoll set. Newer ones block in a receive, and
  # should not pay for telling the kernel of each datagram.
  file(STRINGS "${udpdk_gtp_source}" udpdk_itti_calls REGEX "itti_subscribe_event_fd")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${udpdk_gtp_source}")
  if(udpdk_itti_calls)
    set(udpdk_pollable 1)
  else()
    set(udpdk_pollable 0)
  endif()

  set_property(SOURCE "${udpdk_gtp_source}" APPEND PROPERTY COMPILE_OPTIONS
    "-DUDPDK_OAI_POLLABLE=${udpdk_pollable}" "-include" "${CMAKE_CURRENT_LIST_DIR}/udpdk_oai.h")
  target_sources(GTPV1U PRIVATE "${CMAKE_CURRENT_LIST_DIR}/udpdk_oai.c")
  target_link_libraries(GTPV1U PRIVATE udpdk::udpdk Threads::Threads)
  message(STATUS "GTP-U can use udpdk ${udpdk_VERSION}")
endif()
