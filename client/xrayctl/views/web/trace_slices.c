#include "xrayctl/views/web/trace_slices.h"

enum { SHORTEST_NS = 1024 };

#define LONGEST_NS (UINT64_C(1) << 60)

static uint64_t length_ns(const struct slices *slices)
{
    return slices->count > 0 ? slices->items[0].end_ns - slices->items[0].start_ns : SHORTEST_NS;
}

static void slices_double(struct slices *slices)
{
    uint64_t longer_ns = 2 * length_ns(slices);
    for (size_t i = 0; i < slices->count; i++) {
        struct slice *slice = &slices->items[i];
        slice->start_ns &= -longer_ns;
        if (i + 1 < slices->count && (slice[1].start_ns & -longer_ns) == slice->start_ns)
            slices_merge(slices, i);
        slice->end_ns = slice->start_ns + longer_ns;
    }
}

static bool is_within_reach(const struct slices *slices, uint64_t at_ns)
{
    uint64_t first_ns = slices->items[0].start_ns;
    uint64_t last_ns = slices->items[slices->count - 1].start_ns;
    uint64_t span_ns = (at_ns > last_ns ? at_ns : last_ns) - (at_ns < first_ns ? at_ns : first_ns);
    return span_ns / length_ns(slices) <= TRACE_SLICES;
}

static struct slice *slice_enter(struct history *history, uint64_t at_ns)
{
    struct slices *slices = &history->slices;
    while (slices->count > 0 && !is_within_reach(slices, at_ns))
        slices_double(slices);
    uint64_t start_ns = at_ns & -length_ns(slices);
    size_t index = slices->count;
    while (index > 0 && slices->items[index - 1].start_ns > start_ns)
        index--;
    if (index > 0 && slices->items[index - 1].start_ns == start_ns)
        return &slices->items[index - 1];
    struct slice slice = {start_ns, start_ns + length_ns(slices),
                          .model.rules = history->open.model.rules};
    return slices_insert(slices, index, slice);
}

void trace_slices_place(struct history *history, uint64_t start_ns, uint64_t end_ns)
{
    struct slices *slices = &history->slices;
    struct slice *open = &history->open;
    for (size_t i = 0; i < open->events.count; i++) {
        struct listed_event *event = open->events.events[i];
        event_sample_add(&slice_enter(history, event->saved.time_ns)->events, event);
    }
    slice_enter(history, start_ns);
    while (length_ns(slices) < end_ns - start_ns && length_ns(slices) < LONGEST_NS)
        slices_double(slices);
    model_add(&slice_enter(history, start_ns)->model, &open->model, NULL);
    struct running_calls running = open->running; /* They wait for the last slice. */
    open->running.count = 0;
    slice_release(open);
    open->running = running;
    for (size_t i = 0; i < slices->count; i++)
        event_sample_settle(&slices->items[i].events);
    while (slices->count > 1 && length_ns(slices) < LONGEST_NS &&
           history_bytes(history) > history->limit_bytes)
        slices_double(slices);
}

void trace_slices_mark_gap(struct history *history, struct gap_time time)
{
    slice_enter(history, time.start_ns);
    slice_enter(history, time.end_ns);
    gap_times_add(&history->gaps, time);
}

void trace_slices_finish(struct history *history)
{
    uint64_t end_ns = slices_end_ns(&history->slices);
    uint64_t at_ns = end_ns > 0 ? end_ns - 1 : 0;
    trace_slices_place(history, at_ns, at_ns);
    slice_add(&history->slices.items[history->slices.count - 1], &history->open);
    slice_release(&history->open);
}
