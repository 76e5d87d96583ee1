/*
 * What a subscriber's queue does from when it is full until it has drained by half.
 *
 * It has some room to spare, of which no process may take more than half of what is left. So one
 * that floods soon has its rows dropped, and a quiet one loses nothing. What is dropped is
 * counted, in one gap for each thread, cause and unit.
 */
#pragma once

#include "daemon/base/quota.h"
#include "proto/trace/record.h"

/* Zero it, and set `quota`. */
struct overflow {
    struct quota *quota;
    size_t resume_bytes; /* It ends when the queue is shorter than this. 0 if there is none. */
    size_t spare_bytes;
    struct id_map shares; /* By proc. */
    size_t gap_count;
};

static inline bool overflow_is_on(const struct overflow *overflow)
{
    return overflow->resume_bytes > 0;
}

/* The part of a queue that may fill before an overflow begins. The rest is to spare. */
static inline size_t overflow_threshold_bytes(size_t queue_bytes)
{
    return queue_bytes / 4 * 3;
}

/* Does nothing if it has begun. */
void overflow_begin(struct overflow *overflow, size_t queued_bytes);
/* Forgets the gaps that have not been written. */
void overflow_end(struct overflow *overflow);

bool overflow_has_room(const struct overflow *overflow, uint32_t proc);
void overflow_take_room(struct overflow *overflow, uint32_t proc, size_t size_bytes);
void overflow_merge_gap(struct overflow *overflow, uint32_t proc, const struct gap *gap);

/* Append `gap` frames and forget them: those of one process, or of all. */
void overflow_write_gaps(struct overflow *overflow, uint32_t proc, struct buffer *out);
void overflow_write_all_gaps(struct overflow *overflow, struct buffer *out);
