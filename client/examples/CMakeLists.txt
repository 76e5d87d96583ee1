add_executable(slow_calls slow_calls.c)
target_link_libraries(slow_calls PRIVATE xrayd-subscriber)
set_target_properties(slow_calls PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# The example server is built as a user's program would be, by clang, whichever compiler builds
# the rest. It is left out if no clang here has XRay's runtime.
function(can_link_xray result compiler)
  set(probe ${CMAKE_CURRENT_BINARY_DIR}/probe)
  file(WRITE ${probe}.c "int main(void) { return 0; }\n")
  execute_process(COMMAND ${compiler} -fxray-instrument ${probe}.c -o ${probe}
                  RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_program(XRAYD_CLANG NAMES clang clang-22 clang-19 clang-14 VALIDATOR can_link_xray)
if(NOT XRAYD_CLANG OR NOT TARGET xrayd-producer)
  message(STATUS "No clang with XRay's runtime was found, so there will be no example server")
  return()
endif()

producer_flags(flags)
set(server ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/example-server)
file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
add_custom_command(OUTPUT ${server} DEPENDS server.c xrayd-producer
  COMMAND ${XRAYD_CLANG} -O2 -g -D_GNU_SOURCE -Wall -Wextra $<$<BOOL:${XRAYD_WERROR}>:-Werror>
          -fxray-instrument -fxray-instruction-threshold=1 -fno-optimize-sibling-calls
          ${CMAKE_CURRENT_SOURCE_DIR}/server.c ${flags} -o ${server}
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(example-server ALL DEPENDS ${server})
