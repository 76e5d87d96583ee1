add_executable(slow_calls slow_calls.c)
target_link_libraries(slow_calls PRIVATE xrayd-subscriber)
set_target_properties(slow_calls PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

if(TARGET xrayd::producer)
  add_executable(example-server server.c)
  target_compile_options(example-server PRIVATE -O2 -g -fno-optimize-sibling-calls)
  xrayd_instrument(example-server)
endif()

# With no sleds, and nothing of xrayd's in it.
add_executable(example-plain plain.c)
target_compile_options(example-plain PRIVATE -O2 -g -fno-sanitize=all)
target_link_options(example-plain PRIVATE -fno-sanitize=all)
target_link_libraries(example-plain PRIVATE Threads::Threads)
