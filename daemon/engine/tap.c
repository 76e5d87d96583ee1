#include "engine/tap.h"

#include "engine/feed.h"
#include "engine/lens.h"
#include "engine/recorder.h"
#include "engine/sieve.h"
#include "proto/frames/rows.h"

/* What an ordinary filter takes, with room to spare: see cost.h. */
enum {
    FREE_NS_PER_BATCH = 20000,
    FREE_NS_PER_ROW = 100,
    FREE_NS_PER_NAME = 2000,
    NAMES_PER_CHARGE = 64,
};

static void names_judge(struct tap *tap, size_t slot_count)
{
    for (size_t slot = tap->known_slots; slot < slot_count && !tap->feed->is_refused;) {
        uint64_t start_ns = cost_clock_ns();
        for (size_t end = slot + NAMES_PER_CHARGE; slot < end && slot < slot_count; slot++)
            if (slot == 0 || tap->lens->selected[slot])
                sieve_judge_slot(tap, (uint32_t)slot);
        tap->feed->is_refused = cost_charge(tap->feed, cost_clock_ns() - start_ns,
                                            NAMES_PER_CHARGE * FREE_NS_PER_NAME) == COST_EXCESSIVE;
    }
}

static void slots_judge(struct tap *tap, size_t slot_count)
{
    if (!tap->passes_all) {
        tap->functions = quota_grow(&tap->process->quota, tap->functions, &tap->function_capacity,
                                    slot_count, sizeof *tap->functions);
        names_judge(tap, slot_count);
    }
    tap->known_slots = slot_count;
}

void tap_open(struct feed *feed, struct process *process)
{
    if (!peer_may_see(&feed->viewer, process->peer->identity.uid) || feed->query.op == OP_SNAPSHOT)
        return;
    struct tap *tap = quota_alloc(&process->quota, sizeof *tap);
    tap->feed = feed;
    tap->process = process;
    list_init(&tap->feed_link);
    list_init(&tap->process_link);
    list_init(&tap->lens_link);
    list_append(&feed->taps, &tap->feed_link);
    list_append(&process->taps, &tap->process_link);

    tap->subject = sieve_process_subject(feed->filter, process);
    enum verdict verdict = filter_evaluate(feed->filter, &tap->subject);
    tap->passes_all = verdict == VERDICT_YES;
    if (verdict != VERDICT_NO) {
        lens_join(tap);
        slots_judge(tap, tap->lens->selected_count);
    }
    recorder_open_tap(tap);
    tap_write_introduction(tap, &feed->engine->scratch.frame);
    feed_send(feed);
    feed_check_filter(feed);
}

void tap_close(struct tap *tap)
{
    struct quota *quota = &tap->process->quota;
    if (tap->lens)
        lens_leave(tap);
    tap_report(tap);
    recorder_close_tap(tap);
    list_remove(&tap->feed_link);
    list_remove(&tap->process_link);
    quota_free(quota, tap->functions);
    quota_free(quota, tap->candidates);
    quota_free(quota, tap);
}

/* A muted function is no longer selected, but a `muted` frame mentions it. */
static bool slot_is_named(const struct tap *tap, size_t slot)
{
    uint64_t work = 0;
    return tap->lens->selected[slot] ||
           (slot > 0 && tap->lens->muted_frames.size > 0 &&
            query_chooses(&tap->feed->query, function_name(&tap->process->functions.slots[slot]),
                          &work));
}

/* Leaves out functions that the feed does not choose, since no row will mention them. */
static void names_write(const struct tap *tap, size_t from, size_t to, struct buffer *out)
{
    const struct function *slots = tap->process->functions.slots;
    for (size_t slot = from; slot < to;) {
        size_t start = out->size;
        struct open_frame frame = frame_begin_names(out, tap->process->origin.proc);
        for (; slot < to && out->size - start < FRAME_FULL_BYTES; slot++) {
            const struct function *function = &slots[slot];
            if (!slot_is_named(tap, slot))
                continue;
            row_write_name(out, function->id, function_name(function),
                           function->symbol ? function->symbol->address : 0);
            frame.row_count++;
        }
        frame_end(out, &frame);
        if (frame.row_count == 0)
            out->size = start;
    }
}

