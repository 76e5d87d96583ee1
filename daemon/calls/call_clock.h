/*
 * Time on one stack.
 *
 * Durations are differences on a clock of the stack's own, `now_ticks`. It is the TSC plus
 * `skew_ticks`, which grows whenever the TSC steps back, so that the clock never does. It shrinks
 * by the time for which the thread has waited for room to record in, which is no call's time.
 */
#pragma once

#include "daemon/calls/calls.h"

/* Moves `now_ticks` on to a record's time. A step back counts as no time. */
void call_clock_advance(struct call_stack *stack, uint64_t *now_ticks, uint64_t tsc);

/* Moves `now_ticks` on to `tsc`, unless that is earlier. Returns by how many nanoseconds. */
uint64_t call_clock_pause(const struct call_tracker *tracker, const struct call_stack *stack,
                          uint64_t *now_ticks, uint64_t tsc);

/* Before a batch: stops the clock for as long as xrayd has stalled the thread since the last. */
void call_clock_skip_stall(struct call_stack *stack, const struct record_batch *records);

/*
 * The daemon corrects its clock by changing the rate. If it has done so since the stack's last
 * batch, this moves the stack's last record and its open calls back or forth, so that the time
 * before the change still counts as it did. `next_tsc` is the time of the stack's next record.
 */
void call_clock_follow_rate(struct call_stack *stack, const struct timebase *timebase,
                            uint64_t next_tsc);
