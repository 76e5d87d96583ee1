/*
 * The series of functions and events, by process name. None is ever removed, so none goes back.
 * Once the limit is reached, what is new adds to a series whose labels are both "(other)".
 * It uses each process's `user`. Exits when out of memory.
 */
#pragma once

#include "proto/base/buffer.h"
#include "subscriber/catalog.h"
#include "xrayctl/base/key_map.h"

/* Entries in order of arrival, by their labels. */
struct series_family {
    struct key_map index;
    struct series_entry *first, *last;
};

/* A zeroed struct, with `limit` set, is empty. */
struct series {
    uint64_t limit;
    uint64_t count; /* As Prometheus counts series: each bucket is one. */
    struct series_family functions, events;
    uint64_t overflow_calls, overflow_events;
    uint64_t untimed_calls;
    uint64_t processes; /* Those that are running. */
    struct buffer labels;
};

/* Takes every frame that is about a process. */
void series_add(struct series *series, struct process *process, const struct frame *frame);
void series_forget(struct series *series, struct process *process);
void series_write(struct series *series, struct buffer *out);
void series_release(struct series *series);
