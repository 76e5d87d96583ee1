pkg_check_modules(YAML REQUIRED IMPORTED_TARGET GLOBAL yaml-0.1)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)
pkg_check_modules(LZMA REQUIRED IMPORTED_TARGET GLOBAL liblzma)

add_part(daemon/symbols . USES proto/ingest proto/filter proto/demangle)
target_link_libraries(part_daemon_symbols PRIVATE part_daemon_planner PkgConfig::YAML PkgConfig::ZLIB
                      PkgConfig::LZMA Threads::Threads)
