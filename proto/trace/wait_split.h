/*
 * Splits a thread's time off the CPU into blocked and preempted, as far as that is certain.
 *
 * The scheduler tells only of a *group* of waits together. Say that five waits of 10 ms make a
 * group, of which 4 ms at most were preempted. Then any one of them was blocked for 6 ms or more,
 * and any three for 26 ms. The other 4 ms are *unsplit*. A call that has all five is split exactly,
 * if the group is.
 *
 * So a thread's totals hold what is certain of its waits so far, and the rest of the present group
 * is in *doubt*. Later waits settle that doubt. A call that began meanwhile cannot know whether
 * what they settle was its own, so it takes the doubt off both of its parts.
 */
#pragma once

#include "proto/trace/record.h"

struct wait_group {
    uint64_t from_ns; /* The sum of the thread's earlier waits. */
    uint64_t off_cpu_ns;
    uint64_t blocked_max_ns;
    uint64_t preempted_max_ns;
};

/* Adds the thread's next wait to its totals. One that is not within `group` stays unsplit. */
void wait_split_add(struct thread_state *state, const struct wait_group *group, uint64_t wait_ns);

/*
 * Adds to an open call's waits what its thread's totals have grown by. The parts of `sum` may then
 * be below zero, so read it only through wait_split_result().
 */
void wait_split_charge(struct waits *sum, const struct thread_state *before,
                       const struct thread_state *now);

static inline struct waits wait_split_result(struct waits sum)
{
    uint64_t off_cpu_ns = waits_off_cpu_ns(sum);
    uint64_t asleep_ns = sum.blocked_ns - sum.unsplit_ns;
    sum.preempted_ns = sum.preempted_ns > off_cpu_ns ? 0 : sum.preempted_ns;
    sum.blocked_ns = off_cpu_ns - sum.preempted_ns;
    sum.unsplit_ns = sum.blocked_ns - (asleep_ns > sum.blocked_ns ? 0 : asleep_ns);
    return sum;
}
