#include "daemon/calls/tracker.h"

#include <endian.h>

#include "daemon/calls/call_clock.h"
#include "daemon/calls/call_events.h"
#include "daemon/calls/call_stack.h"
#include "daemon/calls/call_trees.h"
#include "daemon/calls/call_values.h"
#include "daemon/calls/call_waits.h"
#include "daemon/calls/tail_calls.h"

_Static_assert(RECORD_TAIL_EXIT - RECORD_EXIT == CALL_TAIL_CALL - CALL_RETURN && CALL_RETURN == 0,
               "the fast path takes a call's end from the kind of its exit");

/* The kind, or a larger number if the record is marked as unwound: one load for both. */
static inline unsigned shape_of(const struct record *record)
{
    _Static_assert(offsetof(struct record, extra) == offsetof(struct record, kind) + 2,
                   "the two are read together");
    uint16_t shape;
    memcpy(&shape, (const char *)record + offsetof(struct record, kind), sizeof shape);
    return le16toh(shape);
}

/*
 * The fast path: takes plain entries, and exits from the innermost call, up to the first record
 * that is anything else. Returns how many it took.
 */
__attribute__((always_inline)) static inline size_t
plain_run_take(const struct call_tracker *tracker, struct progress *state, uint64_t skew_ticks,
               const struct record *records, const uint32_t *ordinals, size_t count,
               bool follows_tail_calls)
{
    struct progress progress = *state;
    struct call_batch *batch = tracker->batch;
    const struct timebase timebase = *tracker->timebase;
    const struct call_start blank = start_blank(tracker);
    const bool *selected = tracker->selected;

    size_t i = 0;
    for (; i < count; i++) {
        const struct record *record = &records[i];
        uint32_t ordinal = ordinals[i];
        uint64_t now_ticks = record->tsc + skew_ticks;
        if (__builtin_expect(now_ticks < progress.now_ticks, 0))
            break;
        unsigned shape = shape_of(record);
        if (shape == RECORD_ENTER && __builtin_expect(selected[ordinal], 1)) {
            progress.now_ticks = now_ticks;
            struct open_call open = call_begin(&progress, batch, &blank, record->tsc, ordinal);
            /* Most calls make none themselves, and so need no place on the stack. */
            if (!follows_tail_calls && i + 1 < count && shape_of(record + 1) == RECORD_EXIT &&
                ordinals[i + 1] == ordinal && record[1].tsc + skew_ticks >= now_ticks) {
                progress.now_ticks = records[++i].tsc + skew_ticks;
                call_end(&progress, &open, &timebase, blank.first_event, CALL_RETURN);
            } else {
                *++progress.top = open;
            }
        } else if (__builtin_expect(shape - RECORD_EXIT <=
                                            (follows_tail_calls ? CALL_RETURN : CALL_TAIL_CALL) &&
                                        ordinal == progress.top->ordinal,
                                    1)) {
            progress.now_ticks = now_ticks;
            call_close(&progress, &timebase, blank.first_event, shape - RECORD_EXIT);
            if (follows_tail_calls)
                tail_calls_close(&progress, tracker, true);
        } else if (selected[ordinal] || ordinal == 0) {
            break;
        }
    }
    *state = progress;
    return i;
}

__attribute__((noinline)) static size_t plain_run_pair(const struct call_tracker *tracker,
                                                       struct progress *state, uint64_t skew_ticks,
                                                       const struct record *records,
                                                       const uint32_t *ordinals, size_t count)
{
    return tracker->follows_tail_calls
               ? plain_run_take(tracker, state, skew_ticks, records, ordinals, count, true)
               : plain_run_take(tracker, state, skew_ticks, records, ordinals, count, false);
}

/*
 * Ends a call from under others, which live on: they belong to another coroutine. They get new
 * starts while there is room, so that calls which have ended keep the stack that they had.
 */
static void call_close_beneath(const struct call_tracker *tracker, struct progress *progress,
                               struct open_call *open, enum call_end end)
{
    struct call_batch *batch = tracker->batch;
    uint64_t duration_ns =
        timebase_span_ns(tracker->timebase, progress->now_ticks - open->start_ticks);
    /* The rest reaches the caller when the calls above end. */
    uint64_t own_ns = timebase_span_ns(tracker->timebase, open[1].start_ticks - open->start_ticks);
    open->callees_ns += duration_ns - own_ns;
    open[-1].callees_ns += own_ns;
    call_add(progress, open, duration_ns, batch->event_count, end);

    bool has_room =
        progress->start_count + (progress->top - open) + RECORD_BATCH_MAX <= CALL_STARTS_MAX;
    for (progress->top--; open <= progress->top; open++) {
        *open = open[1];
        if (has_room) {
            batch->starts[progress->start_count] = batch->starts[open->start];
            batch->values[progress->start_count] = batch->values[open->start];
            batch->waits[progress->start_count] = batch->waits[open->start];
            open->start = progress->start_count++;
        }
        batch->starts[open->start].parent = open[-1].start;
    }
}

/* `previous_ticks` is the time of the stack's record before this exit. */
static void exit_pair(const struct call_tracker *tracker, struct progress *progress,
                      struct exit_match match, uint64_t previous_ticks)
{
    struct call_batch *batch = tracker->batch;
    uint64_t now_ticks = progress->now_ticks;
    progress->now_ticks = previous_ticks;
    for (size_t i = 0; i < match.unwound_count; i++)
        call_close(progress, tracker->timebase, batch->event_count, CALL_UNWOUND);
    progress->now_ticks = now_ticks;

