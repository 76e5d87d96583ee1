/*
 * Reads what subscribe.sock sends, split anywhere, as typed frames. docs/protocol.md says what
 * each key means. Every type and count is checked; unknown keys and frame types are skipped.
 *
 * A frame and all that it points to belong to the reader, until the next call on the reader.
 * Strings are terminated, valid UTF-8, and never NULL unless marked so.
 */
#pragma once

#include <msgpack.h>

#include "proto/frames/cause_rows.h"
#include "proto/trace/record.h"

enum frame_type {
    FRAME_UNKNOWN,
    FRAME_SUBSCRIBED,
    FRAME_ERROR,
    FRAME_WARNING,
    FRAME_PROCESS,
    FRAME_THREAD,
    FRAME_CLOCK,
    FRAME_NAMES,
    FRAME_EVENT_TYPE,
    FRAME_RECORDS,
    FRAME_CALLS,
    FRAME_STATS,
    FRAME_PATHS,
    FRAME_INTERVAL,
    FRAME_GAP,
    FRAME_MUTED, /* Also `unmuted`. */
    FRAME_FUNCTIONS,
    FRAME_STATUS,
    FRAME_END,
    FRAME_SNAPSHOT,
    FRAME_STATE,
    FRAME_USUAL,
    FRAME_TYPE_COUNT
};

/* Stands for a `proc`, `tid`, `parent` or event type that is nil or absent. */
#define ID_NONE UINT32_MAX

struct record_row {
    uint64_t tsc;
    uint32_t id;  /* The function, a typed event's type, or 0. */
    uint8_t kind; /* enum record_kind. Rows of a newer kind are left out. */
    bool unwound;
    size_t size; /* How many `args`, or bytes of `payload`. */
    union {
        const uint64_t *args;
        const uint8_t *payload;
    };
    /* Either may be NULL. */
    union {
        const msgpack_object *value;    /* An event's decoded payload. */
        const msgpack_object *captured; /* Of any other kind. A map whose keys are strings. */
    };
};

struct path_row {
    uint32_t parent; /* An earlier row's index, or ID_NONE. */
    uint32_t func_id;
    uint64_t count, total_ns, self_ns;
    struct waits waits;
    bool at_least; /* One of the calls may have lasted longer than could be seen. */
    const msgpack_object *captured; /* Of the slowest of the calls, or NULL. */
};

/* Where in a tree an event was logged. */
struct event_place {
    uint32_t node;         /* A node's index, or ID_NONE for the call itself. */
    uint32_t nodes_before; /* How many of the nodes had been called by then. */
};

struct inner_call {
    uint32_t func_id;
    uint64_t age_ns;
};

/* What happened inside a call. */
struct tree_row {
    const struct path_row *nodes; /* Those with no parent are its callees. */
    size_t node_count;
    const struct event_place *event_places; /* For its first events. */
    size_t event_place_count;
    const struct inner_call *inside; /* What a running call is in now, outermost first. */
    size_t inside_count;
    bool is_partial;
};

struct call_row {
    uint32_t func_id;
    uint32_t cpu;
    uint32_t end; /* enum call_end, or more from a newer daemon. */
    uint64_t start_ns, duration_ns, self_ns;
    const uint64_t *args;
    size_t arg_count;
    const uint32_t *stack;
    size_t depth;
    const struct record_row *events;
    size_t event_count;
    uint64_t events_omitted;
    const msgpack_object *captured; /* A map whose keys are strings, or NULL. */
    struct waits waits;
    const struct tree_row *tree; /* Or NULL. */
    bool at_least;               /* It may have lasted longer than could be seen. */
    struct cause_rows causes;
};

struct stats_row {
    uint32_t func_id;
    uint32_t tid;
    uint64_t count, total_ns, self_ns, min_ns, max_ns, p50_ns, p90_ns, p99_ns;
    const uint64_t *histogram; /* Bucket, count, ... Each bucket is below HISTOGRAM_BUCKETS. */
    size_t bucket_count;
    uint64_t nested_ns;   /* What `total_ns` counts more than once. */
    uint64_t measured_ns; /* Of the rest, the time of the calls whose waits are known. */
    uint64_t blocked_ns, preempted_ns, unsplit_ns;
};

struct event_count_row {
    uint32_t event_type;
    uint64_t count;
};

