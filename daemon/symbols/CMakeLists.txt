pkg_check_modules(ELFUTILS REQUIRED IMPORTED_TARGET GLOBAL libelf libdw)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET GLOBAL yaml-0.1)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)
find_library(IBERTY_LIBRARY iberty REQUIRED)

add_part(daemon/symbols .)
target_link_libraries(part_daemon_symbols PRIVATE part_proto_base PkgConfig::ELFUTILS PkgConfig::YAML
                      PkgConfig::ZLIB ${IBERTY_LIBRARY} Threads::Threads)
