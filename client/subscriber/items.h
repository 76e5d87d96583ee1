/* Presents a frame as the items of <xrayd/subscriber.h>. A zeroed struct is ready for use. */
#pragma once

#include "proto/base/buffer.h"
#include "subscriber/catalog.h"
#include "subscriber/xrayd/subscriber.h"

/* Room for one item and what it points to. */
struct item_space {
    struct xrayd_item item;
    struct xrayd_process process;
    struct xrayd_record record;
    struct xrayd_call call;
    struct xrayd_stats stats;
    struct xrayd_interval interval;
    struct buffer buckets;
    struct buffer values;
    struct buffer stack;
    struct buffer tree;
    struct buffer events;
    struct buffer event_pointers;
};

size_t items_count(const struct frame *frame);
/* The result lasts as long as the frame, and until the next call. NULL when out of memory. */
const struct xrayd_item *items_get(struct item_space *space, struct process *process,
                                   const struct frame *frame, size_t index);
void items_release(struct item_space *space);
