add_subdirectory(producer)
add_subdirectory(subscriber)
add_subdirectory(xrayctl)
add_subdirectory(examples)
