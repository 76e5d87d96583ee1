#include "daemon/base/live_clock.h"

#include <stdlib.h>
#include <time.h>
#if defined(__x86_64__)
#include <x86intrin.h>
#endif

enum {
    SAMPLE_TRIES = 8,
    /* A sample is good to about 50 ns, so this gives the rate to 0.005%. */
    BASELINE_MIN_NS = 2000000,
    DRIFT_IGNORED_NS = 20000,
    /* More than this is no drift: the system's time was set, or the host was suspended. */
    DRIFT_MAX_NS = 2000000,
    SLEW_SECONDS = 10,
};

static uint64_t system_ns(clockid_t id)
{
    struct timespec now;
    clock_gettime(id, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

uint64_t clock_unix_ns(void)
{
    return system_ns(CLOCK_REALTIME);
}

uint64_t live_clock_ticks(const struct live_clock *clock)
{
#if defined(__x86_64__)
    if (clock->is_tsc) {
        _mm_lfence();
        return __rdtsc();
    }
#endif
    return system_ns(CLOCK_MONOTONIC) + clock->ahead_ns;
}

/* The quickest of several tries is the one that nothing interrupted. */
static struct clock_sample sample(const struct live_clock *clock)
{
    struct clock_sample best = {0};
    uint64_t best_ticks = UINT64_MAX;
    for (int i = 0; i < SAMPLE_TRIES; i++) {
        uint64_t before = live_clock_ticks(clock);
        uint64_t monotonic_ns = system_ns(CLOCK_MONOTONIC);
        uint64_t unix_ns = clock_unix_ns();
        uint64_t ticks = live_clock_ticks(clock) - before;
        if (ticks < best_ticks) {
            best_ticks = ticks;
            best = (struct clock_sample){before + ticks / 2, monotonic_ns, unix_ns};
        }
    }
    return best;
}

uint64_t clock_boot_ns(void)
{
    struct clock_sample now = sample(&(struct live_clock){0});
    return now.unix_ns - now.ticks;
}

/* Also moves `now` on, if the baseline is too short yet. */
static uint64_t measure_rate(const struct live_clock *clock, struct clock_sample *now)
{
    if (!clock->is_tsc)
        return NS_PER_SECOND;
    while (now->monotonic_ns - clock->origin.monotonic_ns < BASELINE_MIN_NS)
        *now = sample(clock);
    return (uint64_t)((__uint128_t)(now->ticks - clock->origin.ticks) * NS_PER_SECOND /
                      (now->monotonic_ns - clock->origin.monotonic_ns));
}

bool live_clock_update(struct live_clock *clock, bool in_use)
{
    struct clock_sample now = sample(clock);
    uint64_t shown_ns = timebase_time_ns(&clock->timebase, now.ticks);
    int64_t ahead_ns = (int64_t)(shown_ns - now.unix_ns);
    if (clock->calibrated && llabs(ahead_ns) <= DRIFT_IGNORED_NS)
        return false;

    bool jumped = !clock->calibrated || llabs(ahead_ns) > DRIFT_MAX_NS;
    if (jumped)
        clock->origin = now;
    uint64_t rate = measure_rate(clock, &now);
    if (jumped || !in_use) {
        clock->timebase = timebase_from_anchor(rate, now.ticks, now.unix_ns);
    } else {
        int64_t slew = (int64_t)rate * ahead_ns / (int64_t)(SLEW_SECONDS * NS_PER_SECOND);
        clock->timebase = timebase_from_anchor(rate + (uint64_t)slew, now.ticks, shown_ns);
    }
    clock->calibrated = true;
    return true;
}