    struct open_call *open = &batch->open[1 + match.depth];
    if (open != progress->top) {
        call_close_beneath(tracker, progress, open, match.end);
    } else if (match.end == CALL_TAIL_CALL && tracker->follows_tail_calls) {
        batch->starts[open->start].has_left = true;
    } else {
        call_close(progress, tracker->timebase, batch->event_count, match.end);
        tail_calls_close(progress, tracker, !call_is_at_least(batch, progress->next_call - 1));
    }
}

/* The slow path: any record that counts. */
static void record_pair(const struct call_tracker *tracker, struct call_stack *stack,
                        struct progress *progress, const struct record_batch *records,
                        const struct record *record, uint32_t ordinal)
{
    struct call_batch *batch = tracker->batch;
    if (top_has_left(progress, batch))
        tail_calls_follow(tracker, progress, record->tsc + stack->skew_ticks, record, ordinal);
    if (record_is_event(record)) {
        call_events_take(batch, progress->top->start, records, record);
        return;
    }
    uint64_t previous_ticks = progress->now_ticks;
    call_clock_advance(stack, &progress->now_ticks, record->tsc);
    if (is_entry(record)) {
        struct call_start blank = start_blank(tracker);
        struct open_call open = call_begin(progress, batch, &blank, record->tsc, ordinal);
        *++progress->top = open;
        call_values_take(batch, open.start, records, record);
        return;
    }
    struct open_ids open = {&batch->open[1].ordinal, sizeof *batch->open,
                            (size_t)(progress->top - batch->open)};
    struct exit_match match = pairing_match(&stack->pairing, open, ordinal,
                                            pairing_call_end(record->kind, record->unwound));
    /* Inside a call that spans a gap, an exit may be of a callee whose entry was lost. */
    for (size_t above = match.depth + 2; match.found && above <= open.depth; above++)
        match.found = !batch->starts[batch->open[above].start].spans_gap;
    if (match.found) {
        call_values_take(batch, batch->open[1 + match.depth].start, records, record);
        batch->starts[batch->open[1 + match.depth].start].end_is_seen = record->is_caught;
        exit_pair(tracker, progress, match, previous_ticks);
    }
}

size_t call_tracker_feed(const struct call_tracker *tracker, struct call_stack *stack,
                         const struct record_batch *records, const uint32_t *ordinals)
{
    tail_calls_settle_before(tracker, stack, &records->records[0], ordinals[0]);
    stack->cpu = records->cpu;
    call_clock_follow_rate(stack, tracker->timebase, records->records[0].tsc);
    call_clock_skip_stall(stack, records);
    call_waits_follow(tracker, stack, records);
    stack->pairing.infers_unwinding = tracker->infers_unwinding;
    pairing_count_records(&stack->pairing, records->count);

    struct progress progress = call_stack_load(tracker, stack);
    for (size_t i = 0;; i++) {
        if (!top_has_left(&progress, tracker->batch))
            i += plain_run_pair(tracker, &progress, stack->skew_ticks, records->records + i,
                                ordinals + i, records->count - i);
        if (i == records->count)
            return call_stack_save(tracker, stack, &progress, records->values != NULL);
        const struct record *record = &records->records[i];
        if (tracker->selected[ordinals[i]] || record_is_event(record))
            record_pair(tracker, stack, &progress, records, record, ordinals[i]);
    }
}

/* Delivers the open calls as if they ended at `tsc`, and leaves them on the stack. */
static void open_calls_deliver(const struct call_tracker *tracker, struct call_stack *stack,
                               enum call_end end, uint64_t tsc)
{
    struct call_batch *batch = tracker->batch;
    call_clock_follow_rate(stack, tracker->timebase, tsc);
    struct progress progress = call_stack_load(tracker, stack);
    batch->unseen_ns = call_clock_pause(tracker, stack, &progress.now_ticks, tsc);
    progress.top->callees_ns += stack->is_suspended ? batch->unseen_ns : 0;
    while (progress.top != batch->open) {
        call_close(&progress, tracker->timebase, stack->event_count, end);
        call_waits_add_unseen(batch, progress.next_call - 1);
    }
    call_stack_deliver(tracker, &progress);
}

void call_tracker_end_all(const struct call_tracker *tracker, struct call_stack *stack,
                          enum call_end end, uint64_t tsc)
{
    tail_calls_settle(tracker, stack, UINT64_MAX);
    open_calls_deliver(tracker, stack, end, tsc);
    stack->depth = 0;
}

void call_tracker_show_running(const struct call_tracker *tracker, struct call_stack *stack,
                               uint64_t tsc)
{
    open_calls_deliver(tracker, stack, CALL_RUNNING, tsc);
    call_trees_reopen(stack);
}

void call_tracker_bridge_gap(const struct call_tracker *tracker, struct call_stack *stack,
                             size_t depth)
{
    if (depth < stack->depth) {
        struct progress progress = call_stack_load(tracker, stack);
        while (progress.top > &tracker->batch->open[depth])
            call_close(&progress, tracker->timebase, stack->event_count, CALL_UNWOUND);
        call_stack_save(tracker, stack, &progress, false);
    }
    struct saved_call *innermost = &stack->calls[depth - 1];
    innermost->start.spans_gap = true;
    if (innermost->tree_node != 0)
        stack->tree.nodes[innermost->tree_node].is_partial = true;
}

void call_tracker_prune(const struct call_tracker *tracker, struct call_stack *stack)
{
    size_t depth = stack->steady_depth = 0;
    for (size_t i = 0; i < stack->depth; i++) {
        if (tracker->selected[stack->calls[i].open.ordinal])
            stack->calls[depth++] = stack->calls[i];
        else if (depth > 0)
            stack->calls[depth - 1].open.callees_ns += stack->calls[i].open.callees_ns;
    }
    stack->depth = depth;
}
