pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8>=10.36)

add_part(filter .)
target_link_libraries(part_filter PUBLIC part_proto PRIVATE PkgConfig::PCRE2)
