#include "daemon/calls/call_stack.h"

#include "daemon/calls/call_events.h"
#include "daemon/calls/call_trees.h"
#include "daemon/calls/call_values.h"

struct progress call_stack_load(const struct call_tracker *tracker, struct call_stack *stack)
{
    struct call_batch *batch = tracker->batch;
    uint32_t loaded =
        tracker->owns_batch && batch->stack == stack ? (uint32_t)stack->steady_depth : 0;
    stack->steady_depth = 0;
    batch->tracker = tracker;
    batch->stack = stack;
    batch->is_logged = false;
    batch->measures_waits = stack->state.period != 0;
    batch->pid = stack->pid;
    batch->tid = stack->tid;
    batch->cpu = stack->cpu;
    batch->starts[0] = (struct call_start){0};
    batch->open[0] = (struct open_call){0};
    for (uint32_t level = loaded + 1; level <= stack->depth; level++) {
        const struct saved_call *call = &stack->calls[level - 1];
        batch->starts[level] = call->start;
        batch->starts[level].parent = level - 1;
        batch->waits[level] = call->waits;
        batch->open[level] = call->open;
        batch->open[level].start = level;
        if (call->start.has_values)
            batch->values[level] = (struct call_values){.at_entry = call->values};
    }
    for (size_t i = 0; i < stack->event_count; i++)
        batch->events[i] = stack->events[i];
    batch->event_count = stack->event_count;
    batch->events_forgotten = stack->events_logged - stack->event_count;
    return (struct progress){&batch->open[stack->depth], batch->calls, stack->depth + 1,
                             stack->now_ticks};
}

void call_stack_deliver(const struct call_tracker *tracker, const struct progress *progress)
{
    struct call_batch *batch = tracker->batch;
    batch->count = (size_t)(progress->next_call - batch->calls);
    batch->start_count = progress->start_count;
    batch->depth = (size_t)(progress->top - batch->open);
    if (batch->count > 0)
        tracker->deliver(tracker->context, batch);
}

/*
 * How many outer calls the batch has left as they were loaded, and so need not be copied again.
 * A call that was open throughout still has its level for a start, which a binary search can test.
 */
static size_t steady_depth_find(const struct call_batch *batch, size_t depth)
{
    size_t low = 0;
    for (size_t high = depth < batch->stack->depth ? depth : batch->stack->depth; low < high;) {
        size_t middle = (low + high + 1) / 2;
        if (batch->open[middle].start == middle)
            low = middle;
        else
            high = middle - 1;
    }
    /* The innermost of them have changed: they had callees, or made a tail call. */
    return low > TAIL_CHAIN_MAX + 1 ? low - (TAIL_CHAIN_MAX + 1) : 0;
}

/* Returns how many of the outer calls there was no room for. */
static size_t calls_save(const struct call_tracker *tracker, struct call_stack *stack,
                         const struct progress *progress, bool has_values)
{
    size_t depth = (size_t)(progress->top - tracker->batch->open);
    size_t kept = depth <= CALL_DEPTH_MAX ? depth : CALL_DEPTH_MAX / 2;
    const struct open_call *outermost = progress->top + 1 - kept;
    struct call_batch *batch = tracker->batch;
    bool had_trees = stack->tree.count > 0;
    bool has_trees = call_trees_keep(batch, outermost, kept);
    stack->calls =
        quota_grow(tracker->quota, stack->calls, &stack->call_capacity, kept, sizeof *stack->calls);
    bool is_plain =
        kept == depth && !had_trees && !has_trees && !has_values && batch->event_count == 0;
    stack->steady_depth = is_plain ? steady_depth_find(batch, depth) : 0;
    /* A call never moves up, so its old place is read before it is written over. */
    for (size_t i = stack->steady_depth; i < kept; i++) {
        uint32_t start = outermost[i].start;
        stack->calls[i] = (struct saved_call){
            .open = outermost[i],
            .start = batch->starts[start],
            .waits = batch->starts[start].has_waits
                         ? batch->waits[start]
                         : (struct waits){.is_known = batch->measures_waits},
            .first_tsc = call_first_tsc(batch, start),
            .tree_node = has_trees ? batch->tree_nodes[start] : 0,
        };
        stack->calls[i].start.has_waits = true;
    }
    stack->depth = kept;
    return depth - kept;
}

size_t call_stack_save(const struct call_tracker *tracker, struct call_stack *stack,
                       const struct progress *progress, bool has_new_values)
{
    call_stack_deliver(tracker, progress);
    stack->now_ticks = progress->now_ticks;
    bool has_values = has_new_values || stack->value_bytes;
    size_t forgotten = calls_save(tracker, stack, progress, has_values);
    if (tracker->batch->event_count > 0)
        call_events_save(stack, tracker->batch, tracker->quota);
    if (has_values)
        call_values_save(stack, tracker->batch, tracker->quota);
    return forgotten;
}

void call_stack_release(struct call_stack *stack, struct quota *quota)
{
    for (size_t i = 0; i < stack->event_count; i++)
        quota_free(quota, stack->events[i].owned);
    quota_free(quota, stack->events);
    quota_free(quota, stack->value_bytes);
    quota_free(quota, stack->calls);
    call_tree_release(&stack->tree, quota);
}
