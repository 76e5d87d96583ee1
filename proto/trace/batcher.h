/*
 * Gathers one thread's records into batches for a sink. The last entry stays open, since
 * arguments may follow it: in the next piece of input, even.
 */
#pragma once

#include "proto/base/buffer.h"
#include "proto/trace/captured.h"
#include "proto/trace/expander.h"

struct batch_space {
    struct record records[RECORD_BATCH_MAX];
    struct record_extra extras[RECORD_BATCH_MAX];
    uint64_t args[RECORD_BATCH_MAX * RECORD_ARGS_MAX];
    struct record_extra values[RECORD_BATCH_MAX];
    uint8_t value_bytes[8 * CAPTURED_LIST_MAX_BYTES];
};

struct batcher {
    struct trace_sink sink;
    struct batch_space *space;
    uint32_t pid;
    uint32_t tid;
    uint32_t cpu;
    struct thread_state state;
    size_t count;
    size_t extra_count;
    size_t arg_count;
    size_t value_bytes;

    /* The open entry, while the space is someone else's. */
    bool holding;
    struct record held;
    size_t held_arg_count;
    uint64_t held_args[RECORD_ARGS_MAX];
    struct buffer held_values;
};

/* Delivers all that it has. */
void batcher_flush(struct batcher *batcher);
/* Delivers all but an open entry, and leaves the space until batcher_resume(). */
void batcher_pause(struct batcher *batcher);
void batcher_resume(struct batcher *batcher);

/* Says whose the next records are. */
static inline void batcher_switch(struct batcher *batcher, uint32_t pid, uint32_t tid, uint32_t cpu)
{
    if (pid == batcher->pid && tid == batcher->tid && cpu == batcher->cpu)
        return;
    batcher_flush(batcher);
    batcher->pid = pid;
    batcher->tid = tid;
    batcher->cpu = cpu;
}

/* Ends the batch, and returns the state for the caller to change. */
static inline struct thread_state *batcher_change_state(struct batcher *batcher)
{
    batcher_flush(batcher);
    return &batcher->state;
}

/* Adds a function record, with no arguments yet. */
static inline void batcher_add(struct batcher *batcher, struct record record)
{
    if (batcher->count == RECORD_BATCH_MAX)
        batcher_flush(batcher);
    struct batch_space *space = batcher->space;
    if (record.kind >= RECORD_ENTER_ARG || record.has_values) {
        record.extra = (uint16_t)batcher->extra_count++;
        space->extras[record.extra] = (struct record_extra){space->args + batcher->arg_count, 0};
    }
    space->records[batcher->count++] = record;
}

/* The same, with a copy of a list of values. */
void batcher_add_with_values(struct batcher *batcher, struct record record,
                             const struct buffer *values);
/* Borrows the payload until the next flush or pause. */
void batcher_add_event(struct batcher *batcher, struct record record, const void *payload,
                       size_t size_bytes);
/* Returns NULL, or why the last record cannot take an argument. */
const char *batcher_add_argument(struct batcher *batcher, uint64_t argument);

/* Both come after the records so far. */
void batcher_add_gap(struct batcher *batcher, const struct gap *gap);
void batcher_add_clock(struct batcher *batcher, struct timebase timebase);

/* Tells the sink that ticks are Unix time, if `tsc` shows that the stock runtime had no TSC. */
void batcher_infer_clock(struct batcher *batcher, const struct trace_header *header, uint64_t tsc);
