/*
 * The time that calls spend off the CPU.
 *
 * A batch of records ends wherever its thread has waited or changed stacks. So every wait lies
 * between two batches, and belongs to all the calls that are open there.
 */
#pragma once

#include "daemon/calls/calls.h"

/* Before a batch is paired: adds the wait that preceded it to the stack's open calls. */
void call_waits_follow(const struct call_tracker *tracker, struct call_stack *stack,
                       const struct record_batch *records);

/*
 * For a batch of calls that have not ended: accounts for its `unseen_ns`, the time since the
 * stack's last record. Only the thread's next record will tell how it spent that time.
 */
void call_waits_add_unseen(struct call_batch *batch, const struct call *call);
