# The folder that clang is given with -B. It has the one program under each linker's name.
set(folder ${PROJECT_BINARY_DIR}/lib/xrayd/clang)
add_executable(xrayd-ld main.c ${PROJECT_SOURCE_DIR}/proto/base/elf_view.c)
target_include_directories(xrayd-ld PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(xrayd-ld PROPERTIES RUNTIME_OUTPUT_DIRECTORY $<1:${folder}>)
file(MAKE_DIRECTORY ${folder})
foreach(linker ld ld.bfd ld.gold ld.lld ld.mold)
  file(CREATE_LINK xrayd-ld ${folder}/${linker} SYMBOLIC)
endforeach()
