#include "xrayctl/source/nats/contents.h"

#include <string.h>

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
