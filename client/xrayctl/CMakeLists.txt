pkg_check_modules(NCURSES REQUIRED IMPORTED_TARGET GLOBAL ncursesw)
pkg_check_modules(MICROHTTPD REQUIRED libmicrohttpd>=0.9.74)
pkg_check_modules(NATS REQUIRED IMPORTED_TARGET GLOBAL libnats>=3.4 openssl>=3)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)
pkg_check_modules(PPROF REQUIRED IMPORTED_TARGET GLOBAL libprotobuf-c zlib)
pkg_check_modules(STORE REQUIRED IMPORTED_TARGET GLOBAL sqlite3>=3.35 zlib)
find_program(PROTOC_C protoc-c REQUIRED)

# A folder may include only what it uses, directly or through those, and they come before it.
function(add_xrayctl_part folder)
  list(TRANSFORM ARGN PREPEND xrayctl/)
  add_part(xrayctl/${folder} ${folder} USES ${ARGN})
endfunction()

add_part(xrayctl/base base USES subscriber proto/filter)
add_xrayctl_part(model base)
add_part(xrayctl/planner planner USES xrayctl/base proto/elf proto/ingest)
add_xrayctl_part(source/file planner)
add_part(xrayctl/source/launch source/launch USES xrayctl/base proto/ingest)
add_part(xrayctl/source/process source/process USES xrayctl/base proto/demangle proto/elf)
add_xrayctl_part(source/witness source/process)
add_xrayctl_part(source/common model source/witness)
add_xrayctl_part(source/plans planner source/common source/launch source/process)
add_xrayctl_part(source/attach source/plans)
add_xrayctl_part(source/daemon source/attach source/file)
add_part(xrayctl/source/nats source/nats USES xrayctl/source/common proto/filter)
add_xrayctl_part(store source/common)
add_xrayctl_part(source/store store)
add_xrayctl_part(source/open source/daemon source/nats source/store)
add_xrayctl_part(formats/rows source/open)
add_xrayctl_part(formats/recording formats/rows)
add_part(xrayctl/formats/summary formats/summary USES xrayctl/source/open web)
add_xrayctl_part(views/http base)
add_xrayctl_part(views/forward source/open)
add_xrayctl_part(views/metrics source/open)
add_xrayctl_part(views/top source/open)
add_part(xrayctl/views/web views/web USES xrayctl/source/open xrayctl/views/http web)
add_xrayctl_part(views/stacks source/common source/process)
add_xrayctl_part(views/calls formats/rows views/web)
add_xrayctl_part(commands views/calls views/stacks formats/recording formats/summary
                 views/forward views/metrics views/top views/web)

target_link_libraries(part_xrayctl_model PUBLIC m)
target_link_libraries(part_xrayctl_planner PRIVATE Zydis)
target_link_libraries(part_xrayctl_source_process PRIVATE Zydis)
target_link_libraries(part_xrayctl_store PUBLIC PkgConfig::STORE)
target_link_libraries(part_xrayctl_source_file PUBLIC PkgConfig::YAML)
target_link_libraries(part_xrayctl_source_witness PUBLIC PkgConfig::JANSSON Threads::Threads m)
target_link_libraries(part_xrayctl_source_nats PUBLIC PkgConfig::NATS Threads::Threads)
target_include_directories(part_xrayctl_views_http SYSTEM PUBLIC ${MICROHTTPD_INCLUDE_DIRS})
target_link_libraries(part_xrayctl_views_top PUBLIC PkgConfig::NCURSES)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS formats/summary/pprof.proto)
execute_process(COMMAND ${PROTOC_C} --c_out=${generated} pprof.proto COMMAND_ERROR_IS_FATAL ANY
                WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/formats/summary)
target_sources(part_xrayctl_formats_summary PRIVATE ${generated}/pprof.pb-c.c)
target_include_directories(part_xrayctl_formats_summary SYSTEM PRIVATE ${generated})
target_link_libraries(part_xrayctl_formats_summary PUBLIC PkgConfig::PPROF PkgConfig::JANSSON)

file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(source/launch/launch.c PROPERTIES
  COMPILE_DEFINITIONS LIB_FROM_BIN="${lib_from_bin}")

add_executable(xrayctl main.c)
target_link_libraries(xrayctl PRIVATE part_xrayctl_commands)

install(TARGETS xrayctl)
install(FILES completion.bash
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME xrayctl)
# Debian's zsh looks in this folder.
install(FILES completion.zsh
        DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions RENAME _xrayctl)
