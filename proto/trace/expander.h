/*
 * The TraceExpander: turns FDR records, split anywhere, into batches of whole records.
 *
 * This header is its face for a live producer, whose threads each send one endless stream of
 * version 5 records. One expander serves them all, a delivery at a time. For a trace with a
 * header and buffers, see trace_reader.h.
 */
#pragma once

#include "proto/trace/wait_split.h"

/*
 * Room for one batch. It holds nothing between calls, so all the expanders and trace readers
 * of a thread may share one.
 */
struct batch_space;

struct batch_space *batch_space_new(void);
void batch_space_free(struct batch_space *space);

/* What carries over from one of a thread's deliveries to the next. */
struct expander_thread {
    uint32_t pid;
    uint32_t tid;
    uint32_t cpu;
    uint64_t base_tsc;
    uint64_t dropped; /* The highest count of dropped records that a gap has reported. */
    uint32_t spared;  /* What a note has said of the next gaps: see struct gap. */
    bool unwound;     /* A note has said so of the next exit. */
    struct thread_state state;
    uint64_t period_count;
    struct wait_group wait_group; /* For the caller to set, between deliveries. */
};

struct expander;

/* Copies `sink` and borrows `space`. Returns NULL when out of memory. */
struct expander *expander_new(const struct trace_sink *sink, struct batch_space *space);
void expander_free(struct expander *expander);

/*
 * Starts a delivery. `thread` is borrowed until expander_end(). Its pid and tid stay as they
 * are, whatever the records claim.
 */
void expander_begin(struct expander *expander, struct expander_thread *thread);

/*
 * Both return NULL, or why the bytes are not FDR. The records before the fault have then been
 * delivered, and the expander is of use again after the next expander_begin().
 */
const char *expander_feed(struct expander *expander, const uint8_t *bytes, size_t size);
/* Lets the held record go, then reports a gap if `dropped` is news. */
const char *expander_end(struct expander *expander, uint64_t dropped);

/* What it has allocated for a payload that arrived in pieces, and for values that wait. */
size_t expander_memory_bytes(const struct expander *expander);
