#include "proto/frames/frame_decode.h"

#include <stdio.h>

#include "proto/base/histogram.h"
#include "proto/base/object.h"
#include "proto/base/utf8.h"

static const msgpack_object nil = {.type = MSGPACK_OBJECT_NIL};

/* A value, and what to call it if it is wrong. */
struct field {
    struct frame_decoder *decoder;
    const char *name;
    const msgpack_object *object;
};

void frame_decoder_fail(struct frame_decoder *decoder, const char *what, const char *problem)
{
    if (!decoder->fault[0])
        snprintf(decoder->fault, sizeof decoder->fault, "%s %s", what, problem);
}

static bool is_nil(struct field field)
{
    return field.object->type == MSGPACK_OBJECT_NIL;
}

static bool expect(struct field field, msgpack_object_type type, const char *problem)
{
    if (field.object->type != type)
        frame_decoder_fail(field.decoder, field.name, problem);
    return field.object->type == type;
}

static struct field key(struct field map, const char *name)
{
    if (expect(map, MSGPACK_OBJECT_MAP, "is not a map"))
        for (uint32_t i = 0; i < map.object->via.map.size; i++)
            if (object_is_text(&map.object->via.map.ptr[i].key, name))
                return (struct field){map.decoder, name, &map.object->via.map.ptr[i].val};
    return (struct field){map.decoder, name, &nil};
}

static size_t length(struct field array)
{
    return expect(array, MSGPACK_OBJECT_ARRAY, "is not an array") ? array.object->via.array.size
                                                                  : 0;
}

static struct field item(struct field array, size_t index, const char *name)
{
    return (struct field){array.decoder, name,
                          index < length(array) ? &array.object->via.array.ptr[index] : &nil};
}

static uint64_t as_u64(struct field field)
{
    return expect(field, MSGPACK_OBJECT_POSITIVE_INTEGER, "is not an unsigned integer")
               ? field.object->via.u64
               : 0;
}

static uint32_t as_u32(struct field field)
{
    uint64_t value = as_u64(field);
    if (value > UINT32_MAX)
        frame_decoder_fail(field.decoder, field.name, "does not fit in 32 bits");
    return (uint32_t)value;
}

static uint64_t as_u64_or(struct field field, uint64_t absent)
{
    return is_nil(field) ? absent : as_u64(field);
}

static uint32_t as_u32_or(struct field field, uint32_t absent)
{
    return is_nil(field) ? absent : as_u32(field);
}

static bool as_flag(struct field field)
{
    return !is_nil(field) && expect(field, MSGPACK_OBJECT_BOOLEAN, "is not a boolean") &&
           field.object->via.boolean;
}

/* Sets `count` to 0 when out of memory, so that the caller's loop does nothing. */
static void *allocate(struct frame_decoder *decoder, size_t *count, size_t size)
{
    void *memory = msgpack_zone_malloc(&decoder->zone, *count * size);
    if (!memory) {
        frame_decoder_fail(decoder, "a frame", "does not fit in memory");
        *count = 0;
    }
    return memory;
}

static const char *as_string(struct field field)
{
    if (!expect(field, MSGPACK_OBJECT_STR, "is not a string"))
        return "";
    const msgpack_object_str *string = &field.object->via.str;
    size_t room = (size_t)string->size * strlen("\\xNN") + 1;
    char *copy = allocate(field.decoder, &room, 1);
    if (!copy)
        return "";
    utf8_copy(copy, room, string->ptr, string->size);
    return copy;
}

static const char *as_string_or(struct field field, const char *absent)
{
    return is_nil(field) ? absent : as_string(field);
}

static const uint64_t *as_u64_array(struct field array, size_t *count)
{
    *count = length(array);
    uint64_t *values = allocate(array.decoder, count, sizeof *values);
    for (size_t i = 0; i < *count; i++)
        values[i] = as_u64(item(array, i, array.name));
    return values;
}

static const uint32_t *as_u32_array(struct field array, size_t *count)
{
    *count = length(array);
    uint32_t *values = allocate(array.decoder, count, sizeof *values);
    for (size_t i = 0; i < *count; i++)
        values[i] = as_u32(item(array, i, array.name));
    return values;
}

