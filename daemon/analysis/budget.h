/*
 * Decides which functions to mute, so that tracing costs a process no more than a share of the
 * CPU time that it would use untraced. Every record costs the same, so the functions to go are
 * those with the most calls, which are of necessity short ones.
 */
#pragma once

#include "daemon/analysis/function_set.h"

/* What a process has used and lost since it started. */
struct usage {
    uint64_t cpu_ns;
    uint64_t records_lost;
    uint32_t record_cost_ps;
};

/* What has happened since the last review. Zero it, and set `set` and `percent`. */
struct budget {
    /* Only its selected functions count: what others have patched is their affair. */
    const struct function_set *set;
    double percent;
    uint64_t *records; /* By slot. */
    size_t slot_count;
    size_t capacity;
    bool started;
    struct usage at_start;
};

void budget_count(struct budget *budget, const struct slotted_batch *batch);
/* Returns how many slots to mute, and puts them in `*slots`, which the caller frees. */
size_t budget_review(struct budget *budget, const struct usage *usage, uint32_t **slots);
void budget_release(struct budget *budget);
