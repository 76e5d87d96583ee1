/*
 * Keeps a call open while the function that it has tail-called runs. `explain` asks for this.
 *
 * At its tail exit the call is marked `has_left`, and the next record decides. If that is the entry
 * of the function that it jumped to, the callee goes on top, and both end together. Otherwise the
 * call is ended at the jump, and its duration is a lower bound. After a jump to untraced code, such
 * as free(), the next entry is just the caller's next call, so one of two facts is needed:
 *
 *   - The entry has the very time of the tail exit. That is how the producer library says that it
 *     saw the jump arrive.
 *   - The binary shows that every tail call of the function ends in a traced one, directly or
 *     through functions that only jump on.
 */
#pragma once

#include "daemon/calls/progress.h"
#include "daemon/functions/function_set.h"

static inline bool top_has_left(const struct progress *progress, const struct call_batch *batch)
{
    return batch->starts[progress->top->start].has_left;
}

/* Ends the innermost calls, as long as they have left. `end_is_seen` is of their last callee. */
static inline void tail_calls_close(struct progress *progress, const struct call_tracker *tracker,
                                    bool end_is_seen)
{
    while (top_has_left(progress, tracker->batch)) {
        tracker->batch->starts[progress->top->start].end_is_seen = end_is_seen;
        call_close(progress, tracker->timebase, tracker->batch->event_count, CALL_TAIL_CALL);
    }
}

/*
 * Whether a call may have lasted longer. No sled runs when an exception unwinds it, or when the
 * untraced code returns that it has jumped to.
 */
static inline bool call_is_at_least(const struct call_batch *batch, const struct call *call)
{
    return (call->end == CALL_UNWOUND || call->end == CALL_TAIL_CALL) &&
           !batch->starts[call->start].end_is_seen;
}

/* The innermost call has left. It ends there, unless this record is of the function it went to. */
void tail_calls_follow(const struct call_tracker *tracker, struct progress *progress,
                       uint64_t ticks, const struct record *record, uint32_t ordinal);

/* Between batches: ends the calls that left before `tsc`, and whose callee has not appeared. */
void tail_calls_settle(const struct call_tracker *tracker, struct call_stack *stack, uint64_t tsc);

/*
 * Before a batch that begins with `record`: ends a tail call into untraced code first, so that it
 * is not charged the wait that preceded the batch.
 */
void tail_calls_settle_before(const struct call_tracker *tracker, struct call_stack *stack,
                              const struct record *record, uint32_t ordinal);

enum { TAIL_CALLEES_MAX = 64 };

/* The functions that some others go on in, by tail calls. A zeroed struct has none. */
struct tail_callees {
    uint32_t ids[TAIL_CALLEES_MAX];
    size_t count;
    size_t object_count; /* How many objects have been looked at. */
};

/* Adds the tail callees of the functions of `callers`, in the objects that are new. */
void tail_callees_find(struct tail_callees *callees, const struct function_set *callers);

bool tail_callees_include(const struct tail_callees *callees, uint32_t id);

/*
 * Keeps the budget from muting them, since their callers would then seem to end at the jump. Call
 * it whenever `set` has new ordinals.
 */
void tail_callees_spare(const struct tail_callees *callees, struct function_set *set);
