if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  message(WARNING "The producer library needs x86-64, and is left out")
  return()
endif()

# This code runs inside other people's programs, which have no sanitizer runtime. It takes only
# the headers of proto/, and the one source file there that needs nothing but libc.
set_directory_properties(PROPERTIES LINK_OPTIONS "")
add_compile_options(-fno-sanitize=all -fno-lto -ftls-model=initial-exec)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
include_directories(. include ${PROJECT_SOURCE_DIR})

file(GLOB handler_sources CONFIGURE_DEPENDS record/*.c)
file(GLOB other_sources CONFIGURE_DEPENDS patch/*.c send/*.c process.c)
list(FILTER other_sources EXCLUDE REGEX "/runtime_[a-z]+\\.c$")
set(common_sources ${handler_sources} ${other_sources} ${PROJECT_SOURCE_DIR}/proto/base/elf_view.c)

# XRay's trampolines save few registers, so handlers may use no vector register and no libc.
set(handler_options -O2 -mgeneral-regs-only -ffreestanding -fno-stack-protector)
set_source_files_properties(${handler_sources} PROPERTIES COMPILE_OPTIONS "${handler_options}")

add_library(producer_common OBJECT ${common_sources})
add_library(producer_linked OBJECT patch/runtime_linked.c)

# The archive holds one object in which only xrayd_* is global, so no other name can clash with
# the program's, and asking for one symbol brings in all of it.
set(objects $<TARGET_OBJECTS:producer_common> $<TARGET_OBJECTS:producer_linked>)
add_custom_command(OUTPUT producer.o
  COMMAND ${CMAKE_LINKER} -r -o producer.o ${objects}
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=xrayd_* producer.o
  DEPENDS producer_common producer_linked ${objects}
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(xrayd-producer STATIC ${CMAKE_CURRENT_BINARY_DIR}/producer.o)
set_target_properties(xrayd-producer PROPERTIES
  LINKER_LANGUAGE C
  ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  INTERFACE_INCLUDE_DIRECTORIES ${CMAKE_CURRENT_SOURCE_DIR}/include
  INTERFACE_LINK_OPTIONS -Wl,-u,xrayd_event)

add_library(xrayd-preload MODULE patch/runtime_preloaded.c $<TARGET_OBJECTS:producer_common>)
target_link_libraries(xrayd-preload PRIVATE Threads::Threads)
target_link_options(xrayd-preload PRIVATE LINKER:-z,now LINKER:-z,nodelete LINKER:-z,defs)
set_target_properties(xrayd-preload PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/xrayd)

# One package for programs linked against the build tree, and one to install.
set(pc_includedir ${CMAKE_CURRENT_SOURCE_DIR}/include)
configure_file(xrayd-producer.pc.in ${PROJECT_BINARY_DIR}/lib/pkgconfig/xrayd-producer.pc @ONLY)
file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
string(PREPEND pc_includedir "\${pcfiledir}/")
configure_file(xrayd-producer.pc.in xrayd-producer.pc @ONLY)

install(TARGETS xrayd-producer ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(TARGETS xrayd-preload LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/xrayd)
install(DIRECTORY include/xrayd TYPE INCLUDE)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/xrayd-producer.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
