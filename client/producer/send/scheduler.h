/*
 * Tells how much of a thread's time off the CPU it spent waiting for one, from the scheduler's
 * counters in /proc. The rest of that time it was blocked.
 */
#pragma once

#include "producer/base/memory.h"
#include "producer/record/waiting.h"

/* An error of this size does not matter. */
enum { SCHEDULER_TOLERANCE_NS = 200000, SCHEDULER_TRIES = 3 };

/* One thread's counters when they were last read. All zeroes is a valid start. */
struct scheduler_account {
    uint64_t delay_ns;
    uint64_t unclaimed_ns; /* Delay that fell in a step which had not yet ended. */
    uint64_t sleep_count;
    uint64_t slept_ticks; /* When that was last seen to have risen. */
    bool is_open;
};

struct scheduler_reading {
    bool is_read;
    uint64_t cpu_ns;
    uint64_t delay_ns;
    uint64_t since_ns; /* For the caller to set: how much of that delay can be of later steps. */
};

struct scheduler_reading scheduler_read(struct region *text, int tid);

/*
 * `waits` is the thread's time off the CPU in the steps that have ended since the last call.
 * A young thread has run too little before its first record for its
 * earlier delays to matter. False if the answer is not known.
 */
bool scheduler_divide(struct scheduler_account *account, struct region *text, int tid,
                      struct wait_sum waits, struct scheduler_reading reading, bool is_young,
                      uint64_t *preempted_ns);
