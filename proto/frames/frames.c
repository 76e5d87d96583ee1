#include "proto/frames/frames.h"

#include "proto/base/pack.h"
#include "proto/base/sockets.h"
#include "proto/frames/rows.h"

/* The bytes of `"rows": array32`, which stand between the value of `size` and the first row. */
enum { ROWS_KEY_BYTES = 10 };

static void begin(struct buffer *out, const char *type, size_t further_keys)
{
    pack_map(out, further_keys + 1);
    pack_key_text(out, "type", type);
}

static void begin_about(struct buffer *out, const char *type, struct frame_origin origin,
                        size_t further_keys)
{
    begin(out, type, further_keys + 2);
    pack_key_number(out, "proc", origin.proc);
    pack_key_number(out, "pid", origin.pid);
}

void frame_write_subscribed(struct buffer *out, const char *view, uint32_t processes, bool hidden)
{
    begin(out, "subscribed", 3 + hidden);
    if (hidden)
        pack_key_bool(out, "hidden", true);
    pack_key_number(out, "protocol", SUBSCRIBE_VERSION);
    pack_key_text(out, "view", view);
    pack_key_number(out, "processes", processes);
}

void frame_write_error(struct buffer *out, const char *code, const char *message, size_t column)
{
    begin(out, "error", column > 0 ? 3 : 2);
    pack_key_text(out, "code", code);
    pack_key_text(out, "message", message);
    if (column > 0)
        pack_key_number(out, "column", column);
}

void frame_write_warning(struct buffer *out, struct frame_origin origin, const char *code,
                         const char *message)
{
    begin_about(out, "warning", origin, 2);
    pack_key_text(out, "code", code);
    pack_key_text(out, "message", message);
}

void frame_write_notice(struct buffer *out, const char *code, const char *message)
{
    begin(out, "warning", 2);
    pack_key_text(out, "code", code);
    pack_key_text(out, "message", message);
}

void frame_write_process(struct buffer *out, const struct frame_process *process)
{
    bool has_cgroup = process->cgroup && process->cgroup[0];
    begin_about(out, "process", process->origin,
                8 + (process->ppid > 0) + has_cgroup + (process->build != NULL) + process->cut_off +
                    (process->header != NULL) + (process->lasted_ns > 0));
    pack_key_number(out, "uid", process->uid);
    pack_key_text(out, "name", process->name);
    pack_key_text(out, "state", process->state);
    pack_key_bool(out, "replayed", process->replayed);
    pack_key_number(out, "functions", process->functions);
    pack_key_number(out, "patched", process->patched);
    pack_key_number(out, "records", process->records);
    pack_key_number(out, "lost", process->lost);
    if (process->ppid > 0)
        pack_key_number(out, "ppid", process->ppid);
    if (has_cgroup)
        pack_key_text(out, "cgroup", process->cgroup);
    if (process->build)
        pack_key_text(out, "build", process->build);
    if (process->lasted_ns > 0)
        pack_key_number(out, "lasted_ns", process->lasted_ns);
    if (process->cut_off)
        pack_key_bool(out, "cut_off", true);
    if (process->header) {
        const struct trace_header *header = process->header;
        pack_text(out, "header");
        pack_map(out, 5);
        pack_key_number(out, "version",
                        header->text_version ? header->text_version : header->version);
        pack_key_number(out, "type", header->text_version ? header->text_type : header->type);
        pack_key_bool(out, "constant_tsc", header->constant_tsc);
        pack_key_bool(out, "nonstop_tsc", header->nonstop_tsc);
        pack_key_bool(out, "marks_unwinding", header->marks_unwinding);
    }
}

void frame_write_thread(struct buffer *out, uint32_t proc, uint32_t tid, const char *name)
{
    begin(out, "thread", 3);
    pack_key_number(out, "proc", proc);
    pack_key_number(out, "tid", tid);
    pack_key_text(out, "name", name);
}

