/* A client's clocks. Timeouts run on the first, which never goes back. */
#pragma once

#include <stdint.h>
#include <time.h>

static inline uint64_t clock_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

/* 0 once the deadline has passed. */
static inline uint64_t clock_left_ms(uint64_t deadline_ms)
{
    uint64_t now_ms = clock_now_ms();
    return deadline_ms > now_ms ? deadline_ms - now_ms : 0;
}

static inline uint64_t clock_unix_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
