# SPDX-License-Identifier: BSD-3-Clause
# Included at the end of OAI's top CMakeLists.txt. It sets only properties of the target GTPV1U,
# which hold in whichever directory that was made.

option(ENABLE_UDPDK "Carry GTP-U (F1-U, N3, S1-U) over udpdk where the environment says so" OFF)

if(ENABLE_UDPDK)
  find_package(udpdk REQUIRED)
  find_package(Threads REQUIRED)

  get_target_property(udpdk_sources GTPV1U SOURCES)
  if(NOT udpdk_sources MATCHES "gtp_itf\\.cpp")
    message(FATAL_ERROR "GTPV1U is not made from gtp_itf.cpp; udpdk does not support this release")
  endif()

  # Older releases wait for the socket in ITTI's epoll set, and get a receiving thread instead.
  set(udpdk_gtp_source "${CMAKE_CURRENT_SOURCE_DIR}/openair3/ocp-gtpu/gtp_itf.cpp")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${udpdk_gtp_source}")
  file(STRINGS "${udpdk_gtp_source}" udpdk_itti_calls REGEX "itti_subscribe_event_fd")
  if(udpdk_itti_calls)
    target_sources(GTPV1U PRIVATE "${CMAKE_CURRENT_LIST_DIR}/udpdk_itti.c")
  endif()

  target_sources(GTPV1U PRIVATE "${CMAKE_CURRENT_LIST_DIR}/udpdk_oai.c")
  target_compile_options(GTPV1U PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-include${CMAKE_CURRENT_LIST_DIR}/udpdk_calls.h>")
  # As properties, since older policies let no other directory call target_link_libraries().
  set_property(TARGET GTPV1U APPEND PROPERTY INCLUDE_DIRECTORIES
    "$<TARGET_PROPERTY:udpdk::udpdk,INTERFACE_INCLUDE_DIRECTORIES>")
  set_target_properties(udpdk::udpdk PROPERTIES IMPORTED_GLOBAL ON)
  set_property(TARGET GTPV1U APPEND PROPERTY LINK_LIBRARIES udpdk::udpdk ${CMAKE_THREAD_LIBS_INIT})
  set_property(TARGET GTPV1U APPEND PROPERTY INTERFACE_LINK_LIBRARIES
    "$<LINK_ONLY:udpdk::udpdk>" ${CMAKE_THREAD_LIBS_INIT})

  get_property(udpdk_launcher TARGET GTPV1U PROPERTY CXX_COMPILER_LAUNCHER)
  set_property(TARGET GTPV1U PROPERTY CXX_COMPILER_LAUNCHER
    sh "${CMAKE_CURRENT_LIST_DIR}/udpdk_check.sh" "${CMAKE_NM}" ${udpdk_launcher})
  message(STATUS "GTP-U can use udpdk ${udpdk_VERSION}")
endif()
