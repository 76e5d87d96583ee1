/*
 * Writes Trace Event JSON as it comes: the frame around the events, and their times.
 * A zeroed struct, with `out` set, has written nothing.
 */
#pragma once

#include "xrayctl/core/json.h"

struct timeline {
    struct buffer *out;
    bool has_events;
    bool has_time;
    uint64_t origin_ns; /* Viewers keep times as doubles, which lose nanoseconds of Unix time. */
    uint64_t latest_ns;
    struct buffer waiting; /* Marks from before the first time, each with a terminator. */
};

/* Every time passes through here before it is written, and not in the middle of an event. */
void timeline_note(struct timeline *timeline, uint64_t time_ns);
/* Starts an event with its `ph`, `pid` and `tid`. The caller adds other keys and the `}`. */
void timeline_begin(struct timeline *timeline, char phase, uint32_t pid, uint32_t tid);
void timeline_put_time(struct timeline *timeline, uint64_t time_ns);
void timeline_put_duration(struct timeline *timeline, uint64_t duration_ns);
/*
 * Writes an event that has no time of its own: `keys`, as json_key() writes them, at `time_ns`.
 * If that is 0 it takes the latest time, or waits for the first.
 */
void timeline_mark(struct timeline *timeline, const struct buffer *keys, uint64_t time_ns);
/* Completes the document, and releases the timeline. */
void timeline_finish(struct timeline *timeline);
