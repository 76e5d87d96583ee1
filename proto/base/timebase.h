/* Ticks to nanoseconds, with no division per record. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)

struct timebase {
    uint64_t ticks_per_second; /* 0 if unknown: a tick then stands for a nanosecond. */
    bool has_unix_time;
    uint64_t tsc; /* This tick was at `unix_ns`. Both are 0 without Unix time. */
    uint64_t unix_ns;
    uint64_t ns_whole; /* Nanoseconds per tick, in 64.64 fixed point. */
    uint64_t ns_fraction;
};

/* A timebase with no Unix time. */
struct timebase timebase_from_rate(uint64_t ticks_per_second);
struct timebase timebase_from_anchor(uint64_t ticks_per_second, uint64_t tsc, uint64_t unix_ns);
/* The tick at which timebase_time_ns() gives about that. */
uint64_t timebase_tsc_at(const struct timebase *timebase, uint64_t time_ns);
bool timebase_equal(const struct timebase *a, const struct timebase *b);

static inline uint64_t timebase_span_ns(const struct timebase *timebase, uint64_t ticks)
{
    return ticks * timebase->ns_whole +
           (uint64_t)(((__uint128_t)ticks * timebase->ns_fraction) >> 64);
}

/* Unix time, or the time since tick 0 where there is none. */
static inline uint64_t timebase_time_ns(const struct timebase *timebase, uint64_t tsc)
{
    if (tsc >= timebase->tsc)
        return timebase->unix_ns + timebase_span_ns(timebase, tsc - timebase->tsc);
    return timebase->unix_ns - timebase_span_ns(timebase, timebase->tsc - tsc);
}
