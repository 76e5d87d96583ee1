#include "engine/views.h"

#include "engine/feed.h"
#include "engine/recorder.h"
#include "engine/sieve.h"
#include "engine/snapshot.h"
#include "engine/stats.h"
#include "proto/filter/payload.h"
#include "proto/frames/rows.h"

void view_write_record(const struct tap *tap, const struct record *record,
                       const struct record_extra *extra, struct buffer *out)
{
    const struct event_type *type = process_event_type(tap->process, record);
    struct buffer *value = &tap->feed->engine->scratch.value;
    buffer_clear(value);
    bool decoded = type && payload_decode(type->encoding, extra->data, extra->size_bytes, value);
    row_write_record(out, record, extra, decoded && !value->failed ? value : NULL);
}

/* Writes the picks from `first` on, and returns how many: one, or a run of plain records. */
static size_t records_write(const struct tap *tap, const struct record_batch *batch,
                            struct picks picks, size_t first, struct buffer *out)
{
    const struct record *record = &batch->records[picks.indices[first]];
    if (row_is_plain(record))
        return row_write_plain_records(out, record,
                                       picks.count == batch->count ? picks.count - first : 1);
    bool has_extra = record->kind >= RECORD_ENTER_ARG;
    view_write_record(tap, record, has_extra ? &batch->extras[record->extra] : NULL, out);
    return 1;
}

static void records_take(struct tap *tap, const struct delivery *delivery)
{
    const struct record_batch *batch = delivery->batch;
    struct frame_origin origin = {tap->process->origin.proc, batch->pid};
    struct buffer *out = &tap->feed->engine->scratch.frame;
    struct picks picks = sieve_records(tap, delivery);

    size_t done = 0;
    while (done < picks.count && feed_has_room(tap->feed, origin.proc)) {
        struct open_frame frame = frame_begin_records(out, origin, batch->tid, batch->cpu);
        size_t first = done;
        while (done < picks.count && out->size < FRAME_FULL_BYTES)
            done += records_write(tap, batch, picks, done, out);
        frame.row_count = (uint32_t)(done - first);
        frame_end(out, &frame);
        feed_send_rows(tap->feed, origin, batch->tid, frame.row_count);
    }
    if (done < picks.count)
        feed_lose_rows(tap->feed, origin, batch->tid, picks.count - done);
}

void view_write_call(const struct tap *tap, const struct call_batch *batch, const struct call *call,
                     struct buffer *out)
{
    const struct function *functions = tap->process->functions.slots;
    const struct call_frame *frame = &batch->frames[call->frame];

    uint32_t stack[CALL_FRAMES_MAX];
    size_t outermost = CALL_FRAMES_MAX;
    for (const struct call_frame *caller = &batch->frames[frame->parent];
         tap_sees_frame(tap, caller); caller = &batch->frames[caller->parent])
        stack[--outermost] = functions[caller->slot].id;

    struct row_call row = {
        .func_id = functions[call->slot].id,
        .start_ns = timebase_time_ns(&tap->process->timebase, frame->start_tsc),
        .duration_ns = call->duration_ns,
        .self_ns = call->self_ns,
        .end = call->end,
        .cpu = batch->cpu,
        .arg0 = frame->has_arg0 ? &frame->arg0 : NULL,
        .stack = stack + outermost,
        .depth = CALL_FRAMES_MAX - outermost,
        .event_count = call_event_count(batch, call),
    };
    row_begin_call(out, &row);
    const struct call_event *events = &batch->events[frame->first_event];
    for (size_t i = 0; i < row.event_count; i++)
        view_write_record(tap, &events[i].record, &events[i].payload, out);
    row_end_call(out, call_events_logged(batch, call) - row.event_count);
}

static void calls_take(struct tap *tap, const struct call_batch *batch)
{
    struct frame_origin origin = {tap->process->origin.proc, batch->pid};
    struct buffer *out = &tap->feed->engine->scratch.frame;
    struct picks picks = sieve_calls(tap, batch);

    size_t done = 0;
    while (done < picks.count && feed_has_room(tap->feed, origin.proc)) {
        struct open_frame frame = frame_begin_calls(out, origin, batch->tid);
        for (; done < picks.count && out->size < FRAME_FULL_BYTES; done++, frame.row_count++)
            view_write_call(tap, batch, &batch->calls[picks.indices[done]], out);
        frame_end(out, &frame);
        feed_send_rows(tap->feed, origin, batch->tid, frame.row_count);
    }
    if (done < picks.count)
        feed_lose_rows(tap->feed, origin, batch->tid, picks.count - done);
}

const struct view *view_find(enum query_view view)
{
    static const struct view views[VIEW_COUNT] = {
        [VIEW_RECORDS] = {.scope = FILTER_RECORDS, .take_records = records_take},
        [VIEW_CALLS] = {.scope = FILTER_CALLS, .take_calls = calls_take},
        [VIEW_STATS] = {FILTER_CALLS, stats_take_records, stats_take_calls, stats_report},
        [VIEW_FUNCTIONS] = {.scope = FILTER_FUNCTIONS},
        [VIEW_SNAPSHOT] = {FILTER_CALLS, recorder_take_records, snapshot_take_calls, NULL},
    };
    return &views[view];
}
