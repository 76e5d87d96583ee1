#include "proto/base/timebase.h"
#include "support/test.h"

static const uint64_t RATES[] = {3, 1000000000, 2000000000, 2194843000, 3000000000};

TEST_EACH(times_are_rounded_towards_the_clock_from_both_sides, RATES)
{
    const int64_t tsc = 5000, unix_ns = 1700000000000000000, rate = (int64_t)RATES[_i];
    struct timebase timebase = timebase_from_anchor(RATES[_i], tsc, unix_ns);
    for (int64_t ticks = -tsc; ticks <= tsc; ticks++) {
        int64_t scaled = ticks * (int64_t)NS_PER_SECOND;
        ck_assert_int_eq((int64_t)timebase_time_ns(&timebase, (uint64_t)(tsc + ticks)),
                         unix_ns + scaled / rate);
    }
}
