# Builds on its own, against an installed udpdk: cmake -S examples -B build-examples
cmake_minimum_required(VERSION 3.20)
project(udpdk_examples C)

if(NOT TARGET udpdk::udpdk)
  find_package(udpdk REQUIRED)
endif()

add_executable(udpdk-echo echo.c)
target_link_libraries(udpdk-echo PRIVATE udpdk::udpdk)
