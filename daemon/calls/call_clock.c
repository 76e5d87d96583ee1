#include "daemon/calls/call_clock.h"

void call_clock_advance(struct call_stack *stack, uint64_t *now_ticks, uint64_t tsc)
{
    if (tsc + stack->skew_ticks < *now_ticks)
        stack->skew_ticks = *now_ticks - tsc;
    *now_ticks = tsc + stack->skew_ticks;
}

uint64_t call_clock_pause(const struct call_tracker *tracker, const struct call_stack *stack,
                          uint64_t *now_ticks, uint64_t tsc)
{
    uint64_t ticks =
        tsc + stack->skew_ticks > *now_ticks ? tsc + stack->skew_ticks - *now_ticks : 0;
    *now_ticks += ticks;
    return timebase_span_ns(tracker->timebase, ticks);
}

void call_clock_skip_stall(struct call_stack *stack, const struct record_batch *records)
{
    /* A fiber's last batch may have had another thread's total. */
    if (stack->depth == 0 || (stack->is_suspended && records->state.stack != 0) ||
        records->state.stalled_ticks <= stack->state.stalled_ticks)
        return;
    uint64_t stall_ticks = records->state.stalled_ticks - stack->state.stalled_ticks;
    int64_t step_ticks = (int64_t)(records->records[0].tsc + stack->skew_ticks - stack->now_ticks);
    if (step_ticks > 0)
        stack->skew_ticks -=
            stall_ticks < (uint64_t)step_ticks ? stall_ticks : (uint64_t)step_ticks;
}

/* Rounds up, so that a caller still lasts as long as its callees. */
static uint64_t ticks_convert(uint64_t ticks, const struct timebase *from,
                              const struct timebase *to)
{
    uint64_t ns = timebase_span_ns(from, ticks);
    uint64_t rate = to->ticks_per_second ? to->ticks_per_second : NS_PER_SECOND;
    uint64_t converted = (uint64_t)((__uint128_t)ns * rate / NS_PER_SECOND);
    return converted + (timebase_span_ns(to, converted) < ns);
}

void call_clock_follow_rate(struct call_stack *stack, const struct timebase *timebase,
                            uint64_t next_tsc)
{
    if (stack->ticks_per_second == timebase->ticks_per_second)
        return;
    stack->steady_depth = 0;
    struct timebase before = timebase_from_rate(stack->ticks_per_second);
    stack->ticks_per_second = timebase->ticks_per_second;

    /* The time of the change stays where it is, and all earlier times move. */
    uint64_t change_ticks =
        (timebase->tsc < next_tsc ? timebase->tsc : next_tsc) + stack->skew_ticks;
    uint64_t old_ticks = stack->now_ticks;
    if (change_ticks > old_ticks && stack->depth > 0)
        stack->now_ticks =
            change_ticks - ticks_convert(change_ticks - old_ticks, &before, timebase);
    uint64_t new_ticks = stack->now_ticks;
    for (size_t i = stack->depth; i-- > 0;) {
        struct saved_call *call = &stack->calls[i];
        new_ticks -= ticks_convert(old_ticks - call->open.start_ticks, &before, timebase);
        old_ticks = call->open.start_ticks;
        call->open.start_ticks = new_ticks;
        uint64_t start_tsc = call->start.tsc + (new_ticks - old_ticks);
        call->start.tsc = (int64_t)start_tsc < 0 ? 0 : start_tsc;
    }
}
