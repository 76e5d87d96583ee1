if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  message(WARNING "The producer library needs x86-64, and is left out")
  return()
endif()

enable_language(ASM)

# This code runs inside other people's programs, between any two of their instructions. So it uses no
# vector register, no sanitizer and next to nothing of libc. Of proto/ it takes headers, and two source files.
set_directory_properties(PROPERTIES LINK_OPTIONS "")
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
add_compile_options(-O2 -mgeneral-regs-only -ffreestanding -fno-stack-protector -fno-plt
                    -U_FORTIFY_SOURCE -fno-sanitize=all -fno-lto)
include_directories(include ${PROJECT_SOURCE_DIR})

add_part(producer/arch arch/x86_64)
add_part(producer/base base USES producer/arch)
add_part(producer/sleds sleds USES producer/base)
add_part(producer/record record USES producer/base)
add_part(producer/send send USES producer/sleds producer/record)
add_part(producer/start start USES producer/send)
target_sources(part_producer_arch PRIVATE arch/x86_64/clone.S arch/x86_64/fast_path.S
               arch/x86_64/hook_stub.S arch/x86_64/trampolines.S)
target_sources(part_producer_base PRIVATE ${PROJECT_SOURCE_DIR}/proto/base/elf_view.c
               ${PROJECT_SOURCE_DIR}/proto/base/seccomp_filter.c)

# NAME.o is start/NAME.c with all that it needs. Only the names after -G are global there, so no
# other can clash with the program's, and asking for one symbol brings in all of it. Its variables
# are moved out of .bss: see base/memory.h.
function(add_producer_object name start)
  set(parts start send record sleds base arch)
  list(TRANSFORM parts PREPEND part_producer_)
  list(TRANSFORM parts REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)
  add_custom_command(OUTPUT ${name}.o
    COMMAND ${CMAKE_LINKER} -m elf_x86_64 -r -o ${name}.o ${ARGN}
            -u ${start} -u attached_start -u xrayd_describe_event
            --start-group ${archives} --end-group
    COMMAND ${CMAKE_OBJCOPY} --wildcard -G xrayd_* -G unshare -G setns -G prctl -G syscall -G __gmon_start__
            --set-section-flags xrayd_code=alloc,load,contents,data
            --rename-section .bss=.data.xrayd,alloc,load,contents,data ${name}.o
    DEPENDS ${parts} start/own_code.ld
    COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

add_producer_object(linked xrayd_linked_start -T ${CMAKE_CURRENT_SOURCE_DIR}/start/own_code.ld)
add_producer_object(preloaded preloaded_start)

add_library(xrayd-producer STATIC ${CMAKE_CURRENT_BINARY_DIR}/linked.o)
set_target_properties(xrayd-producer PROPERTIES
  LINKER_LANGUAGE C
  ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/xrayd
  INTERFACE_INCLUDE_DIRECTORIES $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

add_library(xrayd-preload MODULE ${CMAKE_CURRENT_BINARY_DIR}/preloaded.o)
target_link_options(xrayd-preload PRIVATE LINKER:-z,now LINKER:-z,nodelete LINKER:-z,defs
                    LINKER:-Bsymbolic-functions)
set_target_properties(xrayd-preload PROPERTIES
  LINKER_LANGUAGE C
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/xrayd)
