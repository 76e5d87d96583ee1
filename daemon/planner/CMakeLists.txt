add_part(daemon/planner . USES proto/ingest proto/filter)
target_link_libraries(part_daemon_planner PUBLIC PkgConfig::ELFUTILS PRIVATE Zydis)
