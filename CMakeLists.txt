cmake_minimum_required(VERSION 3.20)
project(udpdk VERSION 0.2.0 DESCRIPTION "Linux's UDP sockets at DPDK's speed" LANGUAGES C)

include(GNUInstallDirs)
string(COMPARE EQUAL "${PROJECT_SOURCE_DIR}" "${CMAKE_SOURCE_DIR}" UDPDK_TOP_LEVEL)
if(UDPDK_TOP_LEVEL)
  include(CTest)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
  endif()
endif()

option(UDPDK_WERROR "Treat warnings as errors" OFF)
option(UDPDK_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(UDPDK_SANITIZE_THREADS "Build with ThreadSanitizer" OFF)

include(cmake/Dependencies.cmake)
include(cmake/Compiler.cmake)

# The build tree is laid out as an installation is.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

add_subdirectory(wire)
add_subdirectory(poller)
add_subdirectory(lib)
add_subdirectory(preload)
add_subdirectory(apps)
add_subdirectory(doctor)
include(cmake/Install.cmake)

if(UDPDK_TOP_LEVEL)
  add_subdirectory(bench)
  if(BUILD_TESTING)
    add_subdirectory(tests)
  endif()
endif()
