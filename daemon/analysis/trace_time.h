/*
 * Cuts a replayed trace's own time into intervals, and finds when its gaps were.
 *
 * The trace's length is not known in advance, so the intervals double as it grows. Each starts at a
 * multiple of its length, which lets a reader add the earlier, shorter ones into the later.
 */
#pragma once

#include "daemon/base/quota.h"

struct time_span {
    uint64_t start_ns, end_ns;
};

/* Zero it, and set the first two. */
struct trace_time {
    struct quota *quota;
    uint64_t intervals_max;
    struct time_span seen;
    uint64_t length_ns;    /* A power of two, or 0 before the first record. */
    uint64_t latest_ns;    /* The end of the latest batch. */
    struct id_map threads; /* How far each has come. */
};

/* Takes a batch of one thread. Returns whether a gap came before it, and sets `gap` if so. */
bool trace_time_add_batch(struct trace_time *time, uint32_t tid, struct time_span batch,
                          struct time_span *gap);
/* Returns the moment at which the gap begins. `tid` may be GAP_ANY_THREAD. */
uint64_t trace_time_add_gap(struct trace_time *time, uint32_t tid);
struct time_span trace_time_interval(const struct trace_time *time, uint64_t at_ns);
void trace_time_release(struct trace_time *time);

static inline bool time_span_has(struct time_span span, uint64_t at_ns)
{
    return at_ns - span.start_ns < span.end_ns - span.start_ns;
}
