/*
 * One process's part in a budget. It counts the process's records, pays them into the budget when
 * the process reports its CPU time, and makes its function set follow what the budget decides.
 */
#pragma once

#include "daemon/functions/budget.h"
#include "daemon/functions/function_set.h"

/* What a process has used and lost since it started. */
struct usage {
    uint64_t cpu_ns;
    uint64_t records_lost;
    uint32_t record_cost_ps;
};

/* Zero it, and set the first two. It holds a reference to the budget. */
struct budget_share {
    struct budget *budget;
    /* Only its functions count: what others have patched is their affair. */
    struct function_set *set;
    uint64_t version; /* Of the budget, as far as the set has followed it. */
    bool has_children;

    /* Since the last payment: */
    uint64_t *records; /* By ordinal. */
    size_t capacity;
    struct spending spent;
    uint64_t busy_ticks; /* The length of its batches, in which it did not wait. */
    bool is_counting;    /* If not, it may not have obeyed the last change yet. */
    struct usage paid;
};

void budget_share_count(struct budget_share *share, const struct numbered_batch *batch);
/* Only once the process has obeyed the last change. A review of the budget should follow. */
void budget_share_pay(struct budget_share *share, const struct usage *usage);

/* Gives an ordinal to each muted function, since this process may not have called it yet. */
void budget_share_number_muted(const struct budget_share *share, struct functions *functions);

/* What following the budget has changed in the set. The caller releases both buffers. */
struct changes {
    struct buffer muted; /* Function ids. So is `unmuted`. */
    struct buffer unmuted;
    bool needs_patching;
};

/* The set must have taken in all ordinals. */
struct changes budget_share_follow(struct budget_share *share, uint64_t now_ns);
void budget_share_release(struct budget_share *share);
