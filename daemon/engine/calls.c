#include "engine/calls.h"

#include <endian.h>

/* Steps that a batch may spend looking for the frames of exits that do not match the innermost. */
enum { SEARCH_STEPS = 4 * CALL_DEPTH_MAX, SEARCH_STEPS_PER_RECORD = 64 };

_Static_assert(RECORD_TAIL_EXIT - RECORD_EXIT == CALL_TAIL_CALL - CALL_RETURN && CALL_RETURN == 0,
               "the fast path takes a call's end from the kind of its exit");

/* A batch while it is being built: the tops of its arrays. */
struct progress {
    struct open_call *top;
    struct call *next_call;
    uint32_t frame_count;
    uint64_t now_ticks;
};

static struct progress pairing_load(struct call_batch *batch, const struct call_stack *stack)
{
    batch->pid = stack->pid;
    batch->tid = stack->tid;
    batch->cpu = stack->cpu;
    batch->frames[0] = (struct call_frame){0};
    batch->open[0] = (struct open_call){0};
    for (uint32_t i = 0; i < stack->depth; i++) {
        batch->frames[i + 1] = stack->calls[i].frame;
        batch->frames[i + 1].parent = i;
        batch->open[i + 1] = stack->calls[i].open;
        batch->open[i + 1].frame = i + 1;
    }
    for (size_t i = 0; i < stack->event_count; i++)
        batch->events[i] = stack->events[i];
    batch->event_count = stack->event_count;
    batch->events_forgotten = stack->events_logged - stack->event_count;
    return (struct progress){&batch->open[stack->depth], batch->calls, stack->depth + 1,
                             stack->now_ticks};
}

/* What all frames have in common until the next event. */
static struct call_frame frame_blank(const struct call_tracker *tracker)
{
    return (struct call_frame){
        .events_before = tracker->batch->events_forgotten + tracker->batch->event_count,
        .generation = tracker->generation,
        .first_event = (uint16_t)tracker->batch->event_count,
    };
}

static inline void call_open(struct progress *pairing, struct call_batch *batch,
                             const struct call_frame *blank, uint64_t tsc, uint32_t slot)
{
    struct call_frame *frame = &batch->frames[pairing->frame_count];
    frame->start_tsc = tsc;
    frame->slot = slot;
    frame->parent = pairing->top->frame;
    memcpy(&frame->events_before, &blank->events_before,
           offsetof(struct call_frame, arg0) - offsetof(struct call_frame, events_before));
    *++pairing->top = (struct open_call){pairing->now_ticks, 0, slot, pairing->frame_count++};
}

static inline void call_add(struct progress *pairing, const struct open_call *open,
                            uint64_t duration_ns, size_t event_count, enum call_end end)
{
    struct call *call = pairing->next_call++;
    call->duration_ns = duration_ns;
    call->self_ns = duration_ns - open->callees_ns;
    call->slot = open->slot;
    call->frame = open->frame;
    call->events_end = (uint16_t)event_count;
    call->end = (uint8_t)end;
}

/* Rounding down keeps the callees' sum within their caller's duration. */
static inline void call_close(struct progress *pairing, const struct timebase *timebase,
                              size_t event_count, enum call_end end)
{
    const struct open_call *open = pairing->top--;
    uint64_t duration_ns = timebase_span_ns(timebase, pairing->now_ticks - open->start_ticks);
    call_add(pairing, open, duration_ns, event_count, end);
    pairing->top->callees_ns += duration_ns;
}

/* The kind, or a larger number if the record is marked as unwound: one load for both. */
static inline unsigned shape_of(const struct record *record)
{
    _Static_assert(offsetof(struct record, unwound) == offsetof(struct record, kind) + 1,
                   "the two are read together");
    uint16_t shape;
    memcpy(&shape, (const char *)record + offsetof(struct record, kind), sizeof shape);
    return le16toh(shape);
}

