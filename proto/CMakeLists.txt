# msgpack-c's package is "msgpack" up to version 5, and "msgpack-c" from version 6.
pkg_search_module(MSGPACK REQUIRED IMPORTED_TARGET GLOBAL msgpack-c msgpack)

add_part(proto . EXCEPT filter)
target_link_libraries(part_proto PUBLIC PkgConfig::MSGPACK)

add_subdirectory(filter)
