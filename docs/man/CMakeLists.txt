# The manual pages refer to these.
install(CODE "set(SOURCE_DIR \"${PROJECT_SOURCE_DIR}\")
              set(DOC_DIR \"${CMAKE_INSTALL_DOCDIR}\")")
install(SCRIPT install_docs.cmake)
install(FILES ../dashboard.png DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/client/examples DESTINATION ${CMAKE_INSTALL_DOCDIR}
        USE_SOURCE_PERMISSIONS PATTERN CMakeLists.txt EXCLUDE PATTERN target EXCLUDE
        PATTERN demo.sh EXCLUDE PATTERN .gitignore EXCLUDE)

# NAME.SECTION.scd becomes the manual page NAME(SECTION).
find_program(SCDOC scdoc)
if(NOT SCDOC)
  message(WARNING "scdoc was not found, so there will be no manual pages")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.scd)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM LAST_ONLY name)
  string(REGEX MATCH "[0-9]$" section ${name})
  set(page ${CMAKE_CURRENT_BINARY_DIR}/${name})
  add_custom_command(OUTPUT ${page} DEPENDS ${source} COMMAND ${SCDOC} < ${source} > ${page})
  install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
  list(APPEND pages ${page})
endforeach()
add_custom_target(manual ALL DEPENDS ${pages})
