cmake_minimum_required(VERSION 3.25)
project(xrayd VERSION 0.2.0 DESCRIPTION "Live function tracing for native programs" LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)

# A static library of the C files in `folder` and below, but for main.c. Its headers are included as
# "<name>/header.h", and only by the targets that link it: a forbidden include does not compile.
# The target of proto/base is part_proto_base. It links the parts after USES, which must have been
# declared before it, so that no two parts can include each other.
function(add_part name folder)
  cmake_parse_arguments(PARSE_ARGV 2 part "" "" USES)
  cmake_path(ABSOLUTE_PATH folder NORMALIZE)
  string(MAKE_C_IDENTIFIER part_${name} target)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  set(view ${PROJECT_BINARY_DIR}/parts/${target})
  cmake_path(GET name PARENT_PATH group)
  file(MAKE_DIRECTORY ${view}/${group})
  file(CREATE_LINK ${folder} ${view}/${name} SYMBOLIC)
  add_library(${target} STATIC ${sources})
  target_include_directories(${target} PUBLIC ${view})
  foreach(used IN LISTS part_USES)
    string(MAKE_C_IDENTIFIER part_${used} used_target)
    if(NOT TARGET ${used_target})
      message(FATAL_ERROR "${name} may not use ${used}, which is not declared before it")
    endif()
    target_link_libraries(${target} PUBLIC ${used_target})
  endforeach()
endfunction()

# Inside another project, only what a traced program needs. That project's flags stay out, since
# they may instrument code, or make it call libc.
if(NOT PROJECT_IS_TOP_LEVEL)
  set(CMAKE_C_FLAGS -O2)
  set(CMAKE_C_EXTENSIONS ON)
  set_directory_properties(PROPERTIES COMPILE_OPTIONS "" INCLUDE_DIRECTORIES "" LINK_OPTIONS "")
  add_compile_definitions(_GNU_SOURCE XRAYD_VERSION="${PROJECT_VERSION}")
  add_subdirectory(client/producer EXCLUDE_FROM_ALL)
  add_subdirectory(client/gcc EXCLUDE_FROM_ALL)
  add_subdirectory(client/clang EXCLUDE_FROM_ALL)
  add_subdirectory(client/building EXCLUDE_FROM_ALL)
  return()
endif()

option(XRAYD_TESTS "Build the tests" OFF)
option(XRAYD_WERROR "Treat warnings as errors" OFF)
set(XRAYD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "The kind of build" FORCE)
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

add_compile_definitions(_GNU_SOURCE XRAYD_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
                    -Wvla $<$<BOOL:${XRAYD_WERROR}>:-Werror>)
if(XRAYD_SANITIZE)
  add_compile_options(-fsanitize=${XRAYD_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${XRAYD_SANITIZE})
endif()

# Sets `result` to the flags that link a program against the library in this build.
function(producer_flags result)
  set(includes $<TARGET_PROPERTY:xrayd-producer,INTERFACE_INCLUDE_DIRECTORIES>)
  set(${result} "-I$<JOIN:${includes},$<SEMICOLON>-I>" $<TARGET_FILE:xrayd-producer>
      $<TARGET_PROPERTY:xrayd-producer,INTERFACE_LINK_OPTIONS> -pthread PARENT_SCOPE)
endfunction()

# Makes `target` depend on all that is declared in `folder` and below.
function(depend_on_folder target folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  list(REMOVE_ITEM targets ${target})
  if(targets)
    add_dependencies(${target} ${targets})
  endif()
  foreach(child IN LISTS children)
    depend_on_folder(${target} ${child})
  endforeach()
endfunction()

add_subdirectory(proto)
add_subdirectory(daemon)
add_subdirectory(client)

add_subdirectory(docs/man)
add_subdirectory(conf)
add_subdirectory(systemd)
include(systemd/debian/package.cmake)

# Everything but the tests.
add_custom_target(product)
depend_on_folder(product ${PROJECT_SOURCE_DIR})

if(XRAYD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
