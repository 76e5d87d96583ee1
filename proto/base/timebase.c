#include "proto/base/timebase.h"

struct timebase timebase_from_rate(uint64_t ticks_per_second)
{
    if (ticks_per_second == 0)
        return (struct timebase){.ns_whole = 1};

    /* Rounded up, so that a whole number of nanoseconds does not come out one short. */
    __uint128_t rest = (__uint128_t)(NS_PER_SECOND % ticks_per_second) << 64;
    return (struct timebase){
        .ticks_per_second = ticks_per_second,
        .ns_whole = NS_PER_SECOND / ticks_per_second,
        .ns_fraction = (uint64_t)((rest + ticks_per_second - 1) / ticks_per_second),
    };
}

struct timebase timebase_from_anchor(uint64_t ticks_per_second, uint64_t tsc, uint64_t unix_ns)
{
    struct timebase timebase = timebase_from_rate(ticks_per_second);
    timebase.has_unix_time = true;
    timebase.tsc = tsc;
    timebase.unix_ns = unix_ns;
    return timebase;
}

bool timebase_equal(const struct timebase *a, const struct timebase *b)
{
    return a->ticks_per_second == b->ticks_per_second && a->has_unix_time == b->has_unix_time &&
           a->tsc == b->tsc && a->unix_ns == b->unix_ns;
}

uint64_t timebase_tsc_at(const struct timebase *timebase, uint64_t time_ns)
{
    __int128_t rate = timebase->ticks_per_second ? timebase->ticks_per_second : NS_PER_SECOND;
    return timebase->tsc +
           (uint64_t)((int64_t)(time_ns - timebase->unix_ns) * rate / NS_PER_SECOND);
}
