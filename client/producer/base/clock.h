/* The time and the CPU number, read without libc. */
#pragma once

#include <stdbool.h>
#include <time.h>

#include "producer/arch/machine.h"

/* Set before the first record, and constant from then on. */
struct clock_source {
    bool monotonic; /* Ticks are CLOCK_MONOTONIC nanoseconds, not the TSC. */
    int (*vdso_clock_gettime)(clockid_t clock, struct timespec *time);
    long (*vdso_getcpu)(unsigned *cpu, unsigned *node, void *unused);
};

extern struct clock_source clock_source;

/* Finds the kernel's fast clock in the vDSO at that address, which may be 0. */
void clock_find_vdso(uintptr_t address);

/* Chooses the TSC if its rate is constant, unless `monotonic` rules it out. */
void clock_choose(bool monotonic);

/* By a system call. 0 if it fails. */
uint64_t clock_read_ns(clockid_t clock);

uint64_t clock_monotonic_ns(void);

/* The Unix time at which CLOCK_MONOTONIC was 0. A time namespace moves it. */
uint64_t clock_boot_ns(void);

static inline uint64_t clock_monotonic_ms(void)
{
    return clock_monotonic_ns() / 1000000;
}

static inline uint64_t clock_ticks(void)
{
    return clock_source.monotonic ? clock_monotonic_ns() : machine_ticks();
}

/* 0 without a vDSO. */
uint32_t clock_cpu(void);

/* The CPU time of one of this process's threads, by the clock that pthread_getcpuclockid gives. */
static inline uint64_t clock_thread_ns(int tid)
{
    return clock_read_ns((clockid_t)(~(unsigned)tid << 3 | 6));
}
