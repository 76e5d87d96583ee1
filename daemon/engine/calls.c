#include "engine/calls.h"

/* Steps that a batch may spend looking for the frames of exits that do not match the innermost. */
enum { SEARCH_STEPS = 4 * CALL_DEPTH_MAX, SEARCH_STEPS_PER_RECORD = 64 };

/* A batch while it is being built. Small enough to live in registers. */
struct pairing {
    struct call_batch *batch;
    size_t top;
    size_t frame_count;
    size_t call_count;
    uint64_t now_ns;
};

static struct pairing pairing_load(struct call_batch *batch, const struct call_stack *stack)
{
    batch->pid = stack->pid;
    batch->tid = stack->tid;
    batch->cpu = stack->cpu;
    batch->frames[0] = (struct call_frame){0};
    for (size_t i = 0; i < stack->depth; i++) {
        batch->frames[i + 1] = stack->frames[i];
        batch->frames[i + 1].parent = (uint16_t)i;
    }
    for (size_t i = 0; i < stack->event_count; i++)
        batch->events[i] = stack->events[i];
    batch->event_count = stack->event_count;
    batch->events_forgotten = stack->events_logged - stack->event_count;
    return (struct pairing){batch, stack->depth, stack->depth + 1, 0, stack->now_ns};
}

static inline void frame_open(struct pairing *pairing, const struct record *record, uint32_t slot,
                              uint32_t generation)
{
    struct call_batch *batch = pairing->batch;
    struct call_frame *frame = &batch->frames[pairing->frame_count];
    frame->start_tsc = record->tsc;
    frame->start_ns = pairing->now_ns;
    frame->callees_ns = 0;
    frame->events_before = batch->events_forgotten + batch->event_count;
    frame->slot = slot;
    frame->generation = generation;
    frame->parent = (uint16_t)pairing->top;
    frame->first_event = (uint16_t)batch->event_count;
    frame->has_arg0 = false;
    pairing->top = pairing->frame_count++;
}

static inline void frame_close(struct pairing *pairing, size_t index, enum call_end end)
{
    struct call_batch *batch = pairing->batch;
    const struct call_frame *frame = &batch->frames[index];
    uint64_t duration_ns = pairing->now_ns - frame->start_ns;
    struct call *call = &batch->calls[pairing->call_count++];
    call->duration_ns = duration_ns;
    call->self_ns = duration_ns > frame->callees_ns ? duration_ns - frame->callees_ns : 0;
    call->slot = frame->slot;
    call->frame = (uint16_t)index;
    call->events_end = (uint16_t)batch->event_count;
    call->end = (uint8_t)end;
    batch->frames[frame->parent].callees_ns += duration_ns;
}

static inline void top_close(struct pairing *pairing, enum call_end end)
{
    frame_close(pairing, pairing->top, end);
    pairing->top = pairing->batch->frames[pairing->top].parent;
}

static inline enum call_end end_of(const struct record *record)
{
    if (record->unwound)
        return CALL_UNWOUND;
    return record->kind == RECORD_TAIL_EXIT ? CALL_TAIL_CALL : CALL_RETURN;
}

/* Copies the `count` innermost frames, so that calls which have ended keep the stack they had. */
static void frames_fork(struct pairing *pairing, size_t count)
{
    struct call_frame *frames = pairing->batch->frames;
    size_t from = pairing->top;
    for (size_t i = count; i > 0; i--) {
        size_t copy = pairing->frame_count + i - 1;
        frames[copy] = frames[from];
        from = frames[from].parent;
        frames[copy].parent = (uint16_t)(i > 1 ? copy - 1 : from);
    }
    pairing->frame_count += count;
    pairing->top = pairing->frame_count - 1;
}

/* Ends a frame from under `above` others, which live on: they belong to another coroutine. */
static void frame_close_beneath(struct pairing *pairing, size_t above, enum call_end end)
{
    struct call_frame *frames = pairing->batch->frames;
    if (pairing->frame_count + above + RECORD_BATCH_MAX <= CALL_FRAMES_MAX)
        frames_fork(pairing, above);
    size_t child = pairing->top;
    for (size_t i = 1; i < above; i++)
        child = frames[child].parent;

    size_t index = frames[child].parent;
    frames[index].callees_ns += pairing->now_ns - frames[child].start_ns;
    frame_close(pairing, index, end);
    frames[child].parent = frames[index].parent;
}

struct stray_exit {
    uint32_t slot;
    enum call_end end;
    uint64_t previous_ns; /* The last time at which the thread was seen before it. */
    bool unwinds;
};

/* An exit with no frame at all is from a call that began before tracing did. */
__attribute__((noinline)) static struct pairing
stray_exit_pair(struct pairing pairing, const struct stray_exit *stray, size_t *steps_left)
{
    const struct call_frame *frames = pairing.batch->frames;
    size_t above = 0;
    size_t index = pairing.top;
    for (; index != 0 && frames[index].slot != stray->slot && above < *steps_left; above++)
        index = frames[index].parent;
    *steps_left -= above;
    if (frames[index].slot != stray->slot)
        return pairing;

    if (!stray->unwinds) {
        frame_close_beneath(&pairing, above, stray->end);
        return pairing;
    }
    uint64_t now_ns = pairing.now_ns;
    pairing.now_ns = stray->previous_ns;
    while (pairing.top != index)
        top_close(&pairing, CALL_UNWOUND);
    pairing.now_ns = now_ns;
    top_close(&pairing, stray->end);
    return pairing;
}

