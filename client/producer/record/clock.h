/* The time and the CPU number, read without libc. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* Set before the first record, and constant from then on. */
struct clock_source {
    bool monotonic; /* Ticks are CLOCK_MONOTONIC nanoseconds, not the TSC. */
    int (*vdso_clock_gettime)(clockid_t clock, struct timespec *time);
    long (*vdso_getcpu)(unsigned *cpu, unsigned *node, void *unused);
};

extern struct clock_source clock_source;

static inline uint64_t clock_tsc(void)
{
    return __builtin_ia32_rdtsc();
}

uint64_t clock_monotonic_ns(void);

static inline uint64_t clock_monotonic_ms(void)
{
    return clock_monotonic_ns() / 1000000;
}

static inline uint64_t clock_ticks(void)
{
    return clock_source.monotonic ? clock_monotonic_ns() : clock_tsc();
}

/* Where the kernel keeps the calling thread's CPU number up to date, or NULL if it does not. */
const volatile uint32_t *clock_cpu_location(void);

uint32_t clock_cpu(void);
