#include "daemon/publish/held_calls.h"

enum { HELD_MAX = 256, HELD_MAX_BYTES = 1 << 20 };

static void call_remove(struct held_calls *held, size_t index, bool is_sent)
{
    struct held_call *call = &held->calls[index];
    struct recipients *recipients = observation_recipients(held->observation);
    quota_set(&held->observation->process->quota, &held->frame_bytes,
              held->frame_bytes - call->frame.capacity);
    if (is_sent)
        recipients_send_rows(recipients, &call->frame, call->rows);
    else
        recipients_count_filtered(recipients, 1);
    buffer_release(&call->frame);
    memmove(call, call + 1, (--held->count - index) * sizeof *call);
}

void held_calls_add(struct held_calls *held, struct held_call call)
{
    struct quota *quota = &held->observation->process->quota;
    held->calls = quota_grow(quota, held->calls, &held->capacity, held->count + 1, sizeof call);
    held->calls[held->count++] = call;
    quota_set(quota, &held->frame_bytes, held->frame_bytes + call.frame.capacity);
    if (held->count > HELD_MAX || held->frame_bytes > HELD_MAX_BYTES)
        held_calls_send_older(held, UINT64_MAX);
}

void held_calls_drop_inside(struct held_calls *held, struct nesting outer)
{
    for (size_t i = held->count; i-- > 0;) {
        struct nesting inner = held->calls[i].nesting;
        if (inner.outermost_key == outer.outermost_key && inner.start_tsc >= outer.start_tsc)
            call_remove(held, i, false);
    }
}

void held_calls_send_ended(struct held_calls *held, const struct call_batch *batch)
{
    const bool *explained = held->observation->observer.selection->explained.chosen;
    for (const struct call *call = batch->calls;
         held->count > 0 && call < batch->calls + batch->count; call++) {
        for (size_t i = 0; explained[call->ordinal] && i < held->count;) {
            if (held->calls[i].nesting.outermost_key == call_key(batch, call->start))
                call_remove(held, i, true);
            else
                i++;
        }
    }
}

void held_calls_send_older(struct held_calls *held, uint64_t ms)
{
    while (held->count > 0 && held->calls[0].since_ms < ms)
        call_remove(held, 0, true);
}

void held_calls_release(struct held_calls *held)
{
    while (held->count > 0)
        call_remove(held, held->count - 1, false);
    quota_free(&held->observation->process->quota, held->calls);
}
