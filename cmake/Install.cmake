include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/udpdk")

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME runtime)
install(TARGETS udpdk EXPORT udpdk LIBRARY COMPONENT runtime NAMELINK_COMPONENT development)
install(TARGETS udpdk-preload LIBRARY)
install(TARGETS udpdk-doctor udpdk-dpdk udpdk-http udpdk-monitor udpdk-poller
        DESTINATION "${CMAKE_INSTALL_LIBEXECDIR}/udpdk")
install(TARGETS udpdk-pingpong udpdk-pktgen udpdk-ctl udpdk-daemon udpdk-ran udpdk-run udpdk-upf RUNTIME)
configure_file("${PROJECT_SOURCE_DIR}/deploy/udpdk@.service.in" udpdk@.service)
install(FILES "${PROJECT_BINARY_DIR}/udpdk@.service" DESTINATION lib/systemd/system)
install(FILES "${PROJECT_SOURCE_DIR}/LICENSE" TYPE DOC RENAME copyright)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME development)
set(development_docs "${CMAKE_INSTALL_DATAROOTDIR}/doc/libudpdk-dev")
install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/" TYPE INCLUDE)
install(DIRECTORY "${PROJECT_SOURCE_DIR}/oai_patch" DESTINATION "${CMAKE_INSTALL_DATADIR}/udpdk"
        USE_SOURCE_PERMISSIONS)
install(DIRECTORY "${PROJECT_SOURCE_DIR}/examples" DESTINATION "${development_docs}")
install(FILES "${PROJECT_SOURCE_DIR}/LICENSE" DESTINATION "${development_docs}" RENAME copyright)

install(EXPORT udpdk NAMESPACE udpdk:: FILE udpdkConfig.cmake DESTINATION "${package_dir}")
write_basic_package_version_file(udpdkConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/udpdkConfigVersion.cmake" DESTINATION "${package_dir}")

# Relative paths, so that `cmake --install --prefix` and a moved tree work.
file(RELATIVE_PATH include_from_pc "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig"
     "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file("${PROJECT_SOURCE_DIR}/cmake/udpdk.pc.in" udpdk.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/udpdk.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

file(RELATIVE_PATH lib_from_bin "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set_target_properties(udpdk-daemon udpdk-pingpong udpdk-pktgen udpdk-ran udpdk-run udpdk-upf
                      PROPERTIES INSTALL_RPATH "$ORIGIN/${lib_from_bin}")
file(RELATIVE_PATH lib_from_libexec "${CMAKE_INSTALL_FULL_LIBEXECDIR}/udpdk" "${CMAKE_INSTALL_FULL_LIBDIR}")
set_target_properties(udpdk-doctor PROPERTIES INSTALL_RPATH "$ORIGIN/${lib_from_libexec}")