static void decode_payload(struct field fields, struct record_row *row)
{
    struct field payload = item(fields, 3, "a payload");
    if (expect(payload, MSGPACK_OBJECT_BIN, "is not bin")) {
        row->payload = (const uint8_t *)payload.object->via.bin.ptr;
        row->size = payload.object->via.bin.size;
    }
    if (row->kind == RECORD_TYPED_EVENT && length(fields) > 4)
        row->value = item(fields, 4, "a value").object;
}

static const msgpack_object *as_captured(struct field map)
{
    if (map.object->type != MSGPACK_OBJECT_MAP)
        return NULL;
    for (uint32_t i = 0; i < map.object->via.map.size; i++) {
        struct field name = {map.decoder, "a captured key", &map.object->via.map.ptr[i].key};
        if (!expect(name, MSGPACK_OBJECT_STR, "is not a string"))
            return NULL;
    }
    return map.object;
}

bool frame_decode_record(struct frame_decoder *decoder, const msgpack_object *object,
                         struct record_row *row)
{
    struct field fields = {decoder, "a record", object};
    uint64_t kind = as_u64(item(fields, 0, "a record's kind"));
    if (kind >= RECORD_KIND_COUNT)
        return false;

    *row = (struct record_row){
        .kind = (uint8_t)kind,
        .id = as_u32(item(fields, 1, "a record's id")),
        .tsc = as_u64(item(fields, 2, "tsc")),
    };
    if (kind == RECORD_EXIT)
        row->unwound = as_flag(item(fields, 3, "unwound"));
    else if (kind == RECORD_ENTER_ARG)
        row->args = as_u64_array(item(fields, 3, "args"), &row->size);
    else if (kind >= RECORD_CUSTOM_EVENT)
        decode_payload(fields, row);
    if (kind < RECORD_CUSTOM_EVENT)
        row->captured = as_captured(item(fields, 4, "captured"));
    return true;
}

const struct record_row *frame_decode_records(struct frame_decoder *decoder,
                                              const msgpack_object *rows, size_t *count)
{
    size_t total = length((struct field){decoder, "a list of records", rows});
    struct record_row *records = allocate(decoder, &total, sizeof *records);
    *count = 0;
    for (size_t i = 0; i < total; i++)
        *count += frame_decode_record(decoder, &rows->via.array.ptr[i], &records[*count]);
    return records;
}

static void *decode_rows(struct field array, size_t *count, size_t row_size,
                         void (*decode)(struct field fields, size_t index, void *rows))
{
    *count = length(array);
    void *rows = allocate(array.decoder, count, row_size);
    for (size_t i = 0; i < *count; i++)
        decode(item(array, i, "a row"), i, rows);
    return rows;
}

static struct waits as_waits(struct field pair)
{
    if (is_nil(pair))
        return (struct waits){0};
    return (struct waits){as_u64(item(pair, 0, "blocked_ns")),
                          as_u64(item(pair, 1, "preempted_ns")), true,
                          as_u64_or(item(pair, 2, "unsplit_ns"), 0)};
}

static void decode_path_row(struct field fields, size_t index, void *rows)
{
    struct path_row *row = (struct path_row *)rows + index;
    *row = (struct path_row){
        .parent = as_u32_or(item(fields, 0, "parent"), ID_NONE),
        .func_id = as_u32(item(fields, 1, "func_id")),
        .count = as_u64(item(fields, 2, "count")),
        .total_ns = as_u64(item(fields, 3, "total_ns")),
        .self_ns = as_u64(item(fields, 4, "self_ns")),
        .waits = as_waits(item(fields, 5, "waits")),
        .at_least = as_flag(item(fields, 6, "at_least")),
        .captured = as_captured(item(fields, 7, "captured")),
    };
    if (row->parent != ID_NONE && row->parent >= index)
        frame_decoder_fail(fields.decoder, "a path's parent", "is not an earlier row");
}

static void decode_event_place(struct field fields, size_t index, void *rows)
{
    ((struct event_place *)rows)[index] = (struct event_place){
        as_u32_or(item(fields, 0, "node"), ID_NONE), as_u32(item(fields, 1, "nodes_before"))};
}