void frame_write_clock(struct buffer *out, uint32_t proc, const struct timebase *timebase)
{
    begin(out, "clock", 4);
    pack_key_number(out, "proc", proc);
    pack_key_number(out, "ticks_per_second", timebase->ticks_per_second);
    pack_key_number(out, "tsc", timebase->tsc);
    pack_text(out, "unix_ns");
    pack_optional(out, timebase->has_unix_time, timebase->unix_ns);
}

void frame_write_event_type(struct buffer *out, uint32_t proc, uint16_t type, const char *name,
                            enum event_encoding encoding)
{
    begin(out, "event_type", 4);
    pack_key_number(out, "proc", proc);
    pack_key_number(out, "event_type", type);
    pack_key_text(out, "name", name);
    pack_key_text(out, "encoding", event_encoding_names[encoding]);
}

void frame_write_state(struct buffer *out, uint32_t proc, const struct thread_state *state)
{
    if (state->stack == 0 && state->period == 0 && state->stalled_ticks == 0)
        return;
    begin(out, "state", 2);
    pack_key_number(out, "proc", proc);
    pack_text(out, "row");
    pack_array(out, 7);
    pack_uint64(out, state->stack);
    pack_uint64(out, state->period);
    pack_uint64(out, state->blocked_ns);
    pack_uint64(out, state->preempted_ns);
    pack_uint64(out, state->unsplit_ns);
    pack_uint64(out, state->doubt_ns);
    pack_uint64(out, state->stalled_ticks);
}

void frame_write_gap(struct buffer *out, uint32_t proc, const struct gap *gap)
{
    begin_about(out, "gap", (struct frame_origin){proc, gap->pid}, gap->detail ? 6 : 4);
    pack_text(out, "tid");
    pack_optional(out, gap->tid != GAP_ANY_THREAD, gap->tid);
    pack_text(out, "lost");
    pack_optional(out, gap->lost != GAP_LOST_UNKNOWN, gap->lost);
    pack_key_text(out, "cause", gap_cause_names[gap->cause]);
    pack_key_text(out, "unit", gap_unit_names[gap->unit]);
    if (gap->detail) {
        pack_key_number(out, "offset", gap->offset);
        pack_key_text(out, "detail", gap->detail);
    }
}

void frame_write_muting(struct buffer *out, struct frame_origin origin, const struct muting *muting)
{
    begin_about(out, muting->is_over ? "unmuted" : "muted", origin, 2);
    pack_key_number(out, "time_ns", muting->time_ns);
    pack_text(out, "functions");
    pack_array(out, muting->count);
    for (size_t i = 0; i < muting->count; i++)
        pack_uint32(out, muting->ids[i]);
}

void frame_write_interval(struct buffer *out, uint64_t start_ns, uint64_t end_ns)
{
    begin(out, "interval", 2);
    pack_key_number(out, "start_ns", start_ns);
    pack_key_number(out, "end_ns", end_ns);
}

void frame_write_trace_interval(struct buffer *out, struct frame_origin origin, uint64_t start_ns,
                                uint64_t end_ns, bool is_gap)
{
    begin_about(out, "interval", origin, 3);
    pack_key_number(out, "start_ns", start_ns);
    pack_key_number(out, "end_ns", end_ns);
    pack_key_bool(out, "gap", is_gap);
}

void frame_write_snapshot(struct buffer *out, const struct frame_snapshot *snapshot)
{
    begin(out, "snapshot", snapshot->function ? 7 : 3);
    pack_key_number(out, "proc", snapshot->origin.proc);
    pack_key_number(out, "pid", snapshot->origin.pid);
    pack_key_number(out, "end_ns", snapshot->end_ns);
    if (!snapshot->function)
        return;
    pack_key_text(out, "function", snapshot->function);
    pack_key_number(out, "tid", snapshot->tid);
    pack_key_number(out, "duration_ns", snapshot->duration_ns);
    pack_key_bool(out, "running", snapshot->is_running);
}

