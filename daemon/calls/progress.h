/* A batch of calls while it is being built, and the steps that begin and end one call in it. */
#pragma once

#include "daemon/calls/calls.h"

/* The tops of the batch's arrays. The fast path keeps a copy in registers. */
struct progress {
    struct open_call *top;
    struct call *next_call;
    uint32_t start_count;
    uint64_t now_ticks;
};

/* What all starts have in common until the next event. */
static inline struct call_start start_blank(const struct call_tracker *tracker)
{
    return (struct call_start){
        .events_before = tracker->batch->events_forgotten + tracker->batch->event_count,
        .generation = tracker->generation,
        .first_event = (uint16_t)tracker->batch->event_count,
    };
}

/* The caller puts the result on the stack, unless the call ends at once. */
static inline struct open_call call_begin(struct progress *progress, struct call_batch *batch,
                                          const struct call_start *blank, uint64_t tsc,
                                          uint32_t ordinal)
{
    struct call_start *start = &batch->starts[progress->start_count];
    start->tsc = tsc;
    start->ordinal = ordinal;
    start->parent = progress->top->start;
    memcpy(&start->events_before, &blank->events_before,
           offsetof(struct call_start, arg0) - offsetof(struct call_start, events_before));
    return (struct open_call){progress->now_ticks, 0, ordinal, progress->start_count++};
}

static inline void call_add(struct progress *progress, const struct open_call *open,
                            uint64_t duration_ns, size_t event_count, enum call_end end)
{
    struct call *call = progress->next_call++;
    call->duration_ns = duration_ns;
    call->self_ns = duration_ns - open->callees_ns;
    call->ordinal = open->ordinal;
    call->start = open->start;
    call->events_end = (uint16_t)event_count;
    call->end = (uint8_t)end;
}

/* Rounding down keeps the callees' sum within their caller's duration. */
static inline void call_end(struct progress *progress, const struct open_call *open,
                            const struct timebase *timebase, size_t event_count, enum call_end end)
{
    uint64_t duration_ns = timebase_span_ns(timebase, progress->now_ticks - open->start_ticks);
    call_add(progress, open, duration_ns, event_count, end);
    progress->top->callees_ns += duration_ns;
}

/* Ends the innermost open call, at `now_ticks`. */
static inline void call_close(struct progress *progress, const struct timebase *timebase,
                              size_t event_count, enum call_end end)
{
    call_end(progress, progress->top--, timebase, event_count, end);
}

static inline bool is_entry(const struct record *record)
{
    return record->kind == RECORD_ENTER || record->kind == RECORD_ENTER_ARG;
}
