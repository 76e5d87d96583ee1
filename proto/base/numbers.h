/* Small arithmetic that every part needs. The macros may evaluate an argument twice. */
#pragma once

#include <stdint.h>
#include <sys/param.h> /* MIN and MAX. */

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Below, at or above 0, as qsort wants. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* By how much `whole` is the larger, or 0. */
static inline uint64_t excess(uint64_t whole, uint64_t part)
{
    return whole > part ? whole - part : 0;
}
