pkg_check_modules(SHELL REQUIRED IMPORTED_TARGET GLOBAL libuv libsystemd inih)

add_subdirectory(planner)
add_subdirectory(symbols)

add_part(engine engine USES proto/ingest proto/frames proto/filter daemon/symbols)

# GCC packs the fields of small structs into vectors, which costs the hot loops more than it saves.
target_compile_options(part_engine PRIVATE -fno-tree-slp-vectorize)

add_part(shell shell)
target_link_libraries(part_shell PUBLIC part_engine PkgConfig::SHELL)

add_executable(xrayd shell/main.c)
target_link_libraries(xrayd PRIVATE part_shell)
install(TARGETS xrayd)
