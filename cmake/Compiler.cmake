set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include_directories("${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")
add_compile_definitions(_GNU_SOURCE ALLOW_EXPERIMENTAL_API UDPDK_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla -Wstrict-prototypes
                    -Wmissing-prototypes -Wimplicit-fallthrough -fno-plt)
# rte_ring's inline functions copy pointers as integers, and gcc has moved reads ahead of that.
add_compile_options(-fno-strict-aliasing)
# DPDK lists all of its fifty libraries.
add_link_options(LINKER:--as-needed)

if(UDPDK_WERROR)
  add_compile_options(-Werror)
endif()

if(UDPDK_SANITIZE OR UDPDK_SANITIZE_THREADS)
  add_compile_options(-Og -g1) # compiles in half the time
endif()

if(UDPDK_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

if(UDPDK_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
elseif(UDPDK_SANITIZE_THREADS)
  # The rings must use atomics that it can see. It warns that it cannot see fences.
  add_compile_definitions(RTE_USE_C11_MEM_MODEL)
  add_compile_options(-fsanitize=thread $<$<C_COMPILER_ID:GNU>:-Wno-tsan>)
  add_link_options(-fsanitize=thread)
elseif(NOT CMAKE_BUILD_TYPE STREQUAL "Debug" AND NOT DEFINED CMAKE_INTERPROCEDURAL_OPTIMIZATION)
  # The packet path is many small files, and is fast only if they are inlined into each other.
  include(CheckIPOSupported)
  check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION)
endif()

# Parsing DPDK's headers is two thirds of the work of compiling a file.
function(udpdk_precompile_dpdk)
  if(NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
    foreach(target IN LISTS ARGV)
      target_precompile_headers(${target} PRIVATE <rte_config.h> <rte_mbuf.h>)
    endforeach()
  endif()
endfunction()
