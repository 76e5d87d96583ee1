if(NOT TARGET xrayd-producer)
  return()
endif()

# What a user's build needs. The build tree's lib/ has the same layout as an installation's.
set(lib ${PROJECT_BINARY_DIR}/lib)
configure_file(clang.flags ${lib}/xrayd/clang.flags COPYONLY)
add_library(xrayd::producer ALIAS xrayd-producer)
# A plugin logs its events through the executable's copy of the library.
set(exports xrayd_event xrayd_typed_event xrayd_describe_event)
list(JOIN exports ,--export-dynamic-symbol= exports)
set(exports -Wl,--export-dynamic-symbol=${exports})
set_target_properties(xrayd-producer PROPERTIES EXPORT_NAME producer XRAYD_TOOLS_FOLDER ${lib}/xrayd
  INTERFACE_LINK_OPTIONS "-Wl,-u,xrayd_linked_start;${exports}")
include(instrument.cmake)
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

configure_file(producer.ld ${lib}/libxrayd-producer.a COPYONLY)
add_custom_command(OUTPUT ${lib}/xrayd/wanted.o DEPENDS wanted.c
  COMMAND ${CMAKE_C_COMPILER} -c -fcf-protection ${CMAKE_CURRENT_SOURCE_DIR}/wanted.c
          -o ${lib}/xrayd/wanted.o VERBATIM)
add_custom_target(xrayd-wanted ALL DEPENDS ${lib}/xrayd/wanted.o)

# One xrayd-producer.pc for the build tree, and one to install.
set(pc_includedir ${PROJECT_SOURCE_DIR}/client/producer/include)
foreach(name xrayd-producer xrayd-gcc xrayd-clang)
  configure_file(${name}.pc.in ${lib}/pkgconfig/${name}.pc @ONLY)
endforeach()
file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
string(PREPEND pc_includedir "\${libdir}/")
configure_file(xrayd-producer.pc.in xrayd-producer.pc @ONLY)

set(libdir ${CMAKE_INSTALL_LIBDIR})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/xrayd-producer.pc ${lib}/pkgconfig/xrayd-gcc.pc
        ${lib}/pkgconfig/xrayd-clang.pc DESTINATION ${libdir}/pkgconfig)
install(DIRECTORY ../producer/include/xrayd TYPE INCLUDE)
install(FILES ${lib}/libxrayd-producer.a DESTINATION ${libdir})
install(TARGETS xrayd-producer EXPORT xrayd DESTINATION ${libdir}/xrayd
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS xrayd-preload DESTINATION ${libdir}/xrayd)
install(FILES clang.flags ${lib}/xrayd/wanted.o DESTINATION ${libdir}/xrayd)
install(TARGETS xrayd-ld DESTINATION ${libdir}/xrayd/clang)
install(DIRECTORY ${lib}/xrayd/clang DESTINATION ${libdir}/xrayd FILES_MATCHING PATTERN "ld*")
install(TARGETS xrayd-sleds DESTINATION ${libdir}/xrayd/gcc)
install(FILES ../gcc/sleds.specs ../gcc/lto_check.h DESTINATION ${libdir}/xrayd/gcc)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(xrayd-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT xrayd NAMESPACE xrayd:: FILE xrayd-targets.cmake DESTINATION ${libdir}/cmake/xrayd)
install(FILES xrayd-config.cmake instrument.cmake
        ${CMAKE_CURRENT_BINARY_DIR}/xrayd-config-version.cmake DESTINATION ${libdir}/cmake/xrayd)
