/* Stretches of time, or slices, each with all that happened in it. A zeroed struct has none. */
#pragma once

#include "xrayctl/model/model.h"
#include "xrayctl/views/web/event_sample.h"
#include "xrayctl/views/web/running.h"

enum { SLICES_MAX = 360 };

struct slice {
    uint64_t start_ns, end_ns;
    uint64_t observed_ns; /* Less than its length if the source was down. */
    /* For how long each process was observed, and any of each program. By id: a uint64_t. */
    struct id_map presence;
    struct model model;
    struct event_sample events;
    struct running_calls running; /* At its end. */
};

struct slices {
    struct slice items[SLICES_MAX + 1]; /* The oldest first. */
    size_t count;
    bool trimmed; /* Some were dropped. */
};

/* The id of the program with this name, in `presence`. */
uint64_t slice_program_id(const char *name);
/* Finds the time, or adds one of 0. */
uint64_t *slice_presence(struct slice *slice, uint64_t id);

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
