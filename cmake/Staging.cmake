# CPack runs this on what it has staged, to add what a package has and an installation has not.

# Debian's changelog has a form of its own. The project's lies beside it, as the news.
function(add_debian_files component package)
  set(share "${CPACK_TEMPORARY_DIRECTORY}/${component}/usr/share")
  set(docs "${share}/doc/${package}")
  string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)
  file(WRITE "${docs}/changelog" "udpdk (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium

  * The changes are in /usr/share/doc/udpdk/NEWS.gz.

 -- ${CPACK_PACKAGE_CONTACT}  ${date}
")
  if(component STREQUAL runtime)
    configure_file("${CMAKE_CURRENT_LIST_DIR}/../CHANGELOG.md" "${docs}/NEWS" COPYONLY)
    configure_file("${CMAKE_CURRENT_LIST_DIR}/debian/lintian-overrides"
                   "${share}/lintian/overrides/${package}" COPYONLY)
  endif()
endfunction()

if(CPACK_GENERATOR STREQUAL DEB)
  add_debian_files(runtime ${CPACK_DEBIAN_RUNTIME_PACKAGE_NAME})
  add_debian_files(development ${CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME})
endif()

execute_process(
  COMMAND find . -type f ( -path "*/share/man/*" -o -name changelog -o -name NEWS )
          -exec gzip --best --no-name {} +
  WORKING_DIRECTORY "${CPACK_TEMPORARY_DIRECTORY}" COMMAND_ERROR_IS_FATAL ANY)

# It makes the folders under the builder's umask.
execute_process(COMMAND chmod -R u=rwX,go=rX "${CPACK_TEMPORARY_DIRECTORY}" COMMAND_ERROR_IS_FATAL ANY)
