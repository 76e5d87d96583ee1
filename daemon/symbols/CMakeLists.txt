pkg_check_modules(YAML REQUIRED IMPORTED_TARGET GLOBAL yaml-0.1)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)
pkg_check_modules(LZMA REQUIRED IMPORTED_TARGET GLOBAL liblzma)
find_library(IBERTY_LIBRARY iberty REQUIRED)

add_part(daemon/symbols . USES proto/ingest proto/filter)
target_link_libraries(part_daemon_symbols PRIVATE part_daemon_planner PkgConfig::YAML PkgConfig::ZLIB
                      PkgConfig::LZMA ${IBERTY_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})
