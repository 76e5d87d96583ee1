#include "rig/rig.h"

#include "../fuzz.h"

enum { UNSEEN, RUNNING, ENDED };

static void check_order(struct rig_peer *subscriber, const struct frame *frame)
{
    REQUIRE(!subscriber->has_ended && frame->type != FRAME_UNKNOWN);
    subscriber->has_ended = frame->type == FRAME_END || frame->type == FRAME_ERROR;
    if (frame->proc >= RIG_PROCESSES || frame->type == FRAME_SNAPSHOT)
        return;
    uint8_t *state = &subscriber->process_states[frame->proc];
    bool stands_alone = frame->type == FRAME_PROCESS || frame->type == FRAME_WARNING;
    REQUIRE(*state == RUNNING || (*state == UNSEEN && stands_alone));
    if (frame->type == FRAME_PROCESS)
        *state = frame->process.ended ? ENDED : RUNNING;
}

static void check_counts(struct rig_peer *subscriber, const struct frame *frame)
{
    if (frame->type == FRAME_SUBSCRIBED) {
        REQUIRE(!subscriber->is_streaming);
        subscriber->is_streaming = true;
        subscriber->counts_rows = strcmp(frame->subscribed.view, "records") == 0 ||
                                  strcmp(frame->subscribed.view, "calls") == 0;
    } else if (frame->type == FRAME_RECORDS || frame->type == FRAME_CALLS) {
        subscriber->rows += frame->count;
    } else if (frame->type == FRAME_GAP && frame->gap.lost != GAP_LOST_UNKNOWN) {
        subscriber->lost[frame->gap.unit] += frame->gap.lost;
    } else if (frame->type == FRAME_END && subscriber->counts_rows) {
        REQUIRE(frame->end.delivered == subscriber->rows);
        REQUIRE(frame->end.lost_records == subscriber->lost[GAP_RECORDS]);
        REQUIRE(frame->end.lost_calls == subscriber->lost[GAP_CALLS]);
        subscriber->accounted = frame->end.delivered + frame->end.filtered + frame->end.lost;
    }
}

void rig_check_frames(struct rig_peer *subscriber, const void *bytes, size_t size)
{
    memcpy(frame_reader_reserve(subscriber->reader, size), bytes, size);
    frame_reader_commit(subscriber->reader, size);
    for (const struct frame *frame; (frame = frame_reader_next(subscriber->reader));) {
        if (!frame_reader_rows(subscriber->reader))
            break;
        check_order(subscriber, frame);
        check_counts(subscriber, frame);
    }
    const char *fault = frame_reader_fault(subscriber->reader);
    if (fault)
        fprintf(stderr, "%s\n", fault);
    REQUIRE(!fault);
}