/*
 * The fast path: takes plain entries, and exits from the innermost call, up to the first record
 * that is anything else. Returns how many it took.
 */
__attribute__((noinline)) static size_t plain_run_pair(const struct call_tracker *tracker,
                                                       struct progress *state, uint64_t skew_ticks,
                                                       const struct record *records,
                                                       const uint32_t *slots, size_t count)
{
    struct progress pairing = *state;
    struct call_batch *batch = tracker->batch;
    const struct timebase timebase = tracker->timebase;
    const struct call_frame blank = frame_blank(tracker);
    const bool *selected = tracker->selected;

    size_t i = 0;
    for (; i < count; i++) {
        const struct record *record = &records[i];
        uint32_t slot = slots[i];
        uint64_t now_ticks = record->tsc + skew_ticks;
        if (now_ticks < pairing.now_ticks)
            break;
        unsigned shape = shape_of(record);
        if (shape == RECORD_ENTER && selected[slot]) {
            pairing.now_ticks = now_ticks;
            call_open(&pairing, batch, &blank, record->tsc, slot);
        } else if (shape - RECORD_EXIT <= CALL_TAIL_CALL && slot == pairing.top->slot) {
            pairing.now_ticks = now_ticks;
            call_close(&pairing, &timebase, blank.first_event, shape - RECORD_EXIT);
        } else if (selected[slot] || slot == 0) {
            break;
        }
    }
    *state = pairing;
    return i;
}

/*
 * Ends a call from under others, which live on: they belong to another coroutine. They get new
 * frames while there is room, so that calls which have ended keep the stack that they had.
 */
static void call_close_beneath(const struct call_tracker *tracker, struct progress *pairing,
                               struct open_call *open, enum call_end end)
{
    struct call_batch *batch = tracker->batch;
    uint64_t duration_ns =
        timebase_span_ns(&tracker->timebase, pairing->now_ticks - open->start_ticks);
    /* The rest reaches the caller when the calls above end. */
    uint64_t own_ns = timebase_span_ns(&tracker->timebase, open[1].start_ticks - open->start_ticks);
    open->callees_ns += duration_ns - own_ns;
    open[-1].callees_ns += own_ns;
    call_add(pairing, open, duration_ns, batch->event_count, end);

    bool has_room =
        pairing->frame_count + (pairing->top - open) + RECORD_BATCH_MAX <= CALL_FRAMES_MAX;
    for (pairing->top--; open <= pairing->top; open++) {
        *open = open[1];
        if (has_room) {
            batch->frames[pairing->frame_count] = batch->frames[open->frame];
            open->frame = pairing->frame_count++;
        }
        batch->frames[open->frame].parent = open[-1].frame;
    }
}

/* NULL for the exit from a call that began before tracing did. */
static struct open_call *open_call_find(const struct progress *pairing, uint32_t slot,
                                        size_t *steps_left)
{
    struct open_call *open = pairing->top;
    for (; open->slot != slot && open->slot != 0 && *steps_left > 0; open--)
        --*steps_left;
    return open->slot == slot ? open : NULL;
}

/* `previous_ticks` is when the thread was last seen before this exit. */
static void exit_pair(const struct call_tracker *tracker, struct progress *pairing,
                      const struct record *record, struct open_call *open, uint64_t previous_ticks)
{
    struct call_batch *batch = tracker->batch;
    enum call_end end = record->unwound                    ? CALL_UNWOUND
                        : record->kind == RECORD_TAIL_EXIT ? CALL_TAIL_CALL
                                                           : CALL_RETURN;
    if (open != pairing->top && !tracker->infers_unwinding) {
        call_close_beneath(tracker, pairing, open, end);
        return;
    }
    uint64_t now_ticks = pairing->now_ticks;
    pairing->now_ticks = previous_ticks;
    while (pairing->top != open)
        call_close(pairing, &tracker->timebase, batch->event_count, CALL_UNWOUND);
    pairing->now_ticks = now_ticks;
    call_close(pairing, &tracker->timebase, batch->event_count, end);
}