static void decode_inner_call(struct field fields, size_t index, void *rows)
{
    ((struct inner_call *)rows)[index] =
        (struct inner_call){as_u32(item(fields, 0, "func_id")), as_u64(item(fields, 1, "age_ns"))};
}

static const struct tree_row *as_tree(struct field fields)
{
    size_t count = 1;
    struct tree_row *tree = is_nil(fields) ? NULL : allocate(fields.decoder, &count, sizeof *tree);
    if (!tree)
        return NULL;
    tree->nodes = decode_rows(item(fields, 0, "nodes"), &tree->node_count, sizeof *tree->nodes,
                              decode_path_row);
    tree->event_places = decode_rows(item(fields, 1, "event_places"), &tree->event_place_count,
                                     sizeof *tree->event_places, decode_event_place);
    tree->inside = decode_rows(item(fields, 2, "inside"), &tree->inside_count, sizeof *tree->inside,
                               decode_inner_call);
    tree->is_partial = as_flag(item(fields, 3, "partial"));
    for (size_t i = 0; i < tree->event_place_count; i++) {
        uint32_t node = tree->event_places[i].node;
        if (node != ID_NONE && node >= tree->node_count)
            frame_decoder_fail(fields.decoder, "an event's node", "is not in the tree");
    }
    return tree;
}

static const char *const *as_strings(struct field array, size_t *count)
{
    *count = length(array);
    const char **strings = allocate(array.decoder, count, sizeof *strings);
    for (size_t i = 0; i < *count; i++)
        strings[i] = as_string(item(array, i, array.name));
    return strings;
}

static const struct other_thread_row *as_other_thread(struct field fields)
{
    struct other_thread_row *row =
        is_nil(fields) ? NULL : allocate(fields.decoder, &(size_t){1}, sizeof *row);
    if (!row)
        return NULL;
    *row = (struct other_thread_row){
        .pid = as_u32(item(fields, 0, "pid")),
        .tid = as_u32(item(fields, 1, "tid")),
        .name = as_string(item(fields, 2, "thread")),
        .captured = as_captured(item(fields, 4, "captured")),
    };
    row->stack = as_strings(item(fields, 3, "stack"), &row->depth);
    return row;
}

static void decode_wait_row(struct field fields, size_t index, void *rows)
{
    struct wait_row *row = (struct wait_row *)rows + index;
    *row = (struct wait_row){
        .node = as_u32_or(item(fields, 0, "node"), ID_NONE),
        .syscall = as_string(item(fields, 1, "syscall")),
        .count = as_u64(item(fields, 3, "count")),
        .off_cpu_ns = as_u64(item(fields, 4, "off_cpu_ns")),
        .holder = as_other_thread(item(fields, 5, "holder")),
        .woken_by = as_other_thread(item(fields, 6, "woken_by")),
        .is_estimate = !is_nil(item(fields, 7, "seen_ns")),
        .seen_ns = as_u64_or(item(fields, 7, "seen_ns"), 0),
    };
    row->on = as_strings(item(fields, 2, "on"), &row->on_count);
}

static void decode_sampled_row(struct field fields, size_t index, void *rows)
{
    struct sampled_row *row = (struct sampled_row *)rows + index;
    *row = (struct sampled_row){
        .node = as_u32_or(item(fields, 0, "node"), ID_NONE),
        .parent = as_u32_or(item(fields, 1, "parent"), ID_NONE),
        .function = as_string(item(fields, 2, "function")),
        .library = as_string_or(item(fields, 3, "library"), NULL),
        .total_ns = as_u64(item(fields, 4, "total_ns")),
        .self_ns = as_u64(item(fields, 5, "self_ns")),
    };
    if (row->parent != ID_NONE && row->parent >= index)
        frame_decoder_fail(fields.decoder, "a sampled row's parent", "is not an earlier row");
    if (index >= SAMPLED_ROWS_MAX)
        frame_decoder_fail(fields.decoder, "a call", "has too many sampled rows");
}

