#include "xrayctl/source/nats/contents.h"

#include <string.h>

struct visit {
    mention_handler *handler;
    void *context;
};

static void mention(struct visit visit, enum mention kind, uint32_t id)
{
    if (kind == MENTION_FUNCTION || id != FRAME_NONE)
        visit.handler(visit.context, kind, id);
}

static void mention_record(struct visit visit, const struct record_row *row)
{
    if (row->kind == RECORD_TYPED_EVENT)
        mention(visit, MENTION_EVENT_TYPE, row->id);
    else if (row->kind != RECORD_CUSTOM_EVENT)
        mention(visit, MENTION_FUNCTION, row->id);
}

static void mention_call(struct visit visit, const struct call_row *call)
{
    mention(visit, MENTION_FUNCTION, call->func_id);
    for (size_t i = 0; i < call->depth; i++)
        mention(visit, MENTION_FUNCTION, call->stack[i]);
    for (size_t i = 0; i < call->event_count; i++)
        mention_record(visit, &call->events[i]);
}

static void mention_row(struct visit visit, const struct frame *frame, size_t index)
{
    switch (frame->type) {
    case FRAME_RECORDS:
        mention_record(visit, &frame->records[index]);
        break;
    case FRAME_CALLS:
        mention_call(visit, &frame->calls[index]);
        break;
    case FRAME_STATS:
        mention(visit, MENTION_FUNCTION, frame->stats[index].func_id);
        mention(visit, MENTION_THREAD, frame->stats[index].tid);
        break;
    case FRAME_PATHS:
        mention(visit, MENTION_FUNCTION, frame->paths[index].func_id);
        break;
    case FRAME_MUTED:
        mention(visit, MENTION_FUNCTION, frame->muted[index]);
        break;
    default:
        break;
    }
}

void contents_mention(const struct frame *frame, mention_handler *handler, void *context)
{
    struct visit visit = {handler, context};
    mention(visit, MENTION_THREAD, frame->tid);
    for (size_t i = 0; i < frame->count; i++)
        mention_row(visit, frame, i);
    for (size_t i = 0; frame->type == FRAME_STATS && i < frame->events.count; i++)
        mention(visit, MENTION_EVENT_TYPE, frame->events.rows[i].event_type);
}

uint64_t contents_rows(const struct frame *frame, const char *view)
{
    if (frame->type == FRAME_GAP) {
        bool counts_rows = frame->gap.cause == GAP_SUBSCRIBER_OVERFLOW;
        return counts_rows && frame->gap.lost != GAP_LOST_UNKNOWN ? frame->gap.lost : 0;
    }
    if (frame->type == FRAME_RECORDS || frame->type == FRAME_CALLS)
        return strcmp(view, "stats") == 0 ? 0 : frame->count;
    uint64_t calls = 0;
    for (size_t i = 0; frame->type == FRAME_STATS && i < frame->count; i++)
        calls += frame->stats[i].count;
    return calls;
}

enum gap_unit contents_unit(const char *view)
{
    return strcmp(view, "records") == 0 ? GAP_RECORDS : GAP_CALLS;
}
