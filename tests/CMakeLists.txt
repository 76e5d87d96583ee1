pkg_check_modules(TEST_LIBRARIES REQUIRED IMPORTED_TARGET check jansson)

# Programs under test are compiled by clang at run time, with what pkg-config would give them.
set(producer_library "")
if(TARGET xrayd-producer)
  set(producer_library $<TARGET_FILE:xrayd-producer>)
  producer_flags(flags)
  file(GENERATE OUTPUT producer.flags CONTENT "\"$<JOIN:${flags},\"\n\">\"\n")
endif()
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/programs)

add_part(support support)
target_link_libraries(part_support PUBLIC PkgConfig::TEST_LIBRARIES PkgConfig::MSGPACK)
target_compile_definitions(part_support PRIVATE TEST_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  TEST_BUILD_DIR="${PROJECT_BINARY_DIR}" TEST_PRODUCER_LIBRARY="${producer_library}")

# Links what `source` includes: part_A_B for "A/B/header.h", xrayd-NAME for <xrayd/NAME.h>.
# Never the producer: its thread would run while Check forks, which can deadlock ASan's allocator.
function(link_included target source)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(STRINGS ${source} includes REGEX "^#include .*/")
  foreach(line IN LISTS includes)
    string(REGEX REPLACE "^#include <xrayd/([a-z_]+).*" "xrayd-\\1" library "${line}")
    string(REGEX REPLACE "^#include \"([a-z_/]+)/.*" "part_\\1" library "${library}")
    string(REPLACE "/" "_" library "${library}")
    if(TARGET "${library}" AND NOT library STREQUAL "xrayd-producer")
      target_link_libraries(${target} PRIVATE ${library})
    endif()
  endforeach()
endfunction()

# KIND/NAME.c becomes the test KIND/NAME and the target KIND-NAME. The C files in a folder
# KIND/NAME/ are compiled with it.
function(add_tests kind)
  file(GLOB sources CONFIGURE_DEPENDS ${kind}/*.c)
  foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    file(GLOB helpers CONFIGURE_DEPENDS ${kind}/${name}/*.c)
    add_executable(${kind}-${name} ${source} ${helpers})
    set_target_properties(${kind}-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    foreach(file IN LISTS source helpers)
      link_included(${kind}-${name} ${file})
    endforeach()
    target_link_libraries(${kind}-${name} PRIVATE part_support m)
    if(NOT kind STREQUAL "unit")
      add_dependencies(${kind}-${name} product)
    endif()
    if(NOT kind STREQUAL "soak")
      add_test(NAME ${kind}/${name} COMMAND ${kind}-${name})
    endif()
  endforeach()
endfunction()

# First, since the tests of the engine use its rig.
add_subdirectory(fuzz)
add_tests(unit)
add_tests(scenarios)
# Too long for every run: see ./run soak.
add_tests(soak)
