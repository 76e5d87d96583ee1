/* Adds up gaps. Records and calls are counted apart. A zeroed struct has lost nothing. */
#pragma once

#include "proto/frames/frame_reader.h"
#include "xrayctl/base/text.h"

struct loss {
    uint64_t gaps, records, calls;
    bool uncounted; /* The size of some gap is unknown. */
};

/* The last is for causes that are newer than this program. */
struct losses {
    struct loss by_cause[GAP_CAUSE_COUNT + 1];
};

/* Takes a `gap` frame. */
void losses_add_gap(struct losses *losses, const struct frame *frame);
void losses_add(struct losses *into, const struct losses *from);
/* Over all causes. */
struct loss losses_sum(const struct losses *losses);

/* Appends "1,204 records and 3 calls". */
void loss_put_amount(struct loss loss, struct buffer *out);
/* Appends "1,204 records lost in 2 gaps (producer-overflow)". There must be a gap. */
void losses_describe(const struct losses *losses, struct buffer *out);
