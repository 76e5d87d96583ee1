/*
 * The budget: decides which functions to mute, so that tracing costs a process no more than a share
 * of the CPU time that it would use untraced. To *mute* a function is to unpatch it for one
 * selection. Its time then counts as its caller's. docs/budget.md has the rules for users.
 *
 * The process reports its CPU time, and what one record costs it. The daemon counts the records of
 * each function, so it knows what each one costs. Say a process used 100 ms, of which 1,000,000
 * records at 20 ns took 20. A budget of 2% allows 1.6 ms, which is 80,000 records. All records cost
 * the same, so the functions with the most calls are muted until the rest fit. Those are short
 * functions, whose loss hides the least. A function that the user has named is never muted.
 *
 * Records are counted in *windows*. A window ends early once it is well over the budget, so a hot
 * function is stopped within milliseconds. After a change, the next window begins only when the
 * process has obeyed.
 *
 * A muted function makes no records, so nothing would show that it has become rare. From time to
 * time there is therefore a *trial*: muted functions are patched and counted, and come back if
 * they now fit. A trial that fails has overspent, and the next waits until that is made good.
 */
#pragma once

#include "daemon/functions/function_set.h"

/* What a process has used and lost since it started. */
struct usage {
    uint64_t now_ms;
    uint64_t cpu_ns;
    uint64_t records_lost;
    uint32_t record_cost_ps;
};

/* Zero it, and set `set` and `percent`. */
struct budget {
    /* Only its functions count: what others have patched is their affair. */
    struct function_set *set;
    double percent; /* With 0 it mutes nothing, and only looks out for a high cost. */
    bool has_warned;

    uint64_t *records; /* In this window, by ordinal. */
    size_t ordinal_count;
    size_t capacity;
    uint64_t record_count;
    bool has_window; /* If not, the process may not have obeyed the last change yet. */
    struct usage at_start;

    bool is_in_trial;
    uint64_t trial_due_ms;
    /* How often hot functions have come back only to be muted again, and when they last did. */
    unsigned relapses;
    uint64_t relapse_ms;
    double overspent_ns; /* Since the last trial began. The next waits until it is made good. */
};

/* What a review has changed in the set. The caller releases both buffers. */
struct review {
    struct buffer muted; /* Function ids. So is `unmuted`. */
    struct buffer unmuted;
    bool needs_patching;
    /* If above 0, the cost of what the budget cannot mute, which calls for a warning. */
    double excessive_percent;
};

void budget_count(struct budget *budget, const struct numbered_batch *batch);
/* After a review that needs patching, the next waits until the process has obeyed. */
struct review budget_review(struct budget *budget, const struct usage *usage, uint64_t now_ns);
bool budget_wants_trial(const struct budget *budget, uint64_t now_ms);
/* Returns whether there was anything to try, which then needs patching. */
bool budget_begin_trial(struct budget *budget);
void budget_release(struct budget *budget);
