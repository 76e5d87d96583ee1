/* One thread on a timeline. Viewers need its slices to nest, and each that begins to end. */
#pragma once

#include "xrayctl/formats/rows/trace_events.h"

/* The first four members are set and the rest zeroed. Release `open` when done. */
struct track {
    struct trace_events *events;
    struct process *process;
    uint32_t pid, tid;
    uint64_t latest_ns;
    struct buffer open; /* Function ids, outermost first. */
    size_t unopened;    /* Entries beyond DEPTH_MAX that have not had their exits. */
};

/* Writes the names of its process and thread. */
void track_introduce(const struct track *track);
/* `kind` is "process_name" or "thread_name". */
void track_put_name(const struct track *track, const char *kind, const char *name);
void track_put_record(struct track *track, const struct record_row *row);
void track_put_call(struct track *track, const struct call_row *call);
/* Ends slices until `depth` are left. `end` says why, unless it is NULL for a plain return. */
void track_close(struct track *track, size_t depth, const char *end);
