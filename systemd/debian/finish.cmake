# What Debian asks of a package beyond an installation. CPack runs this on the staged files.
set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)
configure_file(${CMAKE_CURRENT_LIST_DIR}/changelog ${share}/doc/xrayd/changelog
               COPYONLY NO_SOURCE_PERMISSIONS)
configure_file(${CMAKE_CURRENT_LIST_DIR}/lintian-overrides ${share}/lintian/overrides/xrayd
               COPYONLY NO_SOURCE_PERMISSIONS)
file(GLOB pages ${share}/man/man?/*)
execute_process(COMMAND gzip -9n ${pages} ${share}/doc/xrayd/changelog COMMAND_ERROR_IS_FATAL ANY)
