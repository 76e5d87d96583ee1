# The Debian package. Whatever prefix the build was given, the package's is /usr.
set(CPACK_GENERATOR DEB)
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PACKAGE_CONTACT "The xrayd project")
set(CPACK_PACKAGE_DESCRIPTION
"xrayd streams the LLVM XRay records of running programs to subscribers.
This package has the daemon and its systemd units, the xrayctl command, and
the libraries for traced programs and for subscribers.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# xrayctl loads libmicrohttpd when it needs it, so dpkg-shlibdeps does not see that.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "init-system-helpers (>= 1.54~), libmicrohttpd12 (>= 0.9.74)")
# For the C++20 names that libiberty cannot read, and to download debug files.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libllvm19 | libllvm22, libdebuginfod1")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "gcc | clang, pkgconf")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
foreach(file conffiles postinst prerm postrm shlibs triggers)
  list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/${file})
endforeach()
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/finish.cmake)
include(CPack)
