# The folder that gcc is given with -B.
set(folder ${PROJECT_BINARY_DIR}/lib/xrayd/gcc)
add_executable(xrayd-sleds main.c)
target_include_directories(xrayd-sleds PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(xrayd-sleds PROPERTIES RUNTIME_OUTPUT_DIRECTORY $<1:${folder}>)
configure_file(sleds.specs ${folder}/sleds.specs COPYONLY)
configure_file(lto_check.h ${folder}/lto_check.h COPYONLY)
