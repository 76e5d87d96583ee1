#include "xrayctl/store/entry.h"

#include <stdlib.h>
#include <zlib.h>

#include "proto/frames/frames.h"
#include "xrayctl/base/frame_edit.h"
#include "xrayctl/base/json.h"
#include "xrayctl/base/mentions.h"
#include "xrayctl/base/message.h"
#include "xrayctl/model/own_times.h"

enum {
    /* Smaller frames are kept as they are: zlib's set-up would cost more than all the rest. */
    DEFLATED_MIN_BYTES = 2048,
    FRAMES_MAX_BYTES = 256 << 20,
    LISTED_SHARE = 100,
    FIXED_COLUMNS_BYTES = 160,
};

/* The columns that hold JSON or frames. One that stays empty is null. */
struct columns {
    struct buffer cause, stack, captured, waits, events, self_times, frames;
};

static void frames_write(struct buffer *out, const struct buffer *introduction,
                         struct process *process, const struct frame *frame, size_t index)
{
    struct frame alone = *frame;
    struct mentions mentions = {0};
    alone.calls += index;
    alone.count = 1;
    buffer_append(out, introduction->data, introduction->size);
    frame_write_clock(out, process->proc, &process->clock);
    mentions_explain(&mentions, out, process, &alone);
    mentions_release(&mentions);
    mentions_repeat_mutings(NULL, out, process, alone.calls->start_ns);

    bool *keep = allocated(calloc(frame->count, sizeof *keep));
    keep[index] = true;
    frame_write_rows(out, frame, keep);
    free(keep);
    buffer_check(out);
}

static void frames_deflate(struct buffer *frames)
{
    struct buffer packed = {0};
    uLongf size = compressBound(frames->size);
    if (frames->size >= DEFLATED_MIN_BYTES &&
        compress2(allocated(buffer_reserve(&packed, size)), &size, frames->data, frames->size,
                  Z_BEST_SPEED) == Z_OK &&
        size < frames->size) {
        buffer_clear(frames);
        buffer_append(frames, packed.data, size);
    }
    buffer_release(&packed);
}

static void stack_write(struct buffer *out, struct process *process, const struct call_row *call)
{
    json_array_begin(out, NULL);
    for (size_t i = 0; i < call->depth; i++)
        json_key_string(out, NULL, process_function(process, call->stack[i])->name);
    json_array_end(out);
}

static void events_write(struct buffer *out, struct process *process, const struct call_row *call)
{
    json_array_begin(out, NULL);
    for (size_t i = 0; i < call->event_count; i++) {
        json_object_begin(out, NULL);
        struct record_row event = call->events[i];
        /* SQL can look into JSON as it is, so only msgpack needs its decoded value. */
        if (event.value && process_event_type(process, event.id) &&
            process_event_type(process, event.id)->encoding != ENCODING_MSGPACK)
            event.value = NULL;
        json_keys_event(out, process, &event);
        json_object_end(out);
    }
    json_array_end(out);
}

static void waits_write(struct buffer *out, struct process *process, const struct call_row *call)
{
    json_array_begin(out, NULL);
    for (size_t i = 0; i < call->causes.wait_count; i++) {
        const struct wait_row *wait = &call->causes.waits[i];
        const struct other_thread_row *other = wait->holder ? wait->holder : wait->woken_by;
        json_object_begin(out, NULL);
        json_key_string(out, "syscall", wait->syscall);
        json_array_begin(out, "on");
        for (size_t j = 0; j < wait->on_count; j++)
            json_key_string(out, NULL, wait->on[j]);
        json_array_end(out);
        json_key_string(out, "function",
                        process_function(process, call_node_function(call, wait->node))->name);
        json_key_u64(out, "off_cpu_ns", wait->off_cpu_ns);
        if (wait->is_estimate)
            json_key_u64(out, "seen_ns", wait->seen_ns);
        if (other)
            json_key_u64(out, wait->holder ? "holder" : "woken_by", other->tid);
        json_object_end(out);
    }
    json_array_end(out);
}

static void self_times_write(struct buffer *out, struct process *process,
                             const struct call_row *call, const struct own_time *times,
                             size_t count)
{
    json_object_begin(out, NULL);
    for (size_t i = 0; i < count && times[i].self_ns >= call->duration_ns / LISTED_SHARE; i++) {
        const struct function *function = process_function(process, times[i].func_id);
        json_key_escaped(out, function->name, function->name_bytes);
        text_u64(out, times[i].self_ns);
    }
    json_object_end(out);
}

static void running_delete(struct store *store, const char *host, const char *function,
                           const struct frame *frame, const struct call_row *call)
{
    /* Its start may have moved with the clock's rate, so the two need only overlap. */
    store_run(store,
              "DELETE FROM calls WHERE ending = 'running' AND tid = ? AND pid = ? AND host = ?"
              " AND function = ? AND json_array_length(stack) = ?"
              " AND start_ns + duration_ns > ? AND start_ns < ?",
              CELLS(cell_number(frame->tid), cell_number(frame->pid), cell_text(host),
                    cell_text(function), cell_number(call->depth), cell_number(call->start_ns),
                    cell_number(call->start_ns + call->duration_ns)));
}

