/*
 * What a trace is once it is expanded: batches of whole records, gaps and clocks,
 * and the sink through which a reader hands them over.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/base/timebase.h"

/* The values are those of a `records` row. The first four are also FDR's. */
enum record_kind {
    RECORD_ENTER,
    RECORD_EXIT,
    RECORD_TAIL_EXIT,
    RECORD_ENTER_ARG,
    RECORD_CUSTOM_EVENT,
    RECORD_TYPED_EVENT,
    RECORD_KIND_COUNT
};

enum {
    RECORD_BATCH_MAX = 4096,
    RECORD_ARGS_MAX = 16,
    RECORD_PAYLOAD_MAX_BYTES = 4 << 20,
};

struct record {
    uint64_t tsc;
    uint32_t id;  /* The function, a typed event's type, or 0. */
    uint8_t kind; /* enum record_kind */
    /* The fast paths read these bits with `kind`, and pass on a record that has any of them. */
    bool unwound : 1;    /* An exit that stands for a frame which never returned. */
    bool has_values : 1; /* Captured ones. */
    bool is_caught : 1;  /* An unwound exit whose time is exact. Only a live stream says so. */
    uint8_t spare : 5;
    uint16_t extra; /* With values, or from RECORD_ENTER_ARG on: its index in the batch's arrays. */
};

/* An event's payload, or an entry's arguments as aligned uint64_t in host order. */
struct record_extra {
    const void *data;
    size_t size_bytes;
};

/* The time that some calls spent off the CPU. The rest of their duration they were running. */
struct waits {
    uint64_t blocked_ns;
    uint64_t preempted_ns; /* Ready to run, but with no CPU to run on. */
    bool is_known;
    uint64_t unsplit_ns; /* So much of `blocked_ns` may in truth be either. */
};

/* xrayctl finds out what a call waited for only if it waited this long. */
enum { NAMED_WAIT_MIN_NS = 2000000 };

static inline uint64_t waits_off_cpu_ns(struct waits waits)
{
    return waits.blocked_ns + waits.preempted_ns;
}

static inline void waits_add(struct waits *sum, struct waits more)
{
    sum->blocked_ns += more.blocked_ns;
    sum->preempted_ns += more.preempted_ns;
    sum->unsplit_ns += more.unsplit_ns;
    sum->is_known &= more.is_known;
}

/*
 * The waits as they are shown. They come from another clock than the duration, and are cut to fit
 * it. An unsplit part that is under 5% of them, or 0.5% of the duration, joins the larger part.
 */
static inline struct waits waits_within(struct waits waits, uint64_t duration_ns)
{
    if (waits.blocked_ns > duration_ns)
        waits.blocked_ns = duration_ns;
    if (waits.preempted_ns > duration_ns - waits.blocked_ns)
        waits.preempted_ns = duration_ns - waits.blocked_ns;
    if (waits.unsplit_ns > waits.blocked_ns)
        waits.unsplit_ns = waits.blocked_ns;
    if (waits.unsplit_ns > waits_off_cpu_ns(waits) / 20 && waits.unsplit_ns > duration_ns / 200)
        return waits;
    if (waits.preempted_ns > waits.blocked_ns - waits.unsplit_ns) {
        waits.preempted_ns += waits.unsplit_ns;
        waits.blocked_ns -= waits.unsplit_ns;
    }
    waits.unsplit_ns = 0;
    return waits;
}

static inline uint64_t waits_cpu_ns(struct waits waits, uint64_t duration_ns)
{
    return duration_ns - waits_off_cpu_ns(waits_within(waits, duration_ns));
}

/*
 * What holds for all the records of a batch. The waits are totals, so a reader that skips batches
 * still gets right differences. They count from the start of a *period*, in which every wait of
 * the thread was measured.
 */
struct thread_state {
    uint64_t stack;  /* 0 for the thread's own, or a fiber's number in its process. */
    uint64_t period; /* 0 while waits are not measured. */
    uint64_t blocked_ns;
    uint64_t preempted_ns;
    /* Of `blocked_ns`, what may be either: for good, and for now. See wait_split.h. */
    uint64_t unsplit_ns;
    uint64_t doubt_ns;
    /* The time for which xrayd has held the thread up, in all periods. It is no call's time. */
    uint64_t stalled_ticks;
};

