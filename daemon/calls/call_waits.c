#include "daemon/calls/call_waits.h"

#include "daemon/calls/call_clock.h"

/* A call's waits are unknown if the thread has made no record for this fraction of it. */
enum { UNSEEN_SHARE = 20 };

static void stack_charge(struct call_stack *stack, const struct thread_state *before,
                         const struct thread_state *now)
{
    /* Where a call's waits are unknown, so are its callers'. */
    for (size_t i = stack->depth; i-- > 0 && stack->calls[i].waits.is_known;) {
        wait_split_charge(&stack->calls[i].waits, before, now);
        stack->steady_depth = 0;
    }
}

void call_waits_follow(const struct call_tracker *tracker, struct call_stack *stack,
                       const struct record_batch *records)
{
    const struct thread_state *now = &records->state;
    struct thread_state before = stack->state;
    /* A fiber is blocked while its thread is on another stack. That time is no call's own. */
    if (stack->is_suspended && stack->depth > 0) {
        uint64_t pause_ns =
            call_clock_pause(tracker, stack, &stack->now_ticks, records->records[0].tsc);
        stack->calls[stack->depth - 1].open.callees_ns += pause_ns;
        before = *now;
        before.blocked_ns -= pause_ns;
    }
    if (now->period == 0 || memcmp(&before, now, sizeof before) != 0)
        stack_charge(stack, &before, now);
    stack->state = *now;
    stack->is_suspended = false;
}

void call_waits_add_unseen(struct call_batch *batch, const struct call *call)
{
    struct waits *waits = &batch->waits[call->start];
    if (batch->stack->is_suspended)
        waits->blocked_ns += batch->unseen_ns;
    else
        waits->is_known &= batch->unseen_ns <= call->duration_ns / UNSEEN_SHARE;
}