static struct cause_rows as_causes(struct field fields)
{
    struct cause_rows causes = {0};
    if (is_nil(fields))
        return causes;
    causes.waits = decode_rows(item(fields, 0, "waits"), &causes.wait_count, sizeof *causes.waits,
                               decode_wait_row);
    causes.sampled = decode_rows(item(fields, 1, "sampled"), &causes.sampled_count,
                                 sizeof *causes.sampled, decode_sampled_row);
    return causes;
}

static void decode_call_row(struct field fields, size_t index, void *rows)
{
    struct call_row *row = (struct call_row *)rows + index;
    *row = (struct call_row){
        .func_id = as_u32(item(fields, 0, "func_id")),
        .start_ns = as_u64(item(fields, 1, "start_ns")),
        .duration_ns = as_u64(item(fields, 2, "duration_ns")),
        .self_ns = as_u64(item(fields, 3, "self_ns")),
        .end = as_u32(item(fields, 4, "end")),
        .cpu = as_u32(item(fields, 5, "cpu")),
        .events_omitted = as_u64(item(fields, 9, "events_omitted")),
        .captured = as_captured(item(fields, 10, "captured")),
        .waits = as_waits(item(fields, 11, "waits")),
        .tree = as_tree(item(fields, 12, "tree")),
        .causes = as_causes(item(fields, CALL_ROW_CAUSES, "causes")),
    };
    row->at_least = row->tree ? as_flag(item(item(fields, 12, "tree"), 5, "at_least"))
                              : row->end == CALL_TAIL_CALL || row->end == CALL_UNWOUND;
    row->args = as_u64_array(item(fields, 6, "args"), &row->arg_count);
    row->stack = as_u32_array(item(fields, 7, "stack"), &row->depth);
    row->events =
        frame_decode_records(fields.decoder, item(fields, 8, "events").object, &row->event_count);
}

static void decode_histogram(struct field histogram, struct stats_row *row)
{
    size_t values = 0;
    row->histogram = as_u64_array(histogram, &values);
    row->bucket_count = values / 2;
    if (values % 2 != 0)
        frame_decoder_fail(histogram.decoder, "a histogram", "has a bucket with no count");
    for (size_t i = 0; i < row->bucket_count; i++)
        if (row->histogram[2 * i] >= HISTOGRAM_BUCKETS)
            frame_decoder_fail(histogram.decoder, "a histogram", "has a bucket out of range");
}

static void decode_stats_row(struct field fields, size_t index, void *rows)
{
    struct stats_row *row = (struct stats_row *)rows + index;
    *row = (struct stats_row){
        .func_id = as_u32(item(fields, 0, "func_id")),
        .tid = as_u32_or(item(fields, 1, "tid"), ID_NONE),
        .count = as_u64(item(fields, 2, "count")),
        .total_ns = as_u64(item(fields, 3, "total_ns")),
        .self_ns = as_u64(item(fields, 4, "self_ns")),
        .min_ns = as_u64(item(fields, 5, "min_ns")),
        .max_ns = as_u64(item(fields, 6, "max_ns")),
        .p50_ns = as_u64(item(fields, 7, "p50_ns")),
        .p90_ns = as_u64(item(fields, 8, "p90_ns")),
        .p99_ns = as_u64(item(fields, 9, "p99_ns")),
    };
    decode_histogram(item(fields, 10, "histogram"), row);
    uint64_t outer_ns = as_u64_or(item(fields, 11, "outer_ns"), row->total_ns);
    uint64_t unmeasured_ns = as_u64_or(item(fields, 13, "unmeasured_ns"), outer_ns);
    struct waits waits = as_waits(item(fields, 12, "waits"));
    if (outer_ns > row->total_ns || unmeasured_ns > outer_ns)
        frame_decoder_fail(fields.decoder, "a part of a function's time", "is more than the whole");
    row->nested_ns = row->total_ns - outer_ns;
    row->measured_ns = outer_ns - unmeasured_ns;
    row->blocked_ns = waits.blocked_ns;
    row->preempted_ns = waits.preempted_ns;
    row->unsplit_ns = waits.unsplit_ns;
}

