#include "xrayctl/formats/rows/track.h"

#include <inttypes.h>
#include <stdio.h>

#include "xrayctl/base/describe.h"

enum {
    /* A call's start and duration are each rounded down, and again if the clock's rate changes. */
    ROUNDING_NS = 2,
    SLICES_KEPT = 1024,
};

struct slice_times {
    uint64_t start_ns, end_ns;
};

void track_release(struct track *track)
{
    entry_stack_release(&track->open);
    buffer_release(&track->slices);
}

/* Closes `args`, and the event. */
static void end_with_args(struct buffer *out)
{
    json_object_end(out);
    json_object_end(out);
}

void track_put_name(const struct track *track, const char *kind, const char *name)
{
    trace_events_begin(track->events, 'M', track->pid, track->tid);
    json_key_string(track->events->out, "name", kind);
    json_object_begin(track->events->out, "args");
    json_key_string(track->events->out, "name", name);
    end_with_args(track->events->out);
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
    buffer_clear(&name);
    text_printf(&name, "fiber %u", track->fiber);
    if (track->fiber)
        track_put_name(track, "thread_name", text_finish(&name));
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

/* A viewer would round a number above 2^53, so that goes as text. */
static void arguments_put(struct buffer *out, const uint64_t *arguments, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *quote = arguments[i] >> 53 ? "\"" : "";
        char key[32];
        snprintf(key, sizeof key, "arg%zu", i);
        json_key_printf(out, key, "%s%" PRIu64 "%s", quote, arguments[i], quote);
    }
}

/* A viewer merges the keys of a slice's beginning and end, so each value is a key of its own. */
static void captured_put(struct buffer *out, const msgpack_object *captured)
{
    for (uint32_t i = 0; captured && i < captured->via.map.size; i++) {
        const msgpack_object_kv *pair = &captured->via.map.ptr[i];
        bool is_long =
            (pair->val.type == MSGPACK_OBJECT_POSITIVE_INTEGER && pair->val.via.u64 >> 53) ||
            (pair->val.type == MSGPACK_OBJECT_NEGATIVE_INTEGER && ~pair->val.via.u64 >> 53);
        struct buffer key = {0};
        text_put(&key, "captured.");
        buffer_append(&key, pair->key.via.str.ptr, pair->key.via.str.size);
        json_key_escaped(out, key.data, key.size);
        text_put(out, is_long ? "\"" : "");
        json_put_value(out, &pair->val);
        text_put(out, is_long ? "\"" : "");
        buffer_release(&key);
    }
}

/* Ends the slices from the innermost down to `depth`. `end` says why, or is NULL for a return. */
static void slices_end(const struct track *track, size_t from, size_t depth, const char *end,
                       const msgpack_object *captured)
{
    while (from-- > depth) {
        struct buffer *out =
            track_begin_function(track, 'E', entry_stack_at(&track->open, from)->id);
        if (end || captured) {
            json_object_begin(out, "args");
            if (end)
                json_key_string(out, "end", end);
            captured_put(out, captured);
            json_object_end(out);
        }
        json_object_end(out);
    }
}

void track_close(struct track *track, const char *end)
{
    slices_end(track, entry_stack_depth(&track->open), 0, end, NULL);
    entry_stack_clear(&track->open);
    track->unopened = 0;
}

/* A filter may pass entries and no exits. Beyond CALL_DEPTH_MAX an entry is only marked. */
static void track_enter(struct track *track, const struct record_row *row)
{
    bool has_room = entry_stack_depth(&track->open) < CALL_DEPTH_MAX;
    struct buffer *out = track_begin_function(track, has_room ? 'B' : 'i', row->id);
    if (has_room)
        entry_stack_push(&track->open, (struct open_entry){.id = row->id});
    else
        track->unopened++;
    out->failed |= track->open.entries.failed;
    if (row->kind == RECORD_ENTER_ARG || row->captured) {
        json_object_begin(out, "args");
        arguments_put(out, row->args, row->size);
        captured_put(out, row->captured);
        json_object_end(out);
    }
    json_object_end(out);
}

/* Slices must nest, so a call that outlives one below it goes on in a second slice. */
static void slices_continue(const struct track *track, size_t from)
{
    for (size_t at = from; at < entry_stack_depth(&track->open); at++)
        json_object_end(track_begin_function(track, 'B', entry_stack_at(&track->open, at)->id));
}

static bool slice_is_muted(const struct track *track, size_t depth, uint64_t muted_ns)
{
    const struct function *function =
        process_function(track->process, entry_stack_at(&track->open, depth)->id);
    return function->is_muted && function->muted_ns == muted_ns;
}

void track_close_muted(struct track *track, uint64_t muted_ns)
{
    size_t depth = entry_stack_depth(&track->open), first = 0;
    while (first < depth && !slice_is_muted(track, first, muted_ns))
        first++;
    for (size_t at = depth; at > first; at--)
        slices_end(track, at, at - 1,
                   slice_is_muted(track, at - 1, muted_ns) ? "muted" : "continued", NULL);
    size_t kept = first;
    for (size_t at = first; at < depth; at++)
        if (!slice_is_muted(track, at, muted_ns))
            *entry_stack_at(&track->open, kept++) = *entry_stack_at(&track->open, at);
    track->open.entries.size = kept * sizeof(struct open_entry);
    slices_continue(track, first);
}

/* Makes an instant event a mark on its thread. */
static void begin_mark_args(struct buffer *out, const char *category)
{
    json_key_string(out, "s", "t");
    json_key_string(out, "cat", category);
    json_object_begin(out, "args");
}

