/*
 * Decides which functions to mute, so that tracing costs a process no more than a share of the
 * CPU time that it would use untraced. Every record costs the same, so the functions to go are
 * those with the most calls, which are of necessity short ones.
 */
#pragma once

#include "engine/process.h"

/* What has happened since the last review. A zeroed struct is a new budget. */
struct budget {
    uint64_t *records; /* By slot. */
    size_t slot_count;
    size_t capacity;
    bool started;
    uint64_t start_cpu_ns;
    uint64_t start_lost;
};

void budget_count(struct budget *budget, struct process *process, const struct delivery *delivery);

/*
 * Returns how many of the `selected` slots to mute, and puts them in `*slots`, which the caller
 * frees. Only they count against the budget: what others have patched is their affair.
 */
size_t budget_review(struct budget *budget, const struct process *process,
                     const struct ingest_usage *usage, double percent, const bool *selected,
                     uint32_t **slots);

void budget_release(struct budget *budget, struct quota *quota);
