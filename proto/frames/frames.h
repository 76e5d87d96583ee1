/*
 * Writes the frames of subscribe.sock, as docs/protocol.md gives them. Each function appends to
 * a buffer, which records any failure. Strings must be UTF-8. For rows, see rows.h.
 */
#pragma once

#include "proto/base/buffer.h"
#include "proto/trace/record.h"

/* A frame takes no further row once it is this long. */
enum { FRAME_FULL_BYTES = 96 << 10 };

/* The process that a frame is about. */
struct frame_origin {
    uint32_t proc;
    uint32_t pid;
};

struct frame_process {
    struct frame_origin origin;
    uint32_t uid;
    const char *name;
    const char *state;
    uint32_t ppid;      /* Or 0. */
    const char *cgroup; /* Or NULL, or empty. */
    const char *build;  /* Or NULL. */
    bool replayed;
    bool cut_off; /* The connection has ended, and the process had not. */
    uint32_t functions;
    uint32_t patched;
    uint64_t records;
    uint64_t lost;
    const struct trace_header *header; /* Of a replayed trace, or NULL. */
    uint64_t lasted_ns;                /* Or 0. */
};

/* What became of the rows that a subscription's processes gave. */
struct frame_counts {
    uint64_t delivered;
    uint64_t filtered;
    uint64_t lost; /* In the view's own unit, like the two above. */
    uint64_t lost_records;
    uint64_t lost_calls;
};

struct frame_snapshot {
    struct frame_origin origin;
    const char *function; /* Of the call that matched. NULL if none was awaited. */
    uint32_t tid;
    uint64_t duration_ns;
    bool is_running; /* That call had not ended. */
    uint64_t end_ns; /* The time that the snapshot reaches to. */
};

struct frame_counter {
    const char *name;
    uint64_t value;
};

/* Here and in `end`, `hidden` says that there are processes which the user may not see. */
void frame_write_subscribed(struct buffer *out, const char *view, uint32_t processes, bool hidden);
/* `column` is 0 unless a filter is at fault. */
void frame_write_error(struct buffer *out, const char *code, const char *message, size_t column);
void frame_write_warning(struct buffer *out, struct frame_origin origin, const char *code,
                         const char *message);
/* A warning that is about no one process. */
void frame_write_notice(struct buffer *out, const char *code, const char *message);
void frame_write_process(struct buffer *out, const struct frame_process *process);
void frame_write_thread(struct buffer *out, uint32_t proc, uint32_t tid, const char *name);
void frame_write_clock(struct buffer *out, uint32_t proc, const struct timebase *timebase);
void frame_write_event_type(struct buffer *out, uint32_t proc, uint16_t type, const char *name,
                            enum event_encoding encoding);
/* It is about the `records` frame that comes next. Writes nothing for a state of all zeroes. */
void frame_write_state(struct buffer *out, uint32_t proc, const struct thread_state *state);
void frame_write_gap(struct buffer *out, uint32_t proc, const struct gap *gap);
/* A `muted` or an `unmuted` frame. */
void frame_write_muting(struct buffer *out, struct frame_origin origin,
                        const struct muting *muting);
void frame_write_interval(struct buffer *out, uint64_t start_ns, uint64_t end_ns);
void frame_write_trace_interval(struct buffer *out, struct frame_origin origin, uint64_t start_ns,
                                uint64_t end_ns, bool is_gap);
void frame_write_snapshot(struct buffer *out, const struct frame_snapshot *snapshot);
void frame_write_status(struct buffer *out, uint32_t pid, uint64_t uptime_ms,
                        const struct frame_counter *counters, size_t count);
/* `counts` is NULL unless a subscription ends. */
void frame_write_end(struct buffer *out, const struct frame_counts *counts, bool hidden);

/* A frame whose last key is `rows`. Append the rows, counting them, then end it. */
struct open_frame {
    size_t rows_at;
    uint32_t row_count;
    bool sized;
};

struct event_count {
    bool typed;
    uint16_t type;
    uint64_t count;
};

struct open_frame frame_begin_names(struct buffer *out, uint32_t proc);
struct open_frame frame_begin_functions(struct buffer *out, uint32_t proc);
/* Everything in its head has a fixed width, so that a reader can match it at a glance. */
struct open_frame frame_begin_records(struct buffer *out, struct frame_origin origin, uint32_t tid,
                                      uint32_t cpu);
struct open_frame frame_begin_calls(struct buffer *out, struct frame_origin origin, uint32_t tid);
/* `origin` is NULL for a frame that will have no row. */
struct open_frame frame_begin_usual(struct buffer *out, const struct frame_origin *origin,
                                    uint64_t count);
struct open_frame frame_begin_stats(struct buffer *out, struct frame_origin origin,
                                    const struct event_count *events, size_t event_count);
struct open_frame frame_begin_paths(struct buffer *out, struct frame_origin origin);
void frame_end(struct buffer *out, const struct open_frame *frame);