static void track_exit(struct track *track, const struct record_row *row, uint64_t time_ns)
{
    struct exit_match match = {0};
    if (track->unopened == 0)
        match = entry_stack_match(&track->open, row->id, pairing_call_end(row->kind, row->unwound));
    if (!match.found) {
        track->unopened -= track->unopened > 0;
        track_advance(track, time_ns);
        struct buffer *out = track_begin_function(track, 'i', row->id);
        begin_mark_args(out, "exit");
        json_key_string(out, "note", "an exit with no slice");
        end_with_args(out);
        return;
    }

    size_t depth = entry_stack_depth(&track->open);
    size_t alive = depth - match.unwound_count;
    slices_end(track, depth, alive, call_end_names[CALL_UNWOUND], NULL);
    track_advance(track, time_ns);
    slices_end(track, alive, match.depth + 1, "continued", NULL);
    slices_end(track, match.depth + 1, match.depth,
               match.end == CALL_RETURN ? NULL : call_end_names[match.end], row->captured);
    entry_stack_pop(&track->open, match);
    slices_continue(track, match.depth);
}

static void track_event(const struct track *track, const struct record_row *row)
{
    bool is_typed = row->kind == RECORD_TYPED_EVENT;
    const struct event_type *type = is_typed ? process_event_type(track->process, row->id) : NULL;
    struct buffer *out =
        track_begin(track, 'i', type ? type->name : record_kind_names[row->kind], track->latest_ns);
    begin_mark_args(out, "event");
    json_keys_event(out, track->process, row);
    end_with_args(out);
}

void track_put_record(struct track *track, const struct record_row *row)
{
    uint64_t time_ns = timebase_time_ns(&track->process->clock, row->tsc);
    if (row->kind == RECORD_EXIT || row->kind == RECORD_TAIL_EXIT) {
        track_exit(track, row, time_ns);
        return;
    }
    track_advance(track, time_ns);
    if (row->kind >= RECORD_CUSTOM_EVENT)
        track_event(track, row);
    else
        track_enter(track, row);
}

/* An event belongs to every call around it, so as a mark of its own it would come many times. */
static void call_put_events(struct buffer *out, const struct process *process,
                            const struct call_row *call)
{
    size_t start = json_array_begin(out, "events");
    for (size_t i = 0; i < call->event_count; i++) {
        json_object_begin(out, NULL);
        json_keys_event(out, process, &call->events[i]);
        json_object_end(out);
    }
    json_array_end_or_omit(out, start);
    if (call->events_omitted > 0)
        json_key_u64(out, "events_omitted", call->events_omitted);
}

/*
 * Viewers drop a slice that overlaps another in part, even by 1 ns. Calls come as they end, so this
 * fits `slice` around those that have come. Returns false if that takes more than rounding.
 */
static bool slice_nest(struct track *track, struct slice_times *slice)
{
    const struct slice_times *kept = (const struct slice_times *)track->slices.data;
    size_t count = track->slices.size / sizeof *kept, first = count;
    struct slice_times fitted = *slice;
    while (first > 0 && kept[first - 1].start_ns + ROUNDING_NS >= slice->start_ns &&
           kept[first - 1].end_ns > slice->start_ns)
        first--;
    if (first < count && kept[first].start_ns < fitted.start_ns)
        fitted.start_ns = kept[first].start_ns;
    if (first > 0 && kept[first - 1].end_ns > fitted.start_ns)
        fitted.start_ns = kept[first - 1].end_ns;
    if (count > 0 && kept[count - 1].end_ns > fitted.end_ns)
        fitted.end_ns = kept[count - 1].end_ns;
    if (fitted.start_ns > slice->start_ns + ROUNDING_NS ||
        fitted.end_ns > slice->end_ns + ROUNDING_NS)
        return false;

    track->slices.size = first * sizeof *kept;
    if (first >= SLICES_KEPT)
        buffer_consume(&track->slices, SLICES_KEPT / 2 * sizeof *kept);
    buffer_append(&track->slices, &fitted, sizeof fitted);
    track->events->out->failed |= track->slices.failed;
    *slice = fitted;
    return true;
}

static struct buffer *track_begin_async(const struct track *track, char phase, const char *name,
                                        uint64_t time_ns)
{
    struct buffer *out = track_begin(track, phase, name, time_ns);
    json_key_string(out, "cat", "overlapping");
    json_object_begin(out, "id2");
    json_key_printf(out, "local", "\"0x%" PRIx64 "\"", track->events->async_count);
    json_object_end(out);
    return out;
}

/* Calls that overlap in part, as those of two fibers do, can only be shown as asynchronous. */
void track_put_call(struct track *track, const struct call_row *call)
{
    const char *name = process_function(track->process, call->func_id)->name;
    struct slice_times slice = {call->start_ns, call->start_ns + call->duration_ns};
    bool nests = slice_nest(track, &slice);
    track_advance(track, slice.end_ns);
    track->events->async_count += !nests;
    struct buffer *out =
        (nests ? track_begin : track_begin_async)(track, nests ? 'X' : 'b', name, slice.start_ns);
    if (nests)
        trace_events_put_duration(track->events, slice.end_ns - slice.start_ns);
    json_object_begin(out, "args");
    arguments_put(out, call->args, call->arg_count);
    captured_put(out, call->captured);
    if (call->end != CALL_RETURN && call->end < CALL_END_COUNT)
        json_key_string(out, "end", call_end_names[call->end]);
    call_put_events(out, track->process, call);
    end_with_args(out);
    if (!nests)
        json_object_end(track_begin_async(track, 'e', name, slice.end_ns));
}
