/* What the sender thread tells every traced thread, and how they wake it. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "record/kernel.h"

enum sender_sleep {
    SENDER_AWAKE,
    SENDER_NAPPING,   /* For a moment. Worth waking only for a ring that is filling up. */
    SENDER_DOZING,    /* For long. The next record must wake it. */
    SENDER_LISTENING, /* On the socket, since nothing is being recorded. */
};

/*
 * It has a page to itself, which the kernel zeroes in a child process. So a child stops recording
 * even if it was made without the C library's fork handlers.
 */
struct tracing {
    /* 0 while nobody subscribes. It has a new value each time that recording begins. */
    alignas(PAGE_BYTES) _Atomic uint64_t epoch;
    _Atomic int pid;
    atomic_bool lossless; /* Wait for room, never drop. */

    alignas(CACHE_LINE_BYTES) _Atomic uint32_t sleep; /* enum sender_sleep, and a futex. */
    atomic_bool backlogged;                           /* The daemon is not taking what is sent. */
};

extern struct tracing tracing __attribute__((visibility("hidden")));

/* Ends the sender's sleep, if it is of that kind. */
static inline void tracing_wake_sender(uint32_t sleep)
{
    if (atomic_load(&tracing.sleep) == sleep &&
        atomic_compare_exchange_strong(&tracing.sleep, &sleep, SENDER_AWAKE))
        kernel_wake(&tracing.sleep);
}