static void entry_pair(const struct call_tracker *tracker, struct progress *pairing,
                       const struct record_batch *records, const struct record *record,
                       uint32_t slot)
{
    struct call_frame blank = frame_blank(tracker);
    call_open(pairing, tracker->batch, &blank, record->tsc, slot);
    if (record->kind == RECORD_ENTER_ARG && records->extras[record->extra].size_bytes > 0) {
        struct call_frame *frame = &tracker->batch->frames[pairing->top->frame];
        frame->has_arg0 = true;
        frame->arg0 = *(const uint64_t *)records->extras[record->extra].data;
    }
}

static void time_advance(struct call_stack *stack, struct progress *pairing, uint64_t tsc)
{
    uint64_t now_ticks = tsc + stack->skew_ticks;
    if (now_ticks < pairing->now_ticks)
        stack->skew_ticks += pairing->now_ticks - now_ticks;
    else
        pairing->now_ticks = now_ticks;
}

static struct progress records_pair(const struct call_tracker *tracker, struct call_stack *stack,
                                    const struct record_batch *records, const uint32_t *slots)
{
    struct call_batch *batch = tracker->batch;
    struct progress pairing = pairing_load(batch, stack);
    size_t steps_left = SEARCH_STEPS + SEARCH_STEPS_PER_RECORD * records->count;

    for (size_t i = 0;; i++) {
        i += plain_run_pair(tracker, &pairing, stack->skew_ticks, records->records + i, slots + i,
                            records->count - i);
        if (i == records->count)
            return pairing;

        const struct record *record = &records->records[i];
        if (record_is_event(record))
            batch->events[batch->event_count++] =
                (struct call_event){*record, records->extras[record->extra], NULL};
        if (!tracker->selected[slots[i]])
            continue;

        uint64_t previous_ticks = pairing.now_ticks;
        time_advance(stack, &pairing, record->tsc);
        if (record->kind == RECORD_ENTER || record->kind == RECORD_ENTER_ARG) {
            entry_pair(tracker, &pairing, records, record, slots[i]);
            continue;
        }
        struct open_call *open = open_call_find(&pairing, slots[i], &steps_left);
        if (open)
            exit_pair(tracker, &pairing, record, open, previous_ticks);
    }
}

static void pairing_deliver(const struct call_tracker *tracker, const struct progress *pairing)
{
    struct call_batch *batch = tracker->batch;
    batch->count = (size_t)(pairing->next_call - batch->calls);
    batch->frame_count = pairing->frame_count;
    if (batch->count > 0)
        tracker->deliver(tracker->context, batch);
}

/* Returns how many of the outer calls there was no room for. */
static size_t calls_save(const struct call_tracker *tracker, struct call_stack *stack,
                         const struct progress *pairing)
{
    size_t depth = (size_t)(pairing->top - tracker->batch->open);
    stack->depth = depth <= CALL_DEPTH_MAX ? depth : CALL_DEPTH_MAX / 2;
    stack->calls = quota_grow(tracker->quota, stack->calls, &stack->call_capacity, stack->depth,
                              sizeof *stack->calls);
    const struct open_call *outermost = pairing->top + 1 - stack->depth;
    for (size_t i = 0; i < stack->depth; i++)
        stack->calls[i] =
            (struct saved_call){outermost[i], tracker->batch->frames[outermost[i].frame]};
    return depth - stack->depth;
}

/* Marks the events that an open call keeps, newest first. Returns how many there are. */
static size_t events_choose(const struct call_stack *stack, const struct call_batch *batch,
                            bool *kept)
{
    size_t count = 0;
    size_t bytes = 0;
    size_t depth = stack->depth;
    for (size_t i = batch->event_count; i-- > 0;) {
        while (depth > 0 && stack->calls[depth - 1].frame.first_event > i)
            depth--;
        size_t size_bytes = batch->events[i].payload.size_bytes;
        kept[i] = depth > 0 && i - stack->calls[depth - 1].frame.first_event < CALL_EVENTS_MAX &&
                  count < THREAD_EVENTS_MAX && bytes + size_bytes <= THREAD_EVENTS_MAX_BYTES;
        count += kept[i];
        bytes += kept[i] ? size_bytes : 0;
    }
    return count;
}

