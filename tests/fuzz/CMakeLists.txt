# NAME.c becomes the target fuzz-NAME: a libFuzzer program where the build is instrumented for
# that, and otherwise just compiled, so that it keeps up with the code that it calls.
add_part(rig rig)
target_link_libraries(part_rig PUBLIC part_daemon_engine)
# rig.c replaces these.
foreach(replaced sandbox_read file_set_settle clock_unix_ns live_clock_ticks live_clock_update
                 lineage_read_parent lineage_read_cgroups)
  target_link_options(part_rig INTERFACE LINKER:--wrap=${replaced},--undefined=__wrap_${replaced})
endforeach()

add_custom_target(fuzzers)
file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  if(XRAYD_SANITIZE MATCHES "fuzzer")
    add_executable(fuzz-${name} ${source})
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz-${name} OBJECT ${source})
  endif()
  link_included(fuzz-${name} ${source})
  target_link_libraries(fuzz-${name} PRIVATE PkgConfig::TEST_LIBRARIES)
  add_dependencies(fuzzers fuzz-${name})
endforeach()