static void decode_event_count_row(struct field fields, size_t index, void *rows)
{
    ((struct event_count_row *)rows)[index] = (struct event_count_row){
        .event_type = as_u32_or(item(fields, 0, "event_type"), ID_NONE),
        .count = as_u64(item(fields, 1, "count")),
    };
}

static void decode_name_row(struct field fields, size_t index, void *rows)
{
    ((struct function_row *)rows)[index] = (struct function_row){
        .func_id = as_u32(item(fields, 0, "func_id")),
        .name = as_string(item(fields, 1, "name")),
        .address = as_u64(item(fields, 2, "address")),
        .origin = length(fields) == 4 ? as_string_or(item(fields, 3, "origin"), NULL) : NULL,
    };
}

static void decode_function_row(struct field fields, size_t index, void *rows)
{
    struct function_row *row = (struct function_row *)rows + index;
    decode_name_row(fields, index, rows);
    row->file = as_string_or(item(fields, 3, "file"), NULL);
    row->line = as_u32_or(item(fields, 4, "line"), 0);
    row->patched = as_flag(item(fields, 5, "patched"));
    row->untraceable =
        length(fields) > 6 ? as_string_or(item(fields, 6, "untraceable"), NULL) : NULL;
}

static void decode_subscribed(struct field map, struct frame *frame)
{
    frame->subscribed.protocol = as_u32(key(map, "protocol"));
    frame->subscribed.processes = as_u32_or(key(map, "processes"), 0);
    frame->subscribed.hidden = as_flag(key(map, "hidden"));
    frame->subscribed.view = as_string_or(key(map, "view"), "records");
}

static void decode_notice(struct field map, struct frame *frame)
{
    frame->notice = (struct notice){
        .code = as_string_or(key(map, "code"), ""),
        .message = as_string(key(map, "message")),
        .column = as_u32_or(key(map, "column"), 0),
    };
}

static struct trace_header decode_header(struct field map)
{
    return (struct trace_header){
        .version = (uint16_t)as_u32(key(map, "version")),
        .type = (uint16_t)as_u32(key(map, "type")),
        .constant_tsc = as_flag(key(map, "constant_tsc")),
        .nonstop_tsc = as_flag(key(map, "nonstop_tsc")),
        .marks_unwinding = as_flag(key(map, "marks_unwinding")),
    };
}

static void decode_process(struct field map, struct frame *frame)
{
    const char *state = as_string(key(map, "state"));
    frame->process = (struct process_facts){
        .name = as_string(key(map, "name")),
        .state = state,
        .cgroup = as_string_or(key(map, "cgroup"), ""),
        .build = as_string_or(key(map, "build"), ""),
        .ppid = as_u32_or(key(map, "ppid"), 0),
        .ended = strcmp(state, "exited") == 0 || strcmp(state, "died") == 0,
        .uid = as_u32_or(key(map, "uid"), ID_NONE),
        .cut_off = as_flag(key(map, "cut_off")),
        .replayed = as_flag(key(map, "replayed")),
        .functions = as_u32_or(key(map, "functions"), 0),
        .patched = as_u32_or(key(map, "patched"), 0),
        .records = as_u64_or(key(map, "records"), 0),
        .lost = as_u64_or(key(map, "lost"), 0),
        .lasted_ns = as_u64_or(key(map, "lasted_ns"), 0),
        .has_header = !is_nil(key(map, "header")),
    };
    if (frame->process.has_header)
        frame->process.header = decode_header(key(map, "header"));
}

static void decode_thread(struct field map, struct frame *frame)
{
    frame->thread_name = as_string(key(map, "name"));
}

static void decode_clock(struct field map, struct frame *frame)
{
    uint64_t rate = as_u64(key(map, "ticks_per_second"));
    struct field unix_ns = key(map, "unix_ns");
    frame->clock = is_nil(unix_ns)
                       ? timebase_from_rate(rate)
                       : timebase_from_anchor(rate, as_u64(key(map, "tsc")), as_u64(unix_ns));
}

static void decode_names(struct field map, struct frame *frame)
{
    frame->functions =
        decode_rows(key(map, "rows"), &frame->count, sizeof *frame->functions, decode_name_row);
}

