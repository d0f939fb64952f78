# It needs libudpdk only at run time, and loads it then.
add_library(udpdk-preload SHARED
  counts.c descriptors.c exec.c fortified.c handover.c io_uring.c library.c messages.c sockets.c
  syscall.c traffic.c user.c waiting.c)
add_dependencies(udpdk-preload udpdk)
target_link_libraries(udpdk-preload PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# libc's headers would rename the calls, or promise that a program never passes NULL.
target_compile_options(udpdk-preload PRIVATE -U_FORTIFY_SOURCE -fno-delete-null-pointer-checks)
target_link_options(udpdk-preload PRIVATE "LINKER:-Bsymbolic-functions")
