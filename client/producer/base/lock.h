/* A mutex for sections that are short. All zeroes is an open one. */
#pragma once

#include <stdatomic.h>

#include "producer/base/clock.h"
#include "producer/base/kernel.h"

#define WAIT_FOREVER_MS UINT32_MAX

struct lock {
    _Atomic uint32_t state; /* 0 open, 1 held, 2 held and waited for. */
};

static inline bool lock_try(struct lock *lock)
{
    return atomic_compare_exchange_strong(&lock->state, &(uint32_t){0}, 1);
}

static inline bool lock_take(struct lock *lock, uint32_t timeout_ms)
{
    if (lock_try(lock))
        return true;
    for (uint64_t start_ms = clock_monotonic_ms(); atomic_exchange(&lock->state, 2) != 0;) {
        if (clock_monotonic_ms() - start_ms >= timeout_ms)
            return false;
        kernel_wait(&lock->state, 2, timeout_ms * UINT64_C(1000));
    }
    return true;
}

static inline void lock_release(struct lock *lock)
{
    if (atomic_exchange(&lock->state, 0) == 2)
        kernel_wake(&lock->state);
}
