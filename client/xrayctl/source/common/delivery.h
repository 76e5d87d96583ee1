/* Counts what a source has delivered, so that losses and an empty result can be explained. */
#pragma once

#include "subscriber/catalog.h"
#include "xrayctl/base/options.h"
#include "xrayctl/model/losses.h"

#define DELIVERY_HIDDEN                                                                            \
    "Other users' processes are connected. To see them, use sudo, or join the group that "         \
    "xrayd.conf names as admin_group"

struct delivery {
    uint64_t processes;
    uint64_t rows;
    uint64_t filtered;
    struct losses overflows; /* Gaps of a process or a view that could not keep up. */
    bool explained;          /* A warning or a gap has already said what is wrong. */
    bool has_map;            /* Some process has instrumented functions that are known. */
    bool has_records;        /* Some process had sent records when it ended. */
    bool has_ended;          /* Some process has. */
    bool damaged;
    bool hidden;        /* There are processes that the user may not see. */
    bool lacks_names;   /* A process with no map has had records, or its map was refused. */
    uint64_t unmatched; /* Processes in which --functions and --skip left nothing. */
};

static inline bool gap_is_overflow(const struct frame *frame)
{
    if (frame->type != FRAME_GAP)
        return false;
    bool was_shed = frame->gap.cause == GAP_LIMIT && frame->tid == ID_NONE && !frame->gap.detail;
    return was_shed || frame->gap.cause == GAP_PRODUCER_OVERFLOW ||
           frame->gap.cause == GAP_SUBSCRIBER_OVERFLOW;
}

/* Of one process, which is no news: the daemon says itself if a name matches in none. */
static inline bool warning_is_no_match(const struct frame *frame)
{
    return frame->type == FRAME_WARNING && frame->proc != ID_NONE &&
           strcmp(frame->notice.code, "no-match") == 0;
}

void delivery_add(struct delivery *delivery, const struct frame *frame);
/* Why a subscription that has ended gave nothing. NULL if it gave something, or has said why. */
const char *delivery_explain(const struct delivery *delivery, const struct options *options,
                             const struct request *request);
