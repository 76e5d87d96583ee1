#include "daemon/calls/tail_calls.h"

#include "daemon/calls/call_stack.h"

enum {
    HOPS_MAX = 3,
    /* An entry that comes this soon after a jump to an unknown place is taken for its target. */
    TAIL_JUMP_MAX_NS = 5000,
};

enum tail_reach {
    TAIL_NEVER,
    TAIL_PERHAPS, /* The jump is through a pointer, or the names did not come from a binary. */
    TAIL_SURELY,
};

/* NOLINTNEXTLINE(misc-no-recursion): HOPS_MAX deep. */
static enum tail_reach reach_from(const struct function_set *set, unsigned object,
                                  const struct tail_jumps *jumps, const struct function *to,
                                  unsigned hops)
{
    const struct symbols *symbols = set->functions->objects[object].symbols;
    /* A shared library reaches even its own functions by way of the loader's tables. */
    bool may_be_elsewhere = set->functions->objects[object].id_base != 0 || to->object != object;
    bool is_vague = !jumps->are_known || (jumps->leave_table && may_be_elsewhere);
    enum tail_reach best = is_vague ? TAIL_PERHAPS : TAIL_NEVER;
    for (size_t i = 0; i < TAIL_TARGETS_MAX && jumps->targets[i] - 1 < symbols->count; i++) {
        uint32_t index = jumps->targets[i] - 1;
        if (function_id(&set->functions->objects[object], index) == to->id)
            return TAIL_SURELY;
        if (hops == 0 || function_set_patches(set, object, index))
            continue;
        enum tail_reach onward =
            reach_from(set, object, &symbols->functions[index].tail_jumps, to, hops - 1);
        best = onward > best ? onward : best;
    }
    return best;
}

/* Whether the tail calls of `from` lead to `to`, directly or through unselected functions. */
static enum tail_reach tail_call_reach(const struct function_set *set, uint32_t from, uint32_t to)
{
    const struct function *seen = set->functions->seen;
    if (!seen[from].symbol)
        return TAIL_PERHAPS;
    return reach_from(set, seen[from].object, &seen[from].symbol->tail_jumps, &seen[to], HOPS_MAX);
}

/* Whether the record is the entry that a tail call of `from`, `ticks` earlier, has led to. */
static bool is_tail_callee(const struct call_tracker *tracker, uint32_t from, uint64_t ticks,
                           const struct record *record, uint32_t ordinal, bool is_in_chain)
{
    enum tail_reach reach =
        is_entry(record) ? tail_call_reach(tracker->follows_tail_calls, from, ordinal) : TAIL_NEVER;
    return reach == TAIL_SURELY || (reach == TAIL_PERHAPS && !is_in_chain &&
                                    timebase_span_ns(tracker->timebase, ticks) < TAIL_JUMP_MAX_NS);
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
        tail_calls_close(progress, tracker);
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
    tail_calls_close(&progress, tracker);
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

static void targets_add(struct tail_callees *callees, const struct object *object, uint32_t index)
{
    const uint32_t *targets = object->symbols->functions[index].tail_jumps.targets;
    for (size_t i = 0; i < TAIL_TARGETS_MAX && targets[i] - 1 < object->symbols->count; i++) {
        uint32_t id = function_id(object, targets[i] - 1);
        size_t at = 0;
        while (at < callees->count && callees->ids[at] != id)
            at++;
        if (at == callees->count && at < TAIL_CALLEES_MAX)
            callees->ids[callees->count++] = id;
    }
}

void tail_callees_spare(struct tail_callees *callees, const struct function_set *callers,
                        struct function_set *set)
{
    const struct functions *functions = set->functions;
    for (; callees->object_count < functions->object_count; callees->object_count++) {
        const struct object *object = &functions->objects[callees->object_count];
        size_t next = callees->count;
        for (uint32_t i = 0; i < object->symbols->count; i++)
            if (function_set_patches(callers, (unsigned)callees->object_count, i))
                targets_add(callees, object, i);
        for (; next < callees->count; next++)
            targets_add(callees, object, callees->ids[next] - function_id(object, 0));
    }
    for (size_t i = 0; i < callees->count; i++)
        set->mutes[functions_find_ordinal(functions, callees->ids[i])].is_forbidden = true;
}
