add_part(subscriber . USES proto/frames)

# Shared, so that it exports the public functions and nothing else.
add_library(xrayd-subscriber SHARED subscriber.c)
target_include_directories(xrayd-subscriber INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_link_libraries(xrayd-subscriber PRIVATE part_subscriber)
set_target_properties(xrayd-subscriber PROPERTIES EXPORT_NAME subscriber
  VERSION ${PROJECT_VERSION} SOVERSION 0 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(xrayd-subscriber.pc.in xrayd-subscriber.pc @ONLY)

install(TARGETS xrayd-subscriber EXPORT xrayd INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES xrayd/subscriber.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/xrayd)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/xrayd-subscriber.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
