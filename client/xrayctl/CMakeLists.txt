pkg_check_modules(NCURSES REQUIRED IMPORTED_TARGET GLOBAL ncursesw)
pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET GLOBAL libmicrohttpd>=0.9.74)
pkg_check_modules(NATS REQUIRED IMPORTED_TARGET GLOBAL libnats>=3.4)

add_part(xrayctl . USES subscriber web proto/ingest proto/filter)
target_link_libraries(part_xrayctl PUBLIC PkgConfig::MICROHTTPD)
target_link_libraries(part_xrayctl PRIVATE PkgConfig::NCURSES PkgConfig::NATS Threads::Threads)

file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(source/launch.c PROPERTIES
  COMPILE_DEFINITIONS LIB_FROM_BIN="${lib_from_bin}")

add_executable(xrayctl main.c)
target_link_libraries(xrayctl PRIVATE part_xrayctl)

install(TARGETS xrayctl)
install(FILES completion.bash
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME xrayctl)
