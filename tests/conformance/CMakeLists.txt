# A case needs no entry anywhere: it registers itself.
file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/stack\\.c$")
add_library(conformance_cases OBJECT ${sources})

add_executable(conformance_on_udpdk stack.c)
target_link_libraries(conformance_on_udpdk PRIVATE conformance_cases udpdk Threads::Threads)

add_executable(conformance_on_kernel stack.c)
target_link_libraries(conformance_on_kernel PRIVATE conformance_cases Threads::Threads)
target_compile_definitions(conformance_on_kernel PRIVATE ON_KERNEL)

set_target_properties(conformance_on_udpdk conformance_on_kernel PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