static void decode_event_type(struct field map, struct frame *frame)
{
    frame->event_type.type = as_u32(key(map, "event_type"));
    frame->event_type.name = as_string(key(map, "name"));
    frame->event_type.encoding = as_string(key(map, "encoding"));
}

static void decode_records(struct field map, struct frame *frame)
{
    frame->cpu = as_u32_or(key(map, "cpu"), 0);
    frame->count = length(key(map, "rows"));
}

static void decode_calls(struct field map, struct frame *frame)
{
    frame->calls =
        decode_rows(key(map, "rows"), &frame->count, sizeof *frame->calls, decode_call_row);
}

static void decode_usual(struct field map, struct frame *frame)
{
    frame->usual_count = as_u64(key(map, "count"));
    decode_calls(map, frame);
}

static void decode_stats(struct field map, struct frame *frame)
{
    frame->stats =
        decode_rows(key(map, "rows"), &frame->count, sizeof *frame->stats, decode_stats_row);
    if (!is_nil(key(map, "events")))
        frame->events.rows = decode_rows(key(map, "events"), &frame->events.count,
                                         sizeof *frame->events.rows, decode_event_count_row);
}

static void decode_paths(struct field map, struct frame *frame)
{
    frame->paths =
        decode_rows(key(map, "rows"), &frame->count, sizeof *frame->paths, decode_path_row);
}

static void decode_interval(struct field map, struct frame *frame)
{
    frame->interval.start_ns = as_u64(key(map, "start_ns"));
    frame->interval.end_ns = as_u64(key(map, "end_ns"));
    frame->interval.is_gap = as_flag(key(map, "gap"));
}

static void decode_gap(struct field map, struct frame *frame)
{
    frame->gap.lost = as_u64_or(key(map, "lost"), GAP_LOST_UNKNOWN);
    frame->gap.cause_name = as_string(key(map, "cause"));
    frame->gap.detail = as_string_or(key(map, "detail"), NULL);
    frame->gap.offset = as_u64_or(key(map, "offset"), 0);
    bool counts_calls = strcmp(as_string_or(key(map, "unit"), ""), gap_unit_names[GAP_CALLS]) == 0;
    frame->gap.unit = counts_calls ? GAP_CALLS : GAP_RECORDS;
    frame->gap.cause = GAP_CAUSE_COUNT;
    for (enum gap_cause cause = 0; cause < GAP_CAUSE_COUNT; cause++)
        if (strcmp(frame->gap.cause_name, gap_cause_names[cause]) == 0)
            frame->gap.cause = cause;
}

static void decode_snapshot(struct field map, struct frame *frame)
{
    frame->snapshot.function = as_string_or(key(map, "function"), NULL);
    frame->snapshot.duration_ns = as_u64_or(key(map, "duration_ns"), 0);
    frame->snapshot.is_running = as_flag(key(map, "running"));
    frame->snapshot.end_ns = as_u64_or(key(map, "end_ns"), 0);
}

static void decode_state(struct field map, struct frame *frame)
{
    struct field state = key(map, "row");
    frame->state = (struct thread_state){as_u64(item(state, 0, "stack")),
                                         as_u64(item(state, 1, "period")),
                                         as_u64(item(state, 2, "blocked_ns")),
                                         as_u64(item(state, 3, "preempted_ns")),
                                         as_u64_or(item(state, 4, "unsplit_ns"), 0),
                                         as_u64_or(item(state, 5, "doubt_ns"), 0),
                                         as_u64_or(item(state, 6, "stalled_ticks"), 0)};
}

static void decode_muted(struct field map, struct frame *frame)
{
    frame->muting.time_ns = as_u64(key(map, "time_ns"));
    frame->muting.is_over = object_is_text(key(map, "type").object, "unmuted");
    frame->muted = as_u32_array(key(map, "functions"), &frame->count);
}

static void decode_functions(struct field map, struct frame *frame)
{
    frame->functions =
        decode_rows(key(map, "rows"), &frame->count, sizeof *frame->functions, decode_function_row);
}

