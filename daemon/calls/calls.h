/*
 * The data of pairing, which tracker.h explains: a batch of calls, the stack that keeps what is
 * open between batches, and the tracker that works on both.
 */
#pragma once

#include "daemon/base/quota.h"
#include "daemon/calls/tree.h"
#include "proto/trace/pairing.h"
#include "proto/trace/wait_split.h"

enum {
    /* A call keeps its first events, those of its callees included. */
    CALL_EVENTS_MAX = 256,
    /* All the open calls of a thread keep this much. The oldest events go first. */
    THREAD_EVENTS_MAX = 4096,
    THREAD_EVENTS_MAX_BYTES = 4 << 20,
    /* And this much of their captured values. The innermost calls go without. */
    THREAD_VALUES_MAX_BYTES = 256 << 10,
    /* A loop of tail calls would fill the stack, so those beyond this many stand side by side. */
    TAIL_CHAIN_MAX = 8,

    CALL_STARTS_MAX = 1 + CALL_DEPTH_MAX + RECORD_BATCH_MAX,
};

/* How a call began. Start 0 is no call: it is the parent of the outermost ones. */
struct call_start {
    uint64_t tsc;
    uint32_t ordinal;
    uint32_t parent;
    uint64_t events_before; /* How many the thread had logged. */
    uint32_t generation;
    uint16_t first_event;
    bool has_arg0;
    bool has_values : 1;
    bool has_waits : 1;
    bool has_left : 1;    /* It has made a tail call, and ends when that does. */
    bool end_is_seen : 1; /* Though it ends by a tail call, an exception or longjmp. */
    bool spans_gap : 1;   /* Records of its callees were lost. */
    uint64_t arg0;
};

/* Captured values. Each is a list for captured_next(). */
struct call_values {
    struct record_extra at_entry;
    struct record_extra at_exit;
};

struct open_call {
    uint64_t start_ticks; /* See call_clock.h. */
    uint64_t callees_ns;
    uint32_t ordinal;
    uint32_t start;
};

struct call_event {
    struct record record;
    struct record_extra payload;
    void *owned;     /* The payload's copy, once the event has outlived its batch. */
    uint64_t number; /* How many the thread had logged before it. */
    uint32_t start;  /* Where it was logged, if that was in this batch. */
};

struct call {
    uint64_t duration_ns;
    uint64_t self_ns;
    uint32_t ordinal;
    uint32_t start;
    uint16_t events_end;
    uint8_t end; /* enum call_end */
};

/* Calls of one thread, in the order in which they ended. A parent comes before its children. */
struct call_batch {
    uint32_t pid;
    uint32_t tid;
    uint32_t cpu;
    size_t count;
    size_t start_count;
    size_t depth; /* How many calls are still open: see `open`. */
    size_t event_count;
    uint64_t events_forgotten; /* The thread's earlier events that `events` no longer has. */
    uint64_t unseen_ns; /* For calls that have not ended: the time since their last record. */
    bool measures_waits;
    const struct call_tracker *tracker;
    struct call_stack *stack; /* As it was before the batch. */
    struct call calls[CALL_STARTS_MAX];
    struct call_start starts[CALL_STARTS_MAX];
    struct call_values values[CALL_STARTS_MAX]; /* By start, for those that have any. */
    struct waits waits[CALL_STARTS_MAX];        /* Likewise. */
    struct call_event events[THREAD_EVENTS_MAX + RECORD_BATCH_MAX];
    struct open_call open[CALL_STARTS_MAX]; /* The stack, from start 0 up. */
    bool is_logged;                         /* See call_trees.h. */
    uint32_t tree_nodes[CALL_STARTS_MAX];
};

struct saved_call {
    struct open_call open;
    struct call_start start;
    struct record_extra values; /* In the stack's `value_bytes`. */
    struct waits waits;
    uint64_t first_tsc; /* When it began, before any change of the clock's rate. */
    uint32_t tree_node; /* In the stack's `tree`, or 0. */
};

/* What is open on one stack. Zero it, and set the first three. */
struct call_stack {
    uint32_t pid;
    uint32_t tid; /* The last that ran on it. */
    uint32_t first_tid;
    uint32_t cpu;
    uint64_t now_ticks;
    uint64_t skew_ticks;       /* How far its TSC has stepped back in all. */
    uint64_t ticks_per_second; /* The rate by which the starts of its open calls are counted. */
    struct pairing pairing;
    uint64_t events_logged;
    struct saved_call *calls;
    size_t depth;
    size_t call_capacity;
    size_t steady_depth; /* Its last batch holds this many outer calls just as they are here. */
    struct call_event *events;
    size_t event_count;
    size_t event_capacity;
    void *value_bytes;
    struct thread_state state; /* At its last batch. */
    bool is_suspended;         /* Its thread has gone on to another stack. */
    struct call_tree tree;
};

struct function_set;

/* A zeroed struct keeps no trees. Beyond either limit, the paths with the least time go. */
struct tree_rules {
    const bool *roots; /* By ordinal: whose calls have trees. */
    size_t kept_max;   /* Of a stack's log, once it is merged. */
    size_t given_max;  /* Of one call's tree. */
};

struct call_tracker {
    struct quota *quota;
    struct call_batch *batch; /* Where batches are built. */
    bool owns_batch; /* Or it is the workspace's, and holds nothing from one batch to the next. */
    const struct timebase *timebase; /* The process's, which may change between batches. */
    const bool *selected;            /* By ordinal: whether the function's records count. */
    uint32_t generation;             /* New starts carry it. Above 0. */
    bool infers_unwinding;           /* See pairing.h. */
    /* Unless NULL, a call lasts until the end of the functions of this set that it tail-calls. */
    const struct function_set *follows_tail_calls;
    struct tree_rules trees;
    void (*deliver)(void *context, const struct call_batch *batch);
    void *context;
};

/* How many of a call's events were kept, from its start's `first_event` on. */
static inline size_t call_event_count(const struct call_batch *batch, const struct call *call)
{
    size_t count = (size_t)call->events_end - batch->starts[call->start].first_event;
    return count < CALL_EVENTS_MAX ? count : CALL_EVENTS_MAX;
}

/* How many events were logged during a call, kept or not. */
static inline uint64_t call_events_logged(const struct call_batch *batch, const struct call *call)
{
    return batch->events_forgotten + call->events_end - batch->starts[call->start].events_before;
}

static inline struct waits call_waits(const struct call_batch *batch, const struct call *call)
{
    return batch->starts[call->start].has_waits
               ? waits_within(wait_split_result(batch->waits[call->start]), call->duration_ns)
               : (struct waits){.is_known = batch->measures_waits};
}

/* Whether the call was open before the batch. */
static inline bool call_is_inherited(const struct call_batch *batch, uint32_t start)
{
    return start <= batch->stack->depth;
}

static inline uint64_t call_first_tsc(const struct call_batch *batch, uint32_t start)
{
    return call_is_inherited(batch, start) ? batch->stack->calls[start - 1].first_tsc
                                           : batch->starts[start].tsc;
}

/* A number by which to know one call of a process in later batches. */
static inline uint64_t call_key(const struct call_batch *batch, uint32_t start)
{
    return call_first_tsc(batch, start) ^ (uint64_t)batch->stack->first_tid << 42 ^
           (uint64_t)batch->starts[start].ordinal << 26;
}