void tap_write_introduction(const struct tap *tap, struct buffer *out)
{
    const struct process *process = tap->process;
    const struct lens *lens = tap->lens;
    process_write_introduction(process, out);
    if (!lens)
        return;
    process_write_warnings(process, out);
    if (query_has_globs(&tap->feed->query) && lens->wanted_count == 0 &&
        functions_count(&process->functions) > 0)
        frame_write_warning(out, process->origin, "no-match",
                            "none of its functions matches; `xrayctl functions` lists them");
    names_write(tap, 0, tap->known_slots, out);
    buffer_append(out, lens->muted_frames.data, lens->muted_frames.size);
}

static void slots_learn(struct tap *tap, size_t slot_count)
{
    struct buffer *frame = &tap->feed->engine->scratch.frame;
    names_write(tap, tap->known_slots, slot_count, frame);
    if (frame->size > 0)
        feed_send(tap->feed);
    slots_judge(tap, slot_count);
    feed_check_filter(tap->feed);
}

/* Nested calls share their events, so one batch of them can have a filter read far more than came.
 */
enum { EXAMINED_MAX_BYTES = 256 << 20 };

/* All else in a filter is worked out once for each function, or takes a few ns. */
static bool examines_events(const struct tap *tap)
{
    return !tap->passes_all && filter_fields(tap->feed->filter) & (FILTER_DATA | FILTER_EVENT_TYPE);
}

/* Returns false if the feed has had its share of time, or would take it at once: the rows are lost.
 */
static bool rows_are_afforded(struct tap *tap, uint32_t pid, uint32_t tid, size_t count,
                              uint64_t examined_bytes)
{
    if (cost_level(tap->feed) == COST_FAIR &&
        (examined_bytes <= EXAMINED_MAX_BYTES || tap->feed->engine->limits.lossless))
        return true;
    struct gap gap = {.pid = pid, .tid = tid, .lost = count, .cause = GAP_LIMIT};
    feed_send_gap(tap->feed, tap->process->origin.proc, &gap);
    return false;
}

static void rows_charge(struct tap *tap, uint64_t start_ns, size_t count)
{
    cost_charge(tap->feed, cost_clock_ns() - start_ns, FREE_NS_PER_BATCH + count * FREE_NS_PER_ROW);
}

void tap_take_records(struct tap *tap, const struct delivery *delivery)
{
    const struct view *view = tap->feed->view;
    const struct record_batch *batch = delivery->batch;
    if (tap->known_slots < tap->lens->selected_count)
        slots_learn(tap, tap->lens->selected_count);
    if (!view->take_records || tap->feed->is_refused)
        return;
    if (view->scope != FILTER_RECORDS || delivery->event_count == 0 || !examines_events(tap)) {
        view->take_records(tap, delivery);
    } else if (rows_are_afforded(tap, batch->pid, batch->tid, batch->count, 0)) {
        uint64_t start_ns = cost_clock_ns();
        view->take_records(tap, delivery);
        rows_charge(tap, start_ns, batch->count);
    }
}

void tap_take_calls(struct tap *tap, const struct call_batch *batch)
{
    const struct view *view = tap->feed->view;
    if (!view->take_calls || tap->feed->is_refused)
        return;
    if (batch->event_count == 0 || !examines_events(tap)) {
        view->take_calls(tap, batch);
    } else if (rows_are_afforded(tap, batch->pid, batch->tid, batch->count,
                                 call_batch_event_bytes(batch))) {
        uint64_t start_ns = cost_clock_ns();
        view->take_calls(tap, batch);
        rows_charge(tap, start_ns, batch->count);
    }
}

void tap_report(struct tap *tap)
{
    if (tap->feed->view->report)
        tap->feed->view->report(tap);
}
