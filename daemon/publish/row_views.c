#include "daemon/publish/row_views.h"

#include "daemon/analysis/encoding.h"
#include "daemon/ingest/last_word.h"
#include "daemon/publish/observation.h"

/* So that a recording has the age of a hung call even if the daemon is killed. */
enum { LASTED_TICKS = 1000 / ENGINE_TICK_MS };

static void records_take(struct observation *observation, const struct numbered_batch *batch)
{
    struct recipients *recipients = observation_recipients(observation);
    const struct record_batch *records = batch->records;
    struct frame_rows rows = {
        {observation_origin(observation).proc, records->pid}, records->tid, 0, GAP_RECORDS};
    struct picks picks = observation_pick_records(observation, batch);
    while (picks.count > 0 && recipients_have_room(recipients, rows.origin.proc)) {
        struct buffer out = {0};
        if (observation->subscription->request.states)
            frame_write_state(&out, rows.origin.proc, &records->state);
        rows.count = encode_records(&observation->observer.context, records, picks, &out);
        recipients_send_rows(recipients, &out, rows);
        picks = picks_after(picks, rows.count);
    }
    rows.count = picks.count;
    recipients_lose_rows(recipients, rows);
}

/* An empty interval says how far the records that have been sent reach. */
static void lasted_write(const struct observation *observation, struct buffer *out)
{
    struct process *process = observation->process;
    uint64_t tsc = observation->observer.selection && process->clock ? last_word_tsc(process) : 0;
    uint64_t time_ns = timebase_time_ns(&process->catalog.timebase, tsc);
    if (tsc > 0)
        frame_write_trace_interval(out, process->catalog.origin, time_ns, time_ns, false);
}

static void records_tick(struct subscription *subscription)
{
    if (!subscription->request.states || subscription->publisher->daemon->ticks % LASTED_TICKS != 0)
        return;
    LIST_FOR_EACH (observation, observation, &subscription->observations, link) {
        struct buffer out = {0};
        lasted_write(observation, &out);
        if (out.size > 0)
            recipients_send_rows(&subscription->recipients, &out,
                                 (struct frame_rows){.origin = observation_origin(observation),
                                                     .tid = GAP_ANY_THREAD});
    }
}

static void records_finish(struct subscription *subscription, struct subscriber *subscriber)
{
    struct buffer out = {0};
    LIST_FOR_EACH (observation, observation, &subscription->observations, link)
        if (subscription->request.states)
            lasted_write(observation, &out);
    if (out.size > 0)
        subscriber_send_buffer(subscriber, &out);
}

static void calls_take(struct observation *observation, const struct call_batch *batch)
{
    struct recipients *recipients = observation_recipients(observation);
    struct frame_rows rows = {
        {observation_origin(observation).proc, batch->pid}, batch->tid, 0, GAP_CALLS};
    struct picks picks = observation_pick_calls(observation, batch);
    while (picks.count > 0 && recipients_have_room(recipients, rows.origin.proc)) {
        struct buffer out = {0};
        rows.count = encode_calls(&observation->observer.context, batch, picks, &out);
        recipients_send_rows(recipients, &out, rows);
        picks = picks_after(picks, rows.count);
    }
    rows.count = picks.count;
    recipients_lose_rows(recipients, rows);
}

const struct view RECORDS_VIEW = {
    .scope = FILTER_RECORDS,
    .unit = GAP_RECORDS,
    .is_shareable = true,
    .tick = records_tick,
    .finish = records_finish,
    .take_records = records_take,
};

const struct view CALLS_VIEW = {
    .scope = FILTER_CALLS,
    .unit = GAP_CALLS,
    .is_shareable = true,
    .take_calls = calls_take,
};
