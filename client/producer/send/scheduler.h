/*
 * Asks the scheduler, through /proc, how a thread spent its time off the CPU.
 *
 * The kernel keeps only totals for a thread: how long it has been *delayed*, that is ready to run
 * with no CPU, and how often it has gone to sleep. The sender reads them before it sends notes of
 * waits, so one reading covers a *group* of one or more waits. It tells the daemon how much of the
 * group can have been blocked, and how much preempted. proto/trace/wait_split.h says what follows
 * from that for each call.
 */
#pragma once

#include "producer/base/memory.h"
#include "producer/record/waiting.h"
#include "proto/trace/wait_split.h"

/* What was known of one thread at the last reading. All zeroes is a valid start. */
struct scheduler_account {
    uint64_t noted_ns;
    uint64_t delay_ns;
    uint64_t early_ns; /* So much of that delay may belong to waits that had no note yet. */
    uint64_t turn_count;
    uint64_t sleep_count;
    bool had_slept; /* Since the reading before. */
    bool is_open;
};

static inline bool scheduler_has_news(const struct scheduler_account *account,
                                      const struct waiting *waiting)
{
    return !account->is_open || atomic_load(&waiting->noted_ns) != account->noted_ns;
}

/* Tells of the waits that the thread has noted since the last call. `text` is scratch space. */
struct wait_group scheduler_read(struct scheduler_account *account, struct region *text, int tid,
                                 const struct waiting *waiting);
