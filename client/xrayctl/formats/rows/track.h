/* One thread or fiber on a timeline. Viewers need its slices to nest, and each that begins to end.
 */
#pragma once

#include "proto/trace/pairing.h"
#include "xrayctl/formats/rows/trace_events.h"

/* Set the first five members and `open.pairing`, and zero the rest. Release it when done. */
struct track {
    struct trace_events *events;
    struct process *process;
    uint32_t pid, tid;
    uint32_t fiber; /* If not 0, the track is that of this fiber, and `tid` is made up. */
    uint64_t latest_ns;
    struct entry_stack open;
    size_t unopened; /* Entries beyond CALL_DEPTH_MAX that have not had their exits. */
    struct buffer
        slices; /* The latest calls that lie in no other so far, as a struct slice each. */
};

void track_release(struct track *track);

/* Writes the names of its process and thread. */
void track_introduce(const struct track *track);
/* `kind` is "process_name" or "thread_name". */
void track_put_name(const struct track *track, const char *kind, const char *name);
void track_put_record(struct track *track, const struct record_row *row);
void track_put_call(struct track *track, const struct call_row *call);
/* Ends all its open slices. `end` says why. */
void track_close(struct track *track, const char *end);
/* Ends those of the functions that were muted at that time, since their exits never come. */
void track_close_muted(struct track *track, uint64_t muted_ns);