static void decode_status(struct field map, struct frame *frame)
{
    frame->status.version = as_string(key(map, "version"));
    frame->status.protocol = as_u32(key(map, "protocol"));
    frame->status.uptime_ms = as_u64(key(map, "uptime_ms"));

    struct field counters = key(map, "counters");
    if (!expect(counters, MSGPACK_OBJECT_MAP, "is not a map"))
        return;
    frame->count = counters.object->via.map.size;
    struct counter_row *rows = allocate(map.decoder, &frame->count, sizeof *rows);
    for (size_t i = 0; i < frame->count; i++) {
        const msgpack_object_kv *pair = &counters.object->via.map.ptr[i];
        rows[i].name = as_string((struct field){map.decoder, "a counter's name", &pair->key});
        rows[i].value = as_u64((struct field){map.decoder, "a counter", &pair->val});
    }
    frame->counters = rows;
}

static void decode_end(struct field map, struct frame *frame)
{
    frame->end.delivered = as_u64_or(key(map, "delivered"), 0);
    frame->end.hidden = as_flag(key(map, "hidden"));
    frame->end.filtered = as_u64_or(key(map, "filtered"), 0);
    frame->end.lost = as_u64_or(key(map, "lost"), 0);
    frame->end.lost_records = as_u64_or(key(map, "lost_records"), 0);
    frame->end.lost_calls = as_u64_or(key(map, "lost_calls"), 0);
}

static const struct {
    const char *name;
    void (*decode)(struct field map, struct frame *frame);
    bool needs_proc;
} types[FRAME_TYPE_COUNT] = {
    [FRAME_SUBSCRIBED] = {"subscribed", decode_subscribed, false},
    [FRAME_ERROR] = {"error", decode_notice, false},
    [FRAME_WARNING] = {"warning", decode_notice, false},
    [FRAME_PROCESS] = {"process", decode_process, true},
    [FRAME_THREAD] = {"thread", decode_thread, true},
    [FRAME_CLOCK] = {"clock", decode_clock, true},
    [FRAME_NAMES] = {"names", decode_names, true},
    [FRAME_EVENT_TYPE] = {"event_type", decode_event_type, true},
    [FRAME_RECORDS] = {"records", decode_records, true},
    [FRAME_CALLS] = {"calls", decode_calls, true},
    [FRAME_STATS] = {"stats", decode_stats, true},
    [FRAME_PATHS] = {"paths", decode_paths, true},
    [FRAME_INTERVAL] = {"interval", decode_interval, false},
    [FRAME_GAP] = {"gap", decode_gap, false},
    [FRAME_MUTED] = {"muted", decode_muted, true},
    [FRAME_FUNCTIONS] = {"functions", decode_functions, true},
    [FRAME_STATUS] = {"status", decode_status, false},
    [FRAME_END] = {"end", decode_end, false},
    [FRAME_SNAPSHOT] = {"snapshot", decode_snapshot, true},
    [FRAME_STATE] = {"state", decode_state, true},
    [FRAME_USUAL] = {"usual", decode_usual, false},
};

static enum frame_type type_of(struct field name)
{
    expect(name, MSGPACK_OBJECT_STR, "is not a string");
    for (enum frame_type type = FRAME_SUBSCRIBED; type < FRAME_TYPE_COUNT; type++)
        if (object_is_text(name.object, types[type].name))
            return type;
    return object_is_text(name.object, "unmuted") ? FRAME_MUTED : FRAME_UNKNOWN;
}

const msgpack_object *frame_decode(struct frame_decoder *decoder, const msgpack_object *map,
                                   struct frame *frame)
{
    struct field fields = {decoder, "a frame", map};
    frame->type = type_of(key(fields, "type"));
    frame->proc = ID_NONE;
    frame->tid = ID_NONE;
    if (frame->type == FRAME_UNKNOWN)
        return &nil;

    frame->proc = as_u32_or(key(fields, "proc"), ID_NONE);
    frame->pid = as_u32_or(key(fields, "pid"), 0);
    frame->tid = as_u32_or(key(fields, "tid"), ID_NONE);
    if (types[frame->type].needs_proc && frame->proc == ID_NONE)
        frame_decoder_fail(decoder, types[frame->type].name, "frame has no proc");
    types[frame->type].decode(fields, frame);
    return key(fields, "rows").object;
}