void frame_write_status(struct buffer *out, uint32_t pid, uint64_t uptime_ms,
                        const struct frame_counter *counters, size_t count)
{
    begin(out, "status", 5);
    pack_key_text(out, "version", XRAYD_VERSION);
    pack_key_number(out, "protocol", SUBSCRIBE_VERSION);
    pack_key_number(out, "pid", pid);
    pack_key_number(out, "uptime_ms", uptime_ms);
    pack_text(out, "counters");
    pack_map(out, count);
    for (size_t i = 0; i < count; i++)
        pack_key_number(out, counters[i].name, counters[i].value);
}

void frame_write_end(struct buffer *out, const struct frame_counts *counts, bool hidden)
{
    begin(out, "end", (counts ? 5 : 0) + hidden);
    if (hidden)
        pack_key_bool(out, "hidden", true);
    if (counts) {
        pack_key_number(out, "delivered", counts->delivered);
        pack_key_number(out, "filtered", counts->filtered);
        pack_key_number(out, "lost", counts->lost);
        pack_key_number(out, "lost_records", counts->lost_records);
        pack_key_number(out, "lost_calls", counts->lost_calls);
    }
}

static struct open_frame begin_rows(struct buffer *out)
{
    static const uint8_t array32[5] = {0xdd};
    pack_text(out, "rows");
    buffer_append(out, array32, sizeof array32);
    return (struct open_frame){.rows_at = out->size};
}

struct open_frame frame_begin_names(struct buffer *out, uint32_t proc)
{
    begin(out, "names", 2);
    pack_key_number(out, "proc", proc);
    return begin_rows(out);
}

struct open_frame frame_begin_functions(struct buffer *out, uint32_t proc)
{
    begin(out, "functions", 2);
    pack_key_number(out, "proc", proc);
    return begin_rows(out);
}

static void pack_key_fixed(struct buffer *out, const char *key, uint32_t value)
{
    pack_text(out, key);
    pack_fix_uint32(out, value);
}

struct open_frame frame_begin_records(struct buffer *out, struct frame_origin origin, uint32_t tid,
                                      uint32_t cpu)
{
    begin(out, "records", 6);
    pack_key_fixed(out, "proc", origin.proc);
    pack_key_fixed(out, "pid", origin.pid);
    pack_key_fixed(out, "tid", tid);
    pack_key_fixed(out, "cpu", cpu);
    pack_key_fixed(out, "size", 0);
    struct open_frame frame = begin_rows(out);
    frame.sized = true;
    return frame;
}

struct open_frame frame_begin_calls(struct buffer *out, struct frame_origin origin, uint32_t tid)
{
    begin_about(out, "calls", origin, 2);
    pack_key_number(out, "tid", tid);
    return begin_rows(out);
}

struct open_frame frame_begin_usual(struct buffer *out, const struct frame_origin *origin,
                                    uint64_t count)
{
    if (origin)
        begin_about(out, "usual", *origin, 2);
    else
        begin(out, "usual", 2);
    pack_key_number(out, "count", count);
    return begin_rows(out);
}

struct open_frame frame_begin_stats(struct buffer *out, struct frame_origin origin,
                                    const struct event_count *events, size_t event_count)
{
    begin_about(out, "stats", origin, 2);
    pack_text(out, "events");
    pack_array(out, event_count);
    for (size_t i = 0; i < event_count; i++) {
        pack_array(out, 2);
        pack_optional(out, events[i].typed, events[i].type);
        pack_uint64(out, events[i].count);
    }
    return begin_rows(out);
}

struct open_frame frame_begin_paths(struct buffer *out, struct frame_origin origin)
{
    begin_about(out, "paths", origin, 1);
    return begin_rows(out);
}

void frame_end(struct buffer *out, const struct open_frame *frame)
{
    if (out->failed)
        return;
    uint8_t *rows = out->data + frame->rows_at;
    row_store_u32(rows - sizeof(uint32_t), frame->row_count);
    if (frame->sized)
        row_store_u32(rows - ROWS_KEY_BYTES - sizeof(uint32_t),
                      (uint32_t)(out->size - frame->rows_at));
}
