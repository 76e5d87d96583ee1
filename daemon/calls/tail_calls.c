#include "daemon/calls/tail_calls.h"

#include "daemon/calls/call_stack.h"

enum { HOPS_MAX = 3 };

/* Where the tail calls of a function lead, directly or through unselected functions. */
struct reach {
    bool may_arrive; /* At the function that was asked about. */
    bool may_escape; /* From all selected functions. */
};

/* NOLINTNEXTLINE(misc-no-recursion): HOPS_MAX deep. */
static void reach_add(struct reach *reach, const struct function_set *set, unsigned object,
                      const struct tail_jumps *jumps, uint32_t to_id, unsigned hops)
{
    const struct symbols *symbols = set->functions->objects[object].symbols;
    reach->may_escape |= !jumps->are_known || jumps->leave_table;
    for (size_t i = 0; i < TAIL_TARGETS_MAX && jumps->targets[i] - 1 < symbols->count; i++) {
        uint32_t index = jumps->targets[i] - 1;
        const struct tail_jumps *onward = &symbols->functions[index].tail_jumps;
        reach->may_arrive |= function_id(&set->functions->objects[object], index) == to_id;
        if (function_set_patches(set, object, index))
            continue;
        reach->may_escape |= hops == 0 || onward->may_return || onward->targets[0] == 0;
        if (hops > 0)
            reach_add(reach, set, object, onward, to_id, hops - 1);
    }
}

/* Whether the record is the entry that a tail call of `from`, `ticks` earlier, has led to. */
static bool is_tail_callee(const struct call_tracker *tracker, uint32_t from, uint64_t ticks,
                           const struct record *record, uint32_t ordinal, bool is_in_chain)
{
    if (!is_entry(record))
        return false;
    bool was_seen = ticks == 0 && !tracker->infers_unwinding;
    if (was_seen && !is_in_chain)
        return true;
    /* A loop that calls one function again can leave all registers alike, as a jump does. */
    const struct function_set *set = tracker->follows_tail_calls;
    const struct function *caller = &set->functions->seen[from];
    struct reach reach = {0};
    if (caller->symbol)
        reach_add(&reach, set, caller->object, &caller->symbol->tail_jumps,
                  set->functions->seen[ordinal].id, HOPS_MAX);
    return reach.may_arrive && (was_seen || !reach.may_escape);
}

void tail_calls_follow(const struct call_tracker *tracker, struct progress *progress,
                       uint64_t ticks, const struct record *record, uint32_t ordinal)
{
    const struct call_batch *batch = tracker->batch;
    size_t length = 0;
    bool is_in_chain = false;
    for (const struct open_call *open = progress->top; batch->starts[open->start].has_left;
         open--, length++)
        is_in_chain |= open->ordinal == ordinal;
    if (!is_tail_callee(tracker, progress->top->ordinal, ticks - progress->now_ticks, record,
                        ordinal, is_in_chain))
        tail_calls_close(progress, tracker, false);
    else if (length >= TAIL_CHAIN_MAX)
        call_close(progress, tracker->timebase, batch->event_count, CALL_TAIL_CALL);
}

static bool awaits_tail_callee(const struct call_stack *stack)
{
    return stack->depth > 0 && stack->calls[stack->depth - 1].start.has_left;
}

void tail_calls_settle(const struct call_tracker *tracker, struct call_stack *stack, uint64_t tsc)
{
    if (!awaits_tail_callee(stack) || stack->now_ticks - stack->skew_ticks > tsc)
        return;
    struct progress progress = call_stack_load(tracker, stack);
    tail_calls_close(&progress, tracker, false);
    call_stack_save(tracker, stack, &progress, false);
}

void tail_calls_settle_before(const struct call_tracker *tracker, struct call_stack *stack,
                              const struct record *record, uint32_t ordinal)
{
    if (awaits_tail_callee(stack) && (tracker->selected[ordinal] || ordinal == 0) &&
        !is_tail_callee(tracker, stack->calls[stack->depth - 1].open.ordinal,
                        record->tsc + stack->skew_ticks - stack->now_ticks, record, ordinal, false))
        tail_calls_settle(tracker, stack, UINT64_MAX);
}

bool tail_callees_include(const struct tail_callees *callees, uint32_t id)
{
    for (size_t i = 0; i < callees->count; i++)
        if (callees->ids[i] == id)
            return true;
    return false;
}

static void targets_add(struct tail_callees *callees, const struct object *object, uint32_t index)
{
    const uint32_t *targets = object->symbols->functions[index].tail_jumps.targets;
    for (size_t i = 0; i < TAIL_TARGETS_MAX && targets[i] - 1 < object->symbols->count; i++) {
        uint32_t id = function_id(object, targets[i] - 1);
        if (callees->count < TAIL_CALLEES_MAX && !tail_callees_include(callees, id))
            callees->ids[callees->count++] = id;
    }
}

void tail_callees_find(struct tail_callees *callees, const struct function_set *callers)
{
    const struct functions *functions = callers->functions;
    for (; callees->object_count < functions->object_count; callees->object_count++) {
        const struct object *object = &functions->objects[callees->object_count];
        size_t next = callees->count;
        for (uint32_t i = 0; i < object->symbols->count; i++)
            if (function_set_patches(callers, (unsigned)callees->object_count, i))
                targets_add(callees, object, i);
        for (; next < callees->count; next++)
            targets_add(callees, object, callees->ids[next] - function_id(object, 0));
    }
}

void tail_callees_spare(const struct tail_callees *callees, struct function_set *set)
{
    for (size_t i = 0; i < callees->count; i++)
        set->mutes[functions_find_ordinal(set->functions, callees->ids[i])].is_forbidden = true;
}
