#include "daemon/publish/row_views.h"

#include "daemon/analysis/encoding.h"
#include "daemon/publish/observation.h"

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
    .take_records = records_take,
};

const struct view CALLS_VIEW = {
    .scope = FILTER_CALLS,
    .unit = GAP_CALLS,
    .is_shareable = true,
    .take_calls = calls_take,
};