void entry_insert(struct store *store, const char *host, const struct buffer *introduction,
                  struct process *process, const struct frame *frame, size_t index)
{
    const struct call_row *call = &frame->calls[index];
    const char *function = process_function(process, call->func_id)->name;
    size_t count;
    struct own_time *times = own_times_of(call, &count);
    struct columns columns = {0};
    stack_write(&columns.stack, process, call);
    if (call->captured)
        json_put_value(&columns.captured, call->captured);
    if (call->event_count > 0)
        events_write(&columns.events, process, call);
    if (call->causes.wait_count > 0)
        waits_write(&columns.waits, process, call);
    const char *cause_on = own_time_put_cause(&columns.cause, call, times);
    self_times_write(&columns.self_times, process, call, times, count);
    frames_write(&columns.frames, introduction, process, frame, index);
    size_t frames_bytes = columns.frames.size;
    frames_deflate(&columns.frames);

    struct buffer *all[] = {&columns.cause,  &columns.stack,      &columns.captured, &columns.waits,
                            &columns.events, &columns.self_times, &columns.frames};
    size_t bytes = FIXED_COLUMNS_BYTES;
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
        buffer_check(all[i]);
        bytes += all[i]->size;
    }

    struct waits waits = waits_within(call->waits, call->duration_ns);
    bool is_split = waits.is_known && waits.unsplit_ns == 0;
    running_delete(store, host, function, frame, call);
    store_run(
        store,
        "INSERT INTO calls (start_ns, duration_ns, self_ns, function, cause_function, cause,"
        " cause_on, bytes, at_least,"
        " ending, cpu_ns, blocked_ns, preempted_ns, pid, tid, uid, process, host, build,"
        " stack, captured, waits, events)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        CELLS(
            cell_number(call->start_ns), cell_number(call->duration_ns), cell_number(call->self_ns),
            cell_text(function), cell_text(process_function(process, times->func_id)->name),
            cell_buffer(SQLITE_TEXT, &columns.cause), cell_text(cause_on), cell_number(bytes),
            cell_number(call->at_least),
            cell_text(call->end < CALL_END_COUNT ? call_end_names[call->end] : ""),
            cell_optional(waits.is_known, waits_cpu_ns(waits, call->duration_ns)),
            cell_optional(is_split, waits.blocked_ns), cell_optional(is_split, waits.preempted_ns),
            cell_number(frame->pid), cell_number(frame->tid),
            cell_optional(process->facts.uid != ID_NONE, process->facts.uid),
            cell_text(process->facts.name), cell_text(host),
            cell_text(process->facts.build[0] ? process->facts.build : NULL),
            cell_buffer(SQLITE_TEXT, &columns.stack), cell_buffer(SQLITE_TEXT, &columns.captured),
            cell_buffer(SQLITE_TEXT, &columns.waits), cell_buffer(SQLITE_TEXT, &columns.events)));
    store_run(store, "INSERT OR REPLACE INTO details VALUES (last_insert_rowid(), ?, ?, ?)",
              CELLS(cell_buffer(SQLITE_TEXT, &columns.self_times), cell_number(frames_bytes),
                    cell_buffer(SQLITE_BLOB, &columns.frames)));
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        buffer_release(all[i]);
    free(times);
}

static struct frame_reader *frames_inflate(const void *bytes, size_t size, uLongf whole_size)
{
    if (size == whole_size)
        return frame_reader_of(bytes, size);
    struct frame_reader *reader = allocated(frame_reader_new());
    if (whole_size <= FRAMES_MAX_BYTES &&
        uncompress(allocated(frame_reader_reserve(reader, whole_size)), &whole_size, bytes, size) ==
            Z_OK)
        frame_reader_commit(reader, whole_size);
    return reader;
}

void entry_open(struct entry *entry, struct store *store, uint64_t id)
{
    entry_release(entry);
    sqlite3_stmt *query = store_query(
        store, "SELECT host, frames_bytes, frames FROM calls JOIN details USING (id) WHERE id = ?",
        CELLS(cell_number(id)));
    while (store_next(store, query)) {
        const void *frames = sqlite3_column_blob(query, 2);
        entry->catalog.host = entry->host = allocated(strdup(column_text(query, 0)));
        entry->reader =
            frames_inflate(frames, (size_t)sqlite3_column_bytes(query, 2), column_number(query, 1));
    }
}

bool entry_next(struct entry *entry, struct store *store)
{
    if (!entry->reader || entry_is_whole(entry))
        return false;
    const struct frame *frame = frame_reader_next(entry->reader);
    if (frame && !catalog_update(&entry->catalog, frame, &entry->process))
        message_out_of_memory();
    if (!frame || !entry->process || entry->process->facts.ended ||
        (frame->type == FRAME_CALLS && frame->count != 1)) {
        store_fail(store, "a stored call is damaged");
        return false;
    }
    entry->frame = *frame;
    entry->frame.host = entry->host;
    return true;
}

bool entry_load(struct entry *entry, struct store *store, uint64_t id)
{
    for (entry_open(entry, store, id); entry_next(entry, store);)
        continue;
    return entry_is_whole(entry);
}

void entry_release(struct entry *entry)
{
    catalog_release(&entry->catalog);
    if (entry->reader)
        frame_reader_free(entry->reader);
    free(entry->host);
    *entry = (struct entry){0};
}
