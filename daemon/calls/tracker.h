/*
 * Pairing: makes calls of the records of one stack, by the rule in proto/trace/pairing.h.
 *
 * An entry opens a call, and an exit ends it. Nobody may want most of these calls, so a call does
 * not get its own copy of its callers or events. Each entry adds a *start* to an array, which
 * names the start of its caller. A call that ends is a small struct that points to its start.
 * Starts are only ever added, so the callers of any call can be found until the batch is over.
 *
 *     records      starts                 calls
 *     enter a      1: a, parent 0
 *     enter b      2: b, parent 1
 *     exit b                              b, start 2
 *     enter c      3: c, parent 1
 *
 * The calls are delivered together at the end of the batch. Those that are still open, here a and
 * c, go into the `call_stack`, and are the first starts of its next batch. All that outlasts a
 * batch is in the stack. Batches are built in the workspace, which all processes share. Only a
 * tracker with a very deep stack gets room of its own, where the outer calls can stay in place.
 *
 * Nearly every record is a plain entry, or the exit of the innermost call, and takes the fast path
 * in tracker.c. Each other job has a file: call_clock.h, call_events.h, call_trees.h,
 * call_values.h, call_waits.h and tail_calls.h.
 */
#pragma once

#include "daemon/calls/calls.h"

/* `ordinals` has the ordinal of each record. Returns how many open calls were forgotten for depth.
 */
size_t call_tracker_feed(const struct call_tracker *tracker, struct call_stack *stack,
                         const struct record_batch *records, const uint32_t *ordinals);

/* Ends every open call, at `tsc` or at the thread's last record if that is later. */
void call_tracker_end_all(const struct call_tracker *tracker, struct call_stack *stack,
                          enum call_end end, uint64_t tsc);

/*
 * Delivers the open calls as they are at `tsc`, innermost first and with CALL_RUNNING for their
 * end. They stay open.
 */
void call_tracker_show_running(const struct call_tracker *tracker, struct call_stack *stack,
                               uint64_t tsc);

/*
 * At a gap that has lost no record of the `depth` outermost open calls. They go on, with partial
 * trees. Those above them end as they were last seen.
 */
void call_tracker_bridge_gap(const struct call_tracker *tracker, struct call_stack *stack,
                             size_t depth);

/* Forgets the open calls of functions that are no longer selected. */
void call_tracker_prune(const struct call_tracker *tracker, struct call_stack *stack);