static void argument_keep(struct call_frame *frame, const struct record_extra *arguments)
{
    frame->has_arg0 = arguments->size_bytes > 0;
    if (frame->has_arg0)
        frame->arg0 = *(const uint64_t *)arguments->data;
}

static void event_keep(struct call_batch *batch, const struct record *record,
                       const struct record_extra *payload)
{
    batch->events[batch->event_count++] = (struct call_event){*record, *payload, NULL};
}

static struct pairing records_pair(const struct call_tracker *tracker, struct call_stack *stack,
                                   const struct record_batch *records, const uint32_t *slots)
{
    struct pairing pairing = pairing_load(tracker->batch, stack);
    struct call_frame *frames = pairing.batch->frames;
    const struct timebase timebase = tracker->timebase;
    const bool *selected = tracker->selected;
    size_t steps_left = SEARCH_STEPS + SEARCH_STEPS_PER_RECORD * records->count;

    const struct record *end = records->records + records->count;
    for (const struct record *record = records->records; record < end; record++) {
        uint32_t slot = *slots++;
        if (__builtin_expect(!selected[slot], 0)) {
            if (record_is_event(record))
                event_keep(pairing.batch, record, &records->extras[record->extra]);
            continue;
        }
        uint64_t previous_ns = pairing.now_ns;
        pairing.now_ns = timebase_span_ns(&timebase, record->tsc) + stack->skew_ns;
        if (__builtin_expect(pairing.now_ns < previous_ns, 0)) {
            stack->skew_ns += previous_ns - pairing.now_ns;
            pairing.now_ns = previous_ns;
        }

        if (record->kind == RECORD_ENTER || record->kind == RECORD_ENTER_ARG) {
            frame_open(&pairing, record, slot, tracker->generation);
            if (record->kind == RECORD_ENTER_ARG)
                argument_keep(&frames[pairing.top], &records->extras[record->extra]);
        } else if (__builtin_expect(frames[pairing.top].slot == slot, 1)) {
            top_close(&pairing, end_of(record));
        } else {
            struct stray_exit stray = {slot, end_of(record), previous_ns,
                                       tracker->infers_unwinding};
            pairing = stray_exit_pair(pairing, &stray, &steps_left);
        }
    }
    return pairing;
}

static void pairing_deliver(const struct call_tracker *tracker, const struct pairing *pairing)
{
    pairing->batch->count = pairing->call_count;
    pairing->batch->frame_count = pairing->frame_count;
    if (pairing->call_count > 0)
        tracker->deliver(tracker->context, pairing->batch);
}

/* Returns how many of the outer frames there was no room for. */
static size_t frames_save(struct call_stack *stack, const struct pairing *pairing,
                          struct quota *quota)
{
    const struct call_frame *frames = pairing->batch->frames;
    size_t depth = 0;
    for (size_t index = pairing->top; index != 0; index = frames[index].parent)
        depth++;
    stack->depth = depth <= CALL_DEPTH_MAX ? depth : CALL_DEPTH_MAX / 2;
    stack->frames = quota_grow(quota, stack->frames, &stack->frame_capacity, stack->depth,
                               sizeof *stack->frames);
    for (size_t i = stack->depth, index = pairing->top; i > 0; i--, index = frames[index].parent)
        stack->frames[i - 1] = frames[index];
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
        while (depth > 0 && stack->frames[depth - 1].first_event > i)
            depth--;
        size_t size_bytes = batch->events[i].payload.size_bytes;
        kept[i] = depth > 0 && i - stack->frames[depth - 1].first_event < CALL_EVENTS_MAX &&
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
        for (; depth < stack->depth && stack->frames[depth].first_event == i; depth++)
            stack->frames[depth].first_event = (uint16_t)stack->event_count;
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
    struct pairing pairing = records_pair(tracker, stack, records, slots);
    pairing_deliver(tracker, &pairing);

    stack->now_ns = pairing.now_ns;
    size_t forgotten = frames_save(stack, &pairing, tracker->quota);
    events_save(stack, pairing.batch, tracker->quota);
    return forgotten;
}

void call_tracker_end_all(const struct call_tracker *tracker, struct call_stack *stack,
                          enum call_end end, uint64_t tsc)
{
    struct pairing pairing = pairing_load(tracker->batch, stack);
    uint64_t end_ns = timebase_span_ns(&tracker->timebase, tsc) + stack->skew_ns;
    if (end_ns > pairing.now_ns)
        pairing.now_ns = end_ns;
    while (pairing.top != 0)
        top_close(&pairing, end);
    pairing_deliver(tracker, &pairing);
    stack->depth = 0;
}

void call_tracker_prune(const struct call_tracker *tracker, struct call_stack *stack)
{
    size_t depth = 0;
    for (size_t i = 0; i < stack->depth; i++) {
        if (tracker->selected[stack->frames[i].slot])
            stack->frames[depth++] = stack->frames[i];
        else if (depth > 0)
            stack->frames[depth - 1].callees_ns += stack->frames[i].callees_ns;
    }
    stack->depth = depth;
}

void call_stack_release(struct call_stack *stack, struct quota *quota)
{
    for (size_t i = 0; i < stack->event_count; i++)
        quota_free(quota, stack->events[i].owned);
    quota_free(quota, stack->events);
    quota_free(quota, stack->frames);
}
