/*
 * Ties this host's TSC, or its monotonic clock, to Unix time. All live processes share the one
 * calibration, which is what makes their times comparable.
 */
#pragma once

#include "proto/base/timebase.h"

struct clock_sample {
    uint64_t ticks;
    uint64_t monotonic_ns;
    uint64_t unix_ns;
};

/* Zero it, and set `is_tsc`. */
struct live_clock {
    bool is_tsc;
    bool calibrated;
    uint64_t ahead_ns; /* Of the daemon's CLOCK_MONOTONIC, modulo 2^64: a time namespace's. */
    struct clock_sample origin; /* The rate is measured from here, so it improves with age. */
    struct timebase timebase;
};

uint64_t live_clock_ticks(const struct live_clock *clock);

/*
 * Brings `timebase` up to date, and returns whether it changed. While it is `in_use`, drift is
 * corrected by a change of rate, so that times do not jump. The first call may take 2 ms.
 */
bool live_clock_update(struct live_clock *clock, bool in_use);

/* The Unix time at which the daemon's CLOCK_MONOTONIC was 0. */
uint64_t clock_boot_ns(void);
uint64_t clock_unix_ns(void);
