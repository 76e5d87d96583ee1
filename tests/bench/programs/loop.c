/*
 * The synthetic workload: calls to a function that does almost nothing.
 *
 *     loop CALLS            as fast as it can
 *     loop CALLS PER_MS     that many each millisecond, and then an event with the time
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Absent from the builds for other tracers. */
__attribute__((weak)) void xrayd_event(const void *data, size_t size);

enum { NS_PER_MS = 1000000, NS_PER_S = 1000000000 };

__attribute__((noinline)) static uint64_t step(uint64_t value)
{
    __asm__ volatile("" : "+r"(value));
    return value + 1;
}

static inline __attribute__((always_inline)) uint64_t run_paced(uint64_t calls, uint64_t per_ms)
{
    struct timespec due, now;
    clock_gettime(CLOCK_MONOTONIC, &due);
    uint64_t done = 0;
    while (done < calls) {
        for (uint64_t i = 0; i < per_ms; i++)
            done = step(done);
        clock_gettime(CLOCK_MONOTONIC, &now);
        int64_t now_ns = now.tv_sec * NS_PER_S + now.tv_nsec;
        if (xrayd_event)
            xrayd_event(&now_ns, sizeof now_ns);
        due.tv_nsec += NS_PER_MS;
        due.tv_sec += due.tv_nsec / NS_PER_S;
        due.tv_nsec %= NS_PER_S;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    }
    return done;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    uint64_t calls = strtoull(argv[1], NULL, 10), done = 0;
    if (argc > 2)
        done = run_paced(calls, strtoull(argv[2], NULL, 10));
    while (done < calls)
        done = step(done);
    return done != calls;
}