/*
 * Consecutive records of one thread on one CPU and one stack, with no wait between them: at least
 * one, RECORD_BATCH_MAX at most.
 */
struct record_batch {
    uint32_t pid;
    uint32_t tid;
    uint32_t cpu;
    size_t count;
    const struct record *records;
    const struct record_extra *extras;
    const struct record_extra *values; /* Lists for captured_next(). NULL if no record has any. */
    struct thread_state state;
};

/* The values are those of a call's `end` in a `calls` row. */
enum call_end {
    CALL_RETURN,
    CALL_TAIL_CALL,
    CALL_UNWOUND,
    CALL_OPEN,
    CALL_RUNNING,
    CALL_END_COUNT
};

/* The values are those of the EVENT_TYPE message. */
enum event_encoding {
    ENCODING_BYTES,
    ENCODING_TEXT,
    ENCODING_JSON,
    ENCODING_MSGPACK,
    ENCODING_COUNT
};

/* Functions that the budget has muted at one time, or with `is_over` has let go. */
struct muting {
    uint64_t time_ns;
    bool is_over;
    const uint32_t *ids;
    size_t count;
};

/* The values are stored in recordings. */
enum gap_cause {
    GAP_PRODUCER_OVERFLOW,
    GAP_SUBSCRIBER_OVERFLOW,
    GAP_DAMAGED,
    GAP_LIMIT,
    GAP_DISCONNECTED,
    GAP_CAUSE_COUNT
};

/* What a gap counts. Only the daemon loses calls, in the views that pair records. */
enum gap_unit { GAP_RECORDS, GAP_CALLS, GAP_UNIT_COUNT };

#define GAP_LOST_UNKNOWN UINT64_MAX
#define GAP_ANY_THREAD UINT32_MAX

struct gap {
    uint32_t pid;
    uint32_t tid;  /* Or GAP_ANY_THREAD. */
    uint64_t lost; /* Or GAP_LOST_UNKNOWN. */
    enum gap_cause cause;
    const char *detail; /* What was wrong at `offset` in the trace, or NULL. */
    uint64_t offset;
    enum gap_unit unit;
    /* If not 0, no lost record was of the named functions that have this digest. Only when live. */
    uint32_t spared;
};

enum trace_type { TRACE_BASIC, TRACE_FDR };

struct trace_header {
    uint16_t version;
    uint16_t type; /* enum trace_type */
    bool constant_tsc;
    bool nonstop_tsc;
    bool big_endian;
    bool from_xrayd;      /* Its notes count. */
    bool marks_unwinding; /* It has an exit for each frame that was unwound. */
    uint8_t text_version; /* If not 0, it was converted from YAML of this version and type. */
    uint8_t text_type;
    uint64_t ticks_per_second;
    uint64_t buffer_size_bytes;
};

/*
 * Calls come in the order of the trace. What they point to lasts until they return.
 * An expander needs only `records` and `gap`, and a trace reader all but the last two.
 */
struct trace_sink {
    void *context;
    void (*header)(void *context, const struct trace_header *header);
    void (*clock)(void *context, const struct timebase *timebase);
    void (*records)(void *context, const struct record_batch *batch);
    void (*gap)(void *context, const struct gap *gap);
    void (*warning)(void *context, const char *message);
    /* May be NULL. The muting has no time but `tsc`. */
    void (*muting)(void *context, struct muting muting, uint32_t pid, uint64_t tsc);
    /* May be NULL. The calls that have no exit in the trace were still open at this time. */
    void (*lasted)(void *context, uint64_t tsc);
};

static inline bool record_is_event(const struct record *record)
{
    return record->kind >= RECORD_CUSTOM_EVENT;
}

/* A replayed trace may hold several processes, so a tid alone does not name a thread. */
static inline uint64_t thread_key(uint32_t pid, uint32_t tid)
{
    return (uint64_t)pid << 32 | tid;
}

/* How each value is spelt in frames, JSON and filters. */
extern const char *const record_kind_names[RECORD_KIND_COUNT];
extern const char *const call_end_names[CALL_END_COUNT];
extern const char *const event_encoding_names[ENCODING_COUNT];
extern const char *const gap_cause_names[GAP_CAUSE_COUNT];
extern const char *const gap_unit_names[GAP_UNIT_COUNT];