static void events_save(struct call_stack *stack, const struct call_batch *batch,
                        struct quota *quota)
{
    bool kept[THREAD_EVENTS_MAX + RECORD_BATCH_MAX];
    size_t count = batch->event_count;
    stack->events = quota_grow(quota, stack->events, &stack->event_capacity,
                               events_choose(stack, batch, kept), sizeof *stack->events);
    stack->events_logged = batch->events_forgotten + count;
    stack->event_count = 0;

    size_t depth = 0;
    for (size_t i = 0; i <= count; i++) {
        for (; depth < stack->depth && stack->calls[depth].frame.first_event == i; depth++)
            stack->calls[depth].frame.first_event = (uint16_t)stack->event_count;
        if (i == count)
            break;
        struct call_event event = batch->events[i];
        if (!kept[i]) {
            if (event.owned)
                quota_free(quota, event.owned);
            continue;
        }
        if (!event.owned) {
            event.owned = quota_copy(quota, event.payload.data, event.payload.size_bytes);
            event.payload.data = event.owned;
        }
        stack->events[stack->event_count++] = event;
    }
}

size_t call_tracker_feed(const struct call_tracker *tracker, struct call_stack *stack,
                         const struct record_batch *records, const uint32_t *slots)
{
    stack->cpu = records->cpu;
    struct progress pairing = records_pair(tracker, stack, records, slots);
    pairing_deliver(tracker, &pairing);

    stack->now_ticks = pairing.now_ticks;
    size_t forgotten = calls_save(tracker, stack, &pairing);
    events_save(stack, tracker->batch, tracker->quota);
    return forgotten;
}

void call_tracker_end_all(const struct call_tracker *tracker, struct call_stack *stack,
                          enum call_end end, uint64_t tsc)
{
    struct progress pairing = pairing_load(tracker->batch, stack);
    uint64_t end_ticks = tsc + stack->skew_ticks;
    if (end_ticks > pairing.now_ticks)
        pairing.now_ticks = end_ticks;
    while (pairing.top != tracker->batch->open)
        call_close(&pairing, &tracker->timebase, stack->event_count, end);
    pairing_deliver(tracker, &pairing);
    stack->depth = 0;
}

void call_tracker_prune(const struct call_tracker *tracker, struct call_stack *stack)
{
    size_t depth = 0;
    for (size_t i = 0; i < stack->depth; i++) {
        if (tracker->selected[stack->calls[i].open.slot])
            stack->calls[depth++] = stack->calls[i];
        else if (depth > 0)
            stack->calls[depth - 1].open.callees_ns += stack->calls[i].open.callees_ns;
    }
    stack->depth = depth;
}

void call_stack_release(struct call_stack *stack, struct quota *quota)
{
    for (size_t i = 0; i < stack->event_count; i++)
        quota_free(quota, stack->events[i].owned);
    quota_free(quota, stack->events);
    quota_free(quota, stack->calls);
}

uint64_t call_batch_event_bytes(const struct call_batch *batch)
{
    uint64_t bytes_before[THREAD_EVENTS_MAX + RECORD_BATCH_MAX + 1];
    bytes_before[0] = 0;
    for (size_t i = 0; i < batch->event_count; i++)
        bytes_before[i + 1] = bytes_before[i] + batch->events[i].payload.size_bytes;

    uint64_t bytes = 0;
    for (const struct call *call = batch->calls; call < batch->calls + batch->count; call++) {
        size_t first = batch->frames[call->frame].first_event;
        bytes += bytes_before[first + call_event_count(batch, call)] - bytes_before[first];
    }
    return bytes;
}
