# Installs the units in `folder`. In NAME.in, BINDIR and SYSCONFDIR between at signs are filled in
# at install time, since "cmake --install --prefix" and CPack choose the prefix only then.
function(install_units folder destination)
  file(GLOB plain CONFIGURE_DEPENDS *.socket ${folder}/*.service)
  install(FILES ${plain} DESTINATION ${destination})
  file(GLOB templates CONFIGURE_DEPENDS ${folder}/*.in)
  foreach(template IN LISTS templates)
    cmake_path(GET template STEM LAST_ONLY name)
    install(CODE "install_unit(\"${template}\" \"${destination}/${name}\")")
  endforeach()
endfunction()

install(CODE "set(BINDIR \"${CMAKE_INSTALL_BINDIR}\")")
install(CODE [[
  get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}" ABSOLUTE)
  get_filename_component(BINDIR "${BINDIR}" ABSOLUTE BASE_DIR "${prefix}")
  macro(install_unit template unit)
    message(STATUS "Installing: $ENV{DESTDIR}${prefix}/${unit}")
    configure_file("${template}" "$ENV{DESTDIR}${prefix}/${unit}" @ONLY NO_SOURCE_PERMISSIONS)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${prefix}/${unit}")
  endmacro()
]])

# The socket units serve both managers: %t is /run for one, and $XDG_RUNTIME_DIR for the other.
install_units(. lib/systemd/system)
install_units(user lib/systemd/user)
install(FILES sysusers.conf DESTINATION lib/sysusers.d RENAME xrayd.conf)
