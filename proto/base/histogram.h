/*
 * A histogram of durations. Each power of two has 32 buckets, so a bucket's middle is
 * within 1.6% of any value in it. Only the buckets around those in use take memory.
 * A zeroed struct is an empty histogram.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { HISTOGRAM_BUCKETS = 60 * 32 };

struct histogram {
    uint64_t *counts; /* Of the buckets from `first` on. */
    uint32_t first;
    uint32_t width;
};

static inline uint32_t histogram_bucket(uint64_t value)
{
    if (__builtin_expect(value >> 53 != 0, 0)) {
        unsigned shift = 58 - (unsigned)__builtin_clzll(value);
        return 32 * shift + (uint32_t)(value >> shift);
    }
    /* The same is a double's exponent and first five bits, and AMD's processors find those sooner.
     */
    double exact = (double)(int64_t)value;
    uint64_t bits;
    memcpy(&bits, &exact, sizeof bits);
    return value < 32 ? (uint32_t)value : (uint32_t)(bits >> 47) - 32 * (1023 + 4);
}

/* The smallest and the largest value of a bucket. */
uint64_t histogram_bucket_low(uint32_t bucket);
uint64_t histogram_bucket_high(uint32_t bucket);

/* Makes room for the bucket. Returns false when out of memory, or if there is no such bucket. */
bool histogram_widen(struct histogram *histogram, uint32_t bucket);
void histogram_release(struct histogram *histogram);

/*
 * The value at index floor(count * percent / 100) of the sorted values, which is llvm-xray's
 * rule. `min` and `max` are the exact extremes, which the result keeps within.
 */
uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent, uint64_t min,
                              uint64_t max);
