/*
 * Keeps one subscription's globs and filter from taking the daemon's time from everyone else.
 *
 * Work is counted in steps, so what is ordinary is the same on a slow CPU as on a fast one.
 * Ordinary work is free. The rest becomes a debt, of the subscription and of its user, which
 * passing time pays off at a fixed share of one core.
 */
#pragma once

#include "daemon/base/user.h"

/* Zero it, and set `user`. */
struct throttle {
    struct user *user; /* With none, or in a private daemon, all work is free. */
    struct debt debt;
    bool is_refused; /* Matching names was given up, so the subscription has to end. */
};

/* What may be done for the next batch of rows. */
enum throttle_allowance {
    THROTTLE_ANY_WORK,
    THROTTLE_FREE_WORK, /* The user is in debt through other subscriptions. */
    THROTTLE_NO_WORK,
};

struct work_done {
    uint64_t steps;
    uint64_t free_steps;
};

/* The message for a subscription that is refused. */
extern const char THROTTLE_REFUSAL[];

bool throttle_is_on(const struct throttle *throttle);
enum throttle_allowance throttle_allowance(struct throttle *throttle);

/* The CPU time of this thread, which other programs' load does not move. */
uint64_t throttle_clock_ns(void);
/* Owes the CPU time that the steps beyond the free ones took, of all that since `start_ns`. */
void throttle_charge_rows(struct throttle *throttle, struct work_done work, uint64_t start_ns);
/*
 * Names cannot be left unmatched as rows can, so a large debt sets `is_refused`. A step counts as
 * a nanosecond here, so that a slow machine takes every request that a fast one does.
 */
void throttle_charge_names(struct throttle *throttle, struct work_done work);