/* A row of `names`, which ends at `origin`, or of `functions`. */
struct function_row {
    uint32_t func_id;
    const char *name;
    uint64_t address;
    const char *origin; /* What tells it from others of its name, or NULL. */
    const char *file;   /* Or NULL. */
    uint32_t line;      /* Or 0. */
    bool patched;
    const char *untraceable; /* Why, or NULL. */
};

struct counter_row {
    const char *name;
    uint64_t value;
};

/* An error or a warning. */
struct notice {
    const char *code;
    const char *message;
    uint32_t column; /* Or 0. */
};

struct process_facts {
    const char *name;
    const char *state;
    const char *cgroup; /* Empty if it is not known. */
    uint32_t ppid;      /* 0 if it is not known. */
    const char *build;  /* The executable's build id. Empty if it is not known. */
    uint32_t uid;
    bool ended;   /* The state is `exited` or `died`. */
    bool cut_off; /* It was the connection that ended, and not the process. */
    bool replayed;
    uint32_t functions, patched;
    uint64_t records, lost;
    uint64_t lasted_ns; /* Once it has ended: how far its trace reaches, or 0. */
    bool has_header;
    struct trace_header header; /* Only what the frame carries is known. */
};

struct frame {
    enum frame_type type;
    const uint8_t *bytes; /* The whole frame, as it came. */
    size_t size_bytes;
    const char *host; /* NULL, unless a source that joins hosts has set it. */
    uint32_t proc, pid, tid, cpu;
    size_t count; /* Of the rows. */
    union {
        const struct record_row *records; /* Only after frame_reader_rows(). */
        const struct call_row *calls;
        const struct stats_row *stats;
        const struct path_row *paths;
        const struct function_row *functions; /* Also of `names`. */
        const uint32_t *muted;
        const struct counter_row *counters; /* Of `status`. */
    };
    union {
        struct {
            uint32_t protocol, processes;
            const char *view;
            bool hidden; /* There are processes that this user may not see. */
        } subscribed;
        struct notice notice;
        struct process_facts process;
        const char *thread_name;
        uint64_t usual_count; /* How many calls its row, if it has one, stands for. */
        struct timebase clock;
        struct {
            uint32_t type;
            const char *name;
            const char *encoding;
        } event_type;
        struct {
            const struct event_count_row *rows;
            size_t count;
        } events; /* Of `stats`. */
        struct {
            uint64_t start_ns, end_ns;
            bool is_gap;
            bool is_unwatched; /* A store's gap in which nobody was watching. */
        } interval;
        struct {
            uint64_t lost;        /* Or GAP_LOST_UNKNOWN. */
            enum gap_cause cause; /* GAP_CAUSE_COUNT if it is newer than this reader. */
            const char *cause_name;
            const char *detail; /* What was wrong at `offset`, or NULL. */
            uint64_t offset;
            enum gap_unit unit;
        } gap;
        struct {
            uint64_t time_ns;
            bool is_over; /* The frame is `unmuted`. */
        } muting;
        struct thread_state state;
        struct {
            const char *function; /* Of the call that matched, or NULL. */
            uint64_t duration_ns;
            bool is_running;
            uint64_t end_ns; /* Or 0. */
        } snapshot;
        struct {
            const char *version;
            uint32_t protocol;
            uint64_t uptime_ms;
        } status;
        struct {
            uint64_t delivered, filtered, lost, lost_records, lost_calls;
            bool hidden;
        } end;
    };
};

struct frame_reader;

/* Returns NULL when out of memory. */
struct frame_reader *frame_reader_new(void);
void frame_reader_free(struct frame_reader *reader);

/* Returns room for `size` more bytes, or NULL. frame_reader_commit() says how many were put. */
uint8_t *frame_reader_reserve(struct frame_reader *reader, size_t size);
void frame_reader_commit(struct frame_reader *reader, size_t size);

/* Returns NULL if more bytes are needed, or after a fault. */
const struct frame *frame_reader_next(struct frame_reader *reader);
/*
 * Decodes the rows of the `records` frame just returned, which a reader that only passes frames
 * on can spare itself. Returns false after a fault.
 */
bool frame_reader_rows(struct frame_reader *reader);

/* NULL, or why the bytes are not frames. A fault is final. */
const char *frame_reader_fault(const struct frame_reader *reader);
