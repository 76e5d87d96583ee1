/*
 * Writes Trace Event JSON as it comes: the frame around the events, and their times.
 * A zeroed struct, with `out` set, has written nothing.
 */
#pragma once

#include "xrayctl/base/json.h"

struct trace_events {
    struct buffer *out;
    bool has_events;
    bool has_time;
    uint64_t origin_ns; /* Viewers keep times as doubles, which lose nanoseconds of Unix time. */
    uint64_t latest_ns;
    uint64_t async_count;
    struct buffer waiting; /* Marks from before the first time, each with a terminator. */
};

/* Every time passes through here before it is written, and not in the middle of an event. */
void trace_events_note(struct trace_events *events, uint64_t time_ns);
/* Starts an event with its `ph`, `pid` and `tid`. The caller adds other keys and the `}`. */
void trace_events_begin(struct trace_events *events, char phase, uint32_t pid, uint32_t tid);
void trace_events_put_time(struct trace_events *events, uint64_t time_ns);
void trace_events_put_duration(struct trace_events *events, uint64_t duration_ns);
/*
 * Writes an event that has no time of its own: `keys`, as json_key() writes them, at `time_ns`.
 * If that is 0 it takes the latest time, or waits for the first.
 */
void trace_events_mark(struct trace_events *events, const struct buffer *keys, uint64_t time_ns);
/* Completes the document, and releases the timeline. */
void trace_events_finish(struct trace_events *events);
