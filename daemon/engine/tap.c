#include "engine/tap.h"

#include "engine/feed.h"
#include "engine/lens.h"
#include "engine/recorder.h"
#include "engine/sieve.h"
#include "proto/rows.h"

static void slots_judge(struct tap *tap, size_t slot_count)
{
    if (!tap->passes_all) {
        tap->functions = quota_grow(&tap->process->quota, tap->functions, &tap->function_capacity,
                                    slot_count, sizeof *tap->functions);
        for (size_t slot = tap->known_slots; slot < slot_count; slot++)
            if (slot == 0 || tap->lens->selected[slot])
                sieve_judge_slot(tap, (uint32_t)slot);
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

/* Leaves out functions that the feed does not choose, since no row will mention them. */
static void names_write(const struct tap *tap, size_t from, size_t to, struct buffer *out)
{
    const struct function *slots = tap->process->functions.slots;
    for (size_t slot = from; slot < to;) {
        size_t start = out->size;
        struct open_frame frame = frame_begin_names(out, tap->process->origin.proc);
        for (; slot < to && out->size - start < FRAME_FULL_BYTES; slot++) {
            const struct function *function = &slots[slot];
            if (slot == 0 || !query_chooses(&tap->feed->query, function_name(function)))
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
    buffer_append(out, process->warnings.data, process->warnings.size);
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
}

void tap_take_records(struct tap *tap, const struct delivery *delivery)
{
    if (tap->known_slots < tap->lens->selected_count)
        slots_learn(tap, tap->lens->selected_count);
    if (tap->feed->view->take_records)
        tap->feed->view->take_records(tap, delivery);
}

void tap_take_calls(struct tap *tap, const struct call_batch *batch)
{
    if (tap->feed->view->take_calls)
        tap->feed->view->take_calls(tap, batch);
}

void tap_report(struct tap *tap)
{
    if (tap->feed->view->report)
        tap->feed->view->report(tap);
}
