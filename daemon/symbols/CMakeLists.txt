pkg_check_modules(YAML REQUIRED IMPORTED_TARGET GLOBAL yaml-0.1)

add_part(daemon/symbols . USES proto/elf proto/ingest proto/filter proto/demangle)
target_link_libraries(part_daemon_symbols PRIVATE part_daemon_planner PkgConfig::YAML Zydis Threads::Threads)
