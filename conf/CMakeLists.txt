# Under any prefix but /usr the configuration stays inside the prefix, where xrayd looks for it.
# A file that is already there is the administrator's, and is kept.
install(CODE "set(default_configuration \"${CMAKE_CURRENT_SOURCE_DIR}/xrayd.conf\")")
install(CODE [[
  get_filename_component(SYSCONFDIR "${CMAKE_INSTALL_PREFIX}/etc" ABSOLUTE)
  if(SYSCONFDIR STREQUAL "/usr/etc")
    set(SYSCONFDIR /etc)
  endif()
  if(EXISTS "$ENV{DESTDIR}${SYSCONFDIR}/xrayd/xrayd.conf")
    message(STATUS "Keeping: $ENV{DESTDIR}${SYSCONFDIR}/xrayd/xrayd.conf")
  else()
    file(INSTALL "${default_configuration}" DESTINATION "${SYSCONFDIR}/xrayd")
  endif()
]])

install(DIRECTORY ./ DESTINATION ${CMAKE_INSTALL_DATADIR}/xrayd PATTERN CMakeLists.txt EXCLUDE)
