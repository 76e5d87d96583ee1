#include "daemon/calls/call_waits.h"

#include "daemon/calls/call_clock.h"

/* A call's waits are unknown if the thread has made no record for this fraction of it. */
enum { UNSEEN_SHARE = 20 };

static void stack_add_waits(struct call_stack *stack, struct waits waits)
{
    /* Where a call's waits are unknown, so are its callers'. */
    for (size_t i = stack->depth; i-- > 0 && stack->calls[i].waits.is_known;)
        waits_add(&stack->calls[i].waits, waits);
}

void call_waits_follow(const struct call_tracker *tracker, struct call_stack *stack,
                       const struct record_batch *records)
{
    const struct thread_state *before = &stack->state, *now = &records->state;
    struct waits waits = {now->blocked_ns - before->blocked_ns,
                          now->preempted_ns - before->preempted_ns,
                          now->period != 0 && now->period == before->period};
    /* A fiber is blocked while its thread is on another stack. That time is no call's own. */
    if (stack->is_suspended && stack->depth > 0) {
        waits = (struct waits){.blocked_ns = call_clock_pause(tracker, stack, &stack->now_ticks,
                                                              records->records[0].tsc),
                               .is_known = now->period != 0};
        stack->calls[stack->depth - 1].open.callees_ns += waits.blocked_ns;
    }
    if (waits.blocked_ns > 0 || waits.preempted_ns > 0 || !waits.is_known)
        stack_add_waits(stack, waits);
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
