#include "record/clock.h"

#include "record/kernel.h"

/* glibc 2.35 and later register a restartable-sequences area for each thread. */
extern const ptrdiff_t rseq_offset __asm__("__rseq_offset") __attribute__((weak));
extern const unsigned rseq_size __asm__("__rseq_size") __attribute__((weak));

enum { RSEQ_CPU_ID_OFFSET = 4 };

struct clock_source clock_source;

uint64_t clock_monotonic_ns(void)
{
    struct timespec now = {0};
    if (clock_source.vdso_clock_gettime)
        clock_source.vdso_clock_gettime(CLOCK_MONOTONIC, &now);
    else
        kernel_call(SYS_clock_gettime, CLOCK_MONOTONIC, (long)&now, 0, 0);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

const volatile uint32_t *clock_cpu_location(void)
{
    if (!&rseq_size || rseq_size == 0)
        return NULL;
    return (const volatile uint32_t *)(thread_pointer() + rseq_offset + RSEQ_CPU_ID_OFFSET);
}

uint32_t clock_cpu(void)
{
    unsigned cpu = 0;
    if (clock_source.vdso_getcpu)
        clock_source.vdso_getcpu(&cpu, NULL, NULL);
    else
        kernel_call(SYS_getcpu, (long)&cpu, 0, 0, 0);
    return cpu;
}
