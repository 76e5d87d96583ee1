/* Finds where a msgpack value ends, without allocating or unpacking it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * The length of the value that `bytes` starts with. A result above `size` means that it is
 * incomplete, and at least that long.
 */
size_t extent_of_value(const uint8_t *bytes, size_t size);
