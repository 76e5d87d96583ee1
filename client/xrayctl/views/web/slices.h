/* Stretches of time, or slices, each with all that happened in it. A zeroed struct has none. */
#pragma once

#include "xrayctl/model/model.h"
#include "xrayctl/views/web/event_sample.h"

enum { SLICES_MAX = 360, RUNNING_CALLS_KEPT = 30 };

struct slice {
    uint64_t start_ns, end_ns;
    uint64_t observed_ns; /* Less than its length if the source was down. */
    bool has_gap;
    struct model model;
    struct event_sample events;
    struct slow_call *running[RUNNING_CALLS_KEPT]; /* The oldest calls that were open at its end. */
};

struct slices {
    struct slice items[SLICES_MAX + 1]; /* The oldest first. */
    size_t count;
    bool trimmed; /* Some were dropped. */
};

/* Adds all but the times. The running calls become those of `from`, which is the later. */
void slice_add(struct slice *into, const struct slice *from);
size_t slice_bytes(const struct slice *slice);
/* Keeps what it refers to from the name table's next sweep. */
void slice_mark(const struct slice *slice);
/* Leaves it empty, with its model's rules. */
void slice_release(struct slice *slice);

/* There must be room. */
struct slice *slices_insert(struct slices *slices, size_t index, struct slice slice);
void slices_remove(struct slices *slices, size_t index);
/* Makes one slice of that one and the next. */
void slices_merge(struct slices *slices, size_t index);
/* The end of the last slice, or 0. */
uint64_t slices_end_ns(const struct slices *slices);
size_t slices_bytes(const struct slices *slices);
void slices_mark(const struct slices *slices);
void slices_release(struct slices *slices);
