/* Changes code that other threads may be running. */
#pragma once

#include "producer/arch/sled_code.h"

/* Pages of code, and the protection that they were loaded with. */
struct segment {
    uintptr_t low;
    uintptr_t high;
    int protection;
};

/*
 * A sled changes in three steps, with a barrier after each, so that no thread runs half of it:
 * it is closed, then its body is written, then its opening.
 */
void code_write_opening(uint8_t *sled, uint16_t opening);
void code_write_body(uint8_t *sled, const struct sled_code *code);

static inline uint16_t code_opening(const struct sled_code *code)
{
    return (uint16_t)(code->bytes[1] << 8 | code->bytes[0]);
}

/* False if the program may not have writable code. Then nothing has changed. */
bool code_unlock(const struct segment *segments, unsigned count);
void code_lock(const struct segment *segments, unsigned count);

/* Whether a call or jump anywhere in `code` can get to `target`. */
bool code_reaches(const struct segment *code, uintptr_t target);

/* Maps writable pages that all of `code` can reach. NULL if there is no room. */
uint8_t *code_map_near(const struct segment *code, size_t size_bytes);
