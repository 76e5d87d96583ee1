#include "xrayctl/formats/rows/track.h"

#include "xrayctl/base/describe.h"
#include "xrayctl/formats/rows/json_rows.h"

/* A filter may pass entries and no exits. Beyond this depth an entry is only marked. */
enum { DEPTH_MAX = 16384 };

void track_put_name(const struct track *track, const char *kind, const char *name)
{
    trace_events_begin(track->events, 'M', track->pid, track->tid);
    json_key_string(track->events->out, "name", kind);
    text_put(track->events->out, ",\"args\":{\"name\":");
    json_put_string(track->events->out, name);
    text_put(track->events->out, "}}");
}

void track_introduce(const struct track *track)
{
    const struct process *process = track->process;
    struct buffer name = {0};
    if (process->host)
        describe_process(&name, process);
    else
        text_put(&name, process->facts.name);
    text_char(&name, '\0');
    track_put_name(track, "process_name", name.failed ? "" : (char *)name.data);
    buffer_release(&name);
    if (process_thread_name(process, track->tid))
        track_put_name(track, "thread_name", process_thread_name(process, track->tid));
}

static void track_advance(struct track *track, uint64_t time_ns)
{
    if (time_ns > track->latest_ns)
        track->latest_ns = time_ns;
    trace_events_note(track->events, time_ns);
}

static struct buffer *track_begin(const struct track *track, char phase, const char *name,
                                  uint64_t time_ns)
{
    trace_events_begin(track->events, phase, track->pid, track->tid);
    trace_events_put_time(track->events, time_ns);
    json_key_string(track->events->out, "name", name);
    return track->events->out;
}

static struct buffer *track_begin_function(const struct track *track, char phase, uint32_t id)
{
    return track_begin(track, phase, process_function(track->process, id)->name, track->latest_ns);
}

/* json_key() puts a comma first, and the first key of `args` must have none. */
static size_t args_begin(struct buffer *out)
{
    json_key(out, "args");
    return out->size;
}

static void args_end(struct buffer *out, size_t start)
{
    if (out->size > start)
        out->data[start] = '{';
    else
        text_char(out, '{');
    text_char(out, '}');
}

/* A viewer would round a number above 2^53, so that goes as text. */
static void arguments_put(struct buffer *out, const uint64_t *arguments, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *quote = arguments[i] >> 53 ? "\"" : "";
        text_printf(out, ",\"arg%zu\":%s", i, quote);
        text_u64(out, arguments[i]);
        text_put(out, quote);
    }
}

static size_t track_depth(const struct track *track)
{
    return track->open.size / sizeof(uint32_t);
}

void track_close(struct track *track, size_t depth, const char *end)
{
    while (track_depth(track) > depth) {
        track->open.size -= sizeof(uint32_t);
        uint32_t id = ((uint32_t *)track->open.data)[track_depth(track)];
        struct buffer *out = track_begin_function(track, 'E', id);
        if (end)
            text_printf(out, ",\"args\":{\"end\":\"%s\"}", end);
        text_char(out, '}');
    }
    track->unopened = 0;
}

static void track_enter(struct track *track, const struct record_row *row)
{
    bool has_room = track_depth(track) < DEPTH_MAX;
    struct buffer *out = track_begin_function(track, has_room ? 'B' : 'i', row->id);
    if (has_room)
        buffer_append(&track->open, &row->id, sizeof row->id);
    else
        track->unopened++;
    out->failed |= track->open.failed;
    if (row->kind == RECORD_ENTER_ARG) {
        size_t start = args_begin(out);
        arguments_put(out, row->args, row->size);
        args_end(out, start);
    }
    text_char(out, '}');
}

/* A stock trace has no exits for what an exception left, so the entry may not be the last one. */
static void track_exit(struct track *track, const struct record_row *row)
{
    size_t depth = track->unopened > 0 ? 0 : track_depth(track);
    while (depth > 0 && ((uint32_t *)track->open.data)[depth - 1] != row->id)
        depth--;
    if (depth == 0) {
        track->unopened -= track->unopened > 0;
        text_put(track_begin_function(track, 'i', row->id),
                 ",\"s\":\"t\",\"cat\":\"exit\",\"args\":{\"note\":\"an exit with no slice\"}}");
        return;
    }
    const char *end = row->kind == RECORD_TAIL_EXIT ? call_end_names[CALL_TAIL_CALL] : NULL;
    track_close(track, depth, call_end_names[CALL_UNWOUND]);
    track_close(track, depth - 1, row->unwound ? call_end_names[CALL_UNWOUND] : end);
}

static void track_event(const struct track *track, const struct record_row *row)
{
    bool is_typed = row->kind == RECORD_TYPED_EVENT;
    const struct event_type *type = is_typed ? process_event_type(track->process, row->id) : NULL;
    struct buffer *out =
        track_begin(track, 'i', type ? type->name : record_kind_names[row->kind], track->latest_ns);
    text_put(out, ",\"s\":\"t\",\"cat\":\"event\"");
    size_t start = args_begin(out);
    json_keys_event(out, track->process, row);
    args_end(out, start);
    text_char(out, '}');
}

void track_put_record(struct track *track, const struct record_row *row)
{
    track_advance(track, timebase_time_ns(&track->process->clock, row->tsc));
    if (row->kind >= RECORD_CUSTOM_EVENT)
        track_event(track, row);
    else if (row->kind == RECORD_ENTER || row->kind == RECORD_ENTER_ARG)
        track_enter(track, row);
    else
        track_exit(track, row);
}

/* An event belongs to every call around it, so as a mark of its own it would come many times. */
static void call_put_events(struct buffer *out, const struct process *process,
                            const struct call_row *call)
{
    for (size_t i = 0; i < call->event_count; i++) {
        text_put(out, i == 0 ? ",\"events\":[" : ",");
        size_t start = out->size;
        json_keys_event(out, process, &call->events[i]);
        args_end(out, start);
    }
    text_put(out, call->event_count > 0 ? "]" : "");
    if (call->events_omitted > 0)
        json_key_u64(out, "events_omitted", call->events_omitted);
}

void track_put_call(struct track *track, const struct call_row *call)
{
    track_advance(track, call->start_ns + call->duration_ns);
    struct buffer *out = track_begin(
        track, 'X', process_function(track->process, call->func_id)->name, call->start_ns);
    trace_events_put_duration(track->events, call->duration_ns);
    size_t start = args_begin(out);
    arguments_put(out, call->args, call->arg_count);
    if (call->end != CALL_RETURN && call->end < CALL_END_COUNT)
        json_key_string(out, "end", call_end_names[call->end]);
    call_put_events(out, track->process, call);
    args_end(out, start);
    text_char(out, '}');
}
