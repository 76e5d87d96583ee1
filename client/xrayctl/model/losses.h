/* Adds up gaps, for the views that sum a trace up. A zeroed struct has lost nothing. */
#pragma once

#include "proto/frames/frame_reader.h"
#include "xrayctl/base/text.h"

struct losses {
    uint64_t gaps;
    uint64_t records;
    uint64_t calls;
    bool has_unknown;
    unsigned causes; /* A bit for each enum gap_cause. */
};

/* Takes a `gap` frame of the `stats` view. */
void losses_add(struct losses *losses, const struct frame *frame);
/* Appends "1,204 records lost in 2 gaps (producer-overflow)". There must be a gap. */
void losses_describe(const struct losses *losses, struct buffer *out);
