#include "proto/base/histogram.h"

#include <stdlib.h>
#include <string.h>

enum { STEP = 16 };

static unsigned bucket_shift(uint32_t bucket)
{
    return bucket < 64 ? 0 : bucket / 32 - 1;
}

uint64_t histogram_bucket_low(uint32_t bucket)
{
    unsigned shift = bucket_shift(bucket);
    return (uint64_t)(bucket - 32 * shift) << shift;
}

uint64_t histogram_bucket_high(uint32_t bucket)
{
    return histogram_bucket_low(bucket) + ((UINT64_C(1) << bucket_shift(bucket)) - 1);
}

bool histogram_widen(struct histogram *histogram, uint32_t bucket)
{
    if (bucket >= HISTOGRAM_BUCKETS)
        return false;
    uint32_t first = bucket / STEP * STEP;
    uint32_t end = first + STEP;
    if (histogram->width > 0 && histogram->first < first)
        first = histogram->first;
    if (histogram->first + histogram->width > end)
        end = histogram->first + histogram->width;

    uint64_t *counts = calloc(end - first, sizeof *counts);
    if (!counts)
        return false;
    if (histogram->width > 0)
        memcpy(counts + (histogram->first - first), histogram->counts,
               histogram->width * sizeof *counts);
    free(histogram->counts);
    *histogram = (struct histogram){counts, first, end - first};
    return true;
}

void histogram_release(struct histogram *histogram)
{
    free(histogram->counts);
    *histogram = (struct histogram){0};
}

uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent, uint64_t min,
                              uint64_t max)
{
    __uint128_t total = 0;
    for (uint32_t i = 0; i < histogram->width; i++)
        total += histogram->counts[i];

    __uint128_t rank = total * percent / 100;
    if (rank + 1 >= total)
        return max;
    if (rank == 0)
        return min;

    uint32_t i = 0;
    for (__uint128_t seen = histogram->counts[0]; seen <= rank; seen += histogram->counts[i])
        i++;
    uint64_t low = histogram_bucket_low(histogram->first + i);
    uint64_t middle = low + (histogram_bucket_high(histogram->first + i) - low) / 2;
    return middle < min ? min : middle > max ? max : middle;
}
