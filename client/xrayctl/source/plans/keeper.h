/* The plans of a view that attaches. A server's workers are forks of one process, and share one. */
#pragma once

#include "xrayctl/source/plans/plans.h"

struct plan_keeper {
    struct wishes wishes;
    enum plan_role role;
    uint64_t layout; /* A hash of the binaries that `plans` is for, and of their addresses. Or 0. */
    struct plans plans;
    struct buffer said;
};

void plan_keeper_open(struct plan_keeper *keeper, const struct options *options,
                      enum plan_role role);
/* Takes a zeroed struct too. */
void plan_keeper_close(struct plan_keeper *keeper);

/* Makes `plans` those for the process. Returns target_fail() if it cannot. */
bool plan_keeper_prepare(struct plan_keeper *keeper, struct target *target);
