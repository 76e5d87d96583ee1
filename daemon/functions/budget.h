/*
 * The budget: decides which functions to mute, so that tracing costs a service no more than a share
 * of the CPU time that it would use untraced. To *mute* a function is to unpatch it for one
 * selection. Its time then counts as its caller's. docs/budget.md has the rules for users.
 *
 * A process reports its CPU time, and what one record costs it. The daemon counts the records of
 * each function, so it knows what each one costs. Say a process used 100 ms, of which 1,000,000
 * records at 20 ns took 20. A budget of 2% allows 1.6 ms, which is 80,000 records. All records cost
 * the same, so the functions with the most calls are muted until the rest fit. Those are short
 * functions, whose loss hides the least. A function that the user has named is never muted.
 *
 * Records are counted in *windows*. A window ends early once it is well over the budget, so a hot
 * function is stopped within milliseconds. After a change, a process counts again only when it has
 * obeyed.
 *
 * A muted function makes no records, so nothing would show that it has become rare. From time to
 * time there is therefore a *trial*: muted functions are patched and counted, and come back if
 * they now fit. A trial that fails has overspent, and the next waits until that is made good.
 *
 * A process and the copies that it forks have one budget, so a worker that lives for milliseconds
 * starts with what the others have learnt. budget_share.h joins each process to it.
 */
#pragma once

#include "daemon/base/quota.h"
#include "daemon/symbols/symbols.h"

/* One function, in all the processes that have it. */
struct account {
    /* Its place in a symbol table, or NULL and its id. The table is only compared, never read. */
    const struct symbols *symbols;
    uint32_t index;
    uint64_t records; /* In this window. */
    bool is_named;
    bool is_muted;
    bool is_on_trial;
    bool was_muted;
};

/* What processes have used and recorded in some time. */
struct spending {
    uint64_t cpu_ns;
    uint64_t records;        /* That have arrived, for any selection. */
    uint64_t chosen_records; /* Those of this budget's functions. Counted only if `percent` is 0. */
    double tracing_ns;       /* What they cost, with those that were lost. */
};

struct budget {
    struct quota *quota;
    size_t references;
    double percent; /* With 0 it mutes nothing, and only looks out for a high cost. */
    bool has_warned;

    struct account *accounts;
    size_t account_count;
    size_t account_capacity;
    struct id_map places; /* In `accounts`, plus 1. */
    size_t muted_count;
    uint64_t version; /* Rises with each change that processes must follow. */

    uint64_t usage_tick; /* When any of its processes last reported its usage. */
    bool has_window;
    uint64_t window_start_ms;
    struct spending spent; /* In this window. */

    bool is_in_trial;
    uint64_t trial_due_ms;
    /* How often hot functions have come back only to be muted again, and when they last did. */
    unsigned relapses;
    uint64_t relapse_ms;
    double overspent_ns; /* Since the last trial began. The next waits until it is made good. */
};

/* The caller holds one reference. */
struct budget *budget_new(struct quota *quota, double percent);
void budget_release(struct budget *budget);

/* NULL if there is none and `may_add` is false, or there are too many. It lasts until the next. */
struct account *budget_find(struct budget *budget, const struct symbols *symbols, uint32_t index,
                            bool may_add);

/*
 * Judges the window, once accounts and `spent` are up to date. Returns 0, or once the percentage
 * that the functions cost which it cannot mute, if that calls for a warning.
 */
double budget_review(struct budget *budget, uint64_t now_ms);

bool budget_wants_trial(const struct budget *budget, uint64_t now_ms);
/* Returns whether there was anything to try. */
bool budget_begin_trial(struct budget *budget);
