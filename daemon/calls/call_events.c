#include "daemon/calls/call_events.h"

void call_events_take(struct call_batch *batch, uint32_t start, const struct record_batch *records,
                      const struct record *record)
{
    batch->events[batch->event_count] =
        (struct call_event){*record, records->extras[record->extra], NULL,
                            batch->events_forgotten + batch->event_count, start};
    batch->event_count++;
}

/* Marks the events that an open call keeps, newest first. Returns how many there are. */
static size_t events_choose(const struct call_stack *stack, const struct call_batch *batch,
                            bool *kept)
{
    size_t count = 0;
    size_t bytes = 0;
    size_t depth = stack->depth;
    for (size_t i = batch->event_count; i-- > 0;) {
        while (depth > 0 && stack->calls[depth - 1].start.first_event > i)
            depth--;
        size_t size_bytes = batch->events[i].payload.size_bytes;
        kept[i] = depth > 0 && i - stack->calls[depth - 1].start.first_event < CALL_EVENTS_MAX &&
                  count < THREAD_EVENTS_MAX && bytes + size_bytes <= THREAD_EVENTS_MAX_BYTES;
        count += kept[i];
        bytes += kept[i] ? size_bytes : 0;
    }
    return count;
}

void call_events_save(struct call_stack *stack, const struct call_batch *batch, struct quota *quota)
{
    bool kept[THREAD_EVENTS_MAX + RECORD_BATCH_MAX];
    size_t count = batch->event_count;
    stack->events = quota_grow(quota, stack->events, &stack->event_capacity,
                               events_choose(stack, batch, kept), sizeof *stack->events);
    stack->events_logged = batch->events_forgotten + count;
    stack->event_count = 0;

    size_t depth = 0;
    for (size_t i = 0; i <= count; i++) {
        for (; depth < stack->depth && stack->calls[depth].start.first_event == i; depth++)
            stack->calls[depth].start.first_event = (uint16_t)stack->event_count;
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

uint64_t call_batch_event_bytes(const struct call_batch *batch)
{
    uint64_t bytes_before[THREAD_EVENTS_MAX + RECORD_BATCH_MAX + 1];
    bytes_before[0] = 0;
    for (size_t i = 0; i < batch->event_count; i++)
        bytes_before[i + 1] = bytes_before[i] + batch->events[i].payload.size_bytes;

    uint64_t bytes = 0;
    for (const struct call *call = batch->calls; call < batch->calls + batch->count; call++) {
        size_t first = batch->starts[call->start].first_event;
        bytes += bytes_before[first + call_event_count(batch, call)] - bytes_before[first];
    }
    return bytes;
}
