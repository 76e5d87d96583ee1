# msgpack-c's package is "msgpack" up to version 5, and "msgpack-c" from version 6.
pkg_search_module(MSGPACK REQUIRED IMPORTED_TARGET GLOBAL msgpack-c msgpack)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8>=10.36)
find_library(IBERTY_LIBRARY iberty REQUIRED)

add_part(proto/base base)
add_part(proto/demangle demangle)
add_part(proto/trace trace USES proto/base)
add_part(proto/ingest ingest USES proto/trace)
add_part(proto/frames frames USES proto/trace)
add_part(proto/filter filter USES proto/trace)

target_link_libraries(part_proto_base PUBLIC PkgConfig::MSGPACK)
target_link_libraries(part_proto_demangle PRIVATE ${IBERTY_LIBRARY} ${CMAKE_DL_LIBS})
target_link_libraries(part_proto_filter PRIVATE PkgConfig::PCRE2)
