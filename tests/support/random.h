/* Random numbers that repeat. XRAYD_TEST_SEED=N tries others; a failure shows the seed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct random {
    uint64_t state;
};

/* Different values of `stream`, such as a loop's index, give unrelated numbers. */
struct random random_start(uint64_t stream);
uint64_t random_next(struct random *random);
/* From 0 to `limit` - 1. */
uint64_t random_below(struct random *random, uint64_t limit);
void random_fill(struct random *random, void *bytes, size_t size);
