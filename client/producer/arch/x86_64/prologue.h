/* What the first instructions of a function say about its stack frame. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { PROLOGUE_BYTES = 96 };

/*
 * About how much stack the function takes, from the PROLOGUE_BYTES at `code`. A frame of under 128
 * bytes reads as 0, and what alloca() takes later is not counted.
 */
size_t prologue_frame_bytes(const uint8_t *code);
