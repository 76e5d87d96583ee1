pkg_check_modules(SERVER REQUIRED IMPORTED_TARGET GLOBAL libuv libsystemd inih)

add_part(daemon/base base USES proto/base)
add_subdirectory(planner)
add_subdirectory(symbols)
add_part(daemon/functions functions USES daemon/base daemon/symbols proto/frames proto/filter)
target_link_libraries(part_daemon_functions PUBLIC m)
add_part(daemon/calls calls USES daemon/functions)
add_part(daemon/analysis analysis USES daemon/calls)
add_part(daemon/ingest ingest USES daemon/analysis proto/ingest)
add_part(daemon/publish publish USES daemon/ingest)
add_part(daemon/engine engine USES daemon/publish)
add_part(daemon/server server USES daemon/engine)
target_link_libraries(part_daemon_server PUBLIC PkgConfig::SERVER)

# GCC packs the fields of small structs into vectors, which costs the hot loops more than it saves.
foreach(part functions calls analysis)
  target_compile_options(part_daemon_${part} PRIVATE -fno-tree-slp-vectorize)
endforeach()

add_executable(xrayd server/main.c)
target_link_libraries(xrayd PRIVATE part_daemon_server)
install(TARGETS xrayd)
