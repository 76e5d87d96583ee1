#include "xrayctl/formats/rows/json_rows.h"

#include <stdlib.h>

#include "proto/base/utf8.h"
#include "xrayctl/base/message.h"

enum {
    RUN_BYTES = 64 << 10,
    PIECE_BYTES = 64,
    /* All of a plain record's row but for its name. */
    PLAIN_ROW_BYTES = 2 * PIECE_BYTES + 3 * TEXT_U64_BYTES + 64,
};

#define WRITE(at, literal) ((char *)mempcpy(at, literal, sizeof(literal) - 1))

/* Text that is copied at a fixed size, which the compiler does in a few moves. */
struct piece {
    char text[PIECE_BYTES];
    size_t size;
};

#define ROW_HEAD(kind)                                                                             \
    {                                                                                              \
        "{\"type\":\"record\",\"kind\":\"" kind "\"",                                              \
            sizeof("{\"type\":\"record\",\"kind\":\"" kind "\"") - 1                               \
    }

static const struct piece row_heads[RECORD_KIND_COUNT] = {
    ROW_HEAD("function-enter"),     ROW_HEAD("function-exit"), ROW_HEAD("function-tail-exit"),
    ROW_HEAD("function-enter-arg"), ROW_HEAD("custom-event"),  ROW_HEAD("typed-event"),
};

static char *write_piece(char *at, const struct piece *piece)
{
    memcpy(at, piece->text, PIECE_BYTES);
    return at + piece->size;
}

/* The keys that a frame's rows share, up to the value of `tsc`. */
static struct piece origin_piece(const struct frame *frame, uint32_t cpu)
{
    char text[PIECE_BYTES + TEXT_U64_BYTES] = "";
    char *at = text_write_u64(WRITE(text, ",\"pid\":"), frame->pid);
    at = text_write_u64(WRITE(at, ",\"tid\":"), frame->tid);
    at = text_write_u64(WRITE(at, ",\"cpu\":"), cpu);
    struct piece piece = {.size = (size_t)(WRITE(at, ",\"tsc\":") - text)};
    memcpy(piece.text, text, PIECE_BYTES);
    return piece;
}

static inline char *write_record_head(char *at, const struct process *process,
                                      const struct piece *origin, const struct record_row *row)
{
    at = write_piece(write_piece(at, &row_heads[row->kind]), origin);
    at = text_write_u64(at, row->tsc);
    if (process->clock.has_unix_time && process->clock.ticks_per_second > 0)
        at =
            text_write_u64(WRITE(at, ",\"time_ns\":"), timebase_time_ns(&process->clock, row->tsc));
    return at;
}

static void put_function_name(struct buffer *out, struct process *process, uint32_t id)
{
    const struct function *function = process_function(process, id);
    json_put_bytes(out, function->name, function->name_bytes);
}

static void put_function_names(struct buffer *out, struct process *process, const uint32_t *ids,
                               size_t count)
{
    text_char(out, '[');
    for (size_t i = 0; i < count; i++) {
        text_put(out, i > 0 ? "," : "");
        put_function_name(out, process, ids[i]);
    }
    text_char(out, ']');
}

static void put_function_keys(struct buffer *out, struct process *process, uint32_t id,
                              const uint64_t *args, size_t arg_count)
{
    json_key_u64(out, "func_id", id);
    json_key(out, "function");
    put_function_name(out, process, id);
    text_put(out, ",\"args\":[");
    for (size_t i = 0; i < arg_count; i++) {
        text_put(out, i > 0 ? "," : "");
        text_u64(out, args[i]);
    }
    text_char(out, ']');
}

void json_keys_event(struct buffer *out, const struct process *process,
                     const struct record_row *event)
{
    if (event->kind == RECORD_TYPED_EVENT) {
        const struct event_type *type = process_event_type(process, event->id);
        json_key_u64(out, "event_type", event->id);
        if (type)
            json_key_string(out, "event_name", type->name);
    }
    if (utf8_valid(event->payload, event->size)) {
        json_key(out, "data");
        json_put_bytes(out, event->payload, event->size);
    } else {
        json_key(out, "data_base64");
        json_put_base64(out, event->payload, event->size);
    }
    if (event->value) {
        json_key(out, "value");
        json_put_value(out, event->value);
    }
}

static void put_record(struct buffer *out, struct process *process, const struct piece *origin,
                       const struct record_row *row)
{
    char *start = (char *)buffer_reserve(out, PLAIN_ROW_BYTES);
    if (!start)
        return;
    out->size += (size_t)(write_record_head(start, process, origin, row) - start);
    if (row->kind >= RECORD_CUSTOM_EVENT) {
        json_keys_event(out, process, row);
    } else {
        put_function_keys(out, process, row->id, row->args, row->size);
        json_key_captured(out, row->captured);
    }
    if (row->unwound)
        json_key_bool(out, "unwound", true);
    if (process->host)
        json_key_string(out, "host", process->host);
    text_char(out, '}');
}

/* What put_record() does, for nearly all rows. Returns false for the others. */
static inline bool put_plain_row(struct buffer *out, struct process *process,
                                 const struct piece *origin, const struct record_row *row)
{
    if (row->kind > RECORD_TAIL_EXIT || row->unwound || row->captured || process->host)
        return false;
    const struct function *function = process_function(process, row->id);
    char *start = (char *)buffer_reserve(out, PLAIN_ROW_BYTES + function->name_bytes);
    if (!function->plain || !start)
        return false;

    char *at = write_record_head(start, process, origin, row);
    at = text_write_u64(WRITE(at, ",\"func_id\":"), row->id);
    at = mempcpy(WRITE(at, ",\"function\":\""), function->name, function->name_bytes);
    out->size += (size_t)(WRITE(at, "\",\"args\":[]}\n") - start);
    return true;
}

size_t json_rows_records(struct buffer *out, struct process *process, const struct frame *frame,
                         size_t first)
{
    struct piece origin = origin_piece(frame, frame->cpu);
    size_t limit = out->size + RUN_BYTES;
    size_t i = first;
    for (; i < frame->count && out->size < limit; i++) {
        if (!put_plain_row(out, process, &origin, &frame->records[i])) {
            put_record(out, process, &origin, &frame->records[i]);
            text_char(out, '\n');
        }
    }
    return i;
}

static void put_optional(struct buffer *out, const char *key, bool present, uint64_t value)
{
    if (present)
        json_key_u64(out, key, value);
    else
        json_key_string(out, key, NULL);
}

/* A replayed trace can show several pids in one process, so the frame's is the one to give. */
static void begin_row(struct buffer *out, const char *type, const struct process *process,
                      const struct frame *frame)
{
    json_row_begin(out, type, NULL);
    if (frame->host)
        json_key_string(out, "host", frame->host);
    put_optional(out, "pid", process || frame->pid != 0, frame->pid);
}

static void put_call_events(struct buffer *out, struct process *process, const struct frame *frame,
                            const struct call_row *call)
{
    text_put(out, ",\"events\":[");
    for (size_t i = 0; i < call->event_count; i++) {
        struct piece origin = origin_piece(frame, call->cpu);
        text_put(out, i > 0 ? "," : "");
        put_record(out, process, &origin, &call->events[i]);
    }
    text_char(out, ']');
    if (call->events_omitted > 0)
        json_key_u64(out, "events_omitted", call->events_omitted);
}

/* Appends `,"events":[...]`: the places in the call's events of those that the node logged. */
static void put_node_events(struct buffer *out, const struct tree_row *tree, uint32_t node)
{
    size_t count = 0;
    for (size_t i = 0; i < tree->event_place_count; i++) {
        if (tree->event_places[i].node == node) {
            text_put(out, count++ > 0 ? "," : ",\"event_indexes\":[");
            text_u64(out, i);
        }
    }
    text_put(out, count > 0 ? "]" : "");
}

static void put_muted_callees(struct buffer *out, struct process *process,
                              const struct tree_row *tree, uint32_t node)
{
    size_t count = 0;
    for (size_t i = 0; i < tree->muted_count; i++) {
        if (tree->muted[i].node == node) {
            text_put(out, count++ > 0 ? "," : ",\"muted_callees\":[");
            put_function_name(out, process, tree->muted[i].func_id);
        }
    }
    text_put(out, count > 0 ? "]" : "");
}

static void put_node(struct buffer *out, struct process *process, const struct call_row *call,
                     uint32_t index)
{
    const struct tree_row *tree = call->tree;
    const struct path_row *node = &tree->nodes[index];
    text_put(out, "{\"function\":");
    put_function_name(out, process, node->func_id);
    json_key_u64(out, "count", node->count);
    json_key_u64(out, "total_ns", node->total_ns);
    json_key_u64(out, "self_ns", node->self_ns);
    json_keys_waits(out, node->waits, node->total_ns);
    if (function_is_muted_since(process_function(process, node->func_id), call->start_ns))
        json_key_bool(out, "muted", true);
    put_muted_callees(out, process, tree, index);
    put_node_events(out, tree, index);
    text_put(out, ",\"children\":[");
}

static void put_children(struct buffer *out, struct process *process, const struct call_row *call)
{
    const struct tree_row *tree = call->tree;
    struct links {
        uint32_t child, sibling;
    } *links = allocated(malloc((tree->node_count + 1) * sizeof *links));
    memset(links, 0xff, (tree->node_count + 1) * sizeof *links);
    for (uint32_t i = (uint32_t)tree->node_count; i-- > 0;) {
        uint32_t parent = tree->nodes[i].parent;
        uint32_t *first = &links[parent == FRAME_NONE ? tree->node_count : parent].child;
        links[i].sibling = *first;
        *first = i;
    }
    text_put(out, ",\"children\":[");
    for (uint32_t at = links[tree->node_count].child; at != FRAME_NONE;) {
        put_node(out, process, call, at);
        if (links[at].child != FRAME_NONE) {
            at = links[at].child;
            continue;
        }
        for (; at != FRAME_NONE && links[at].sibling == FRAME_NONE; at = tree->nodes[at].parent)
            text_put(out, "]}");
        text_put(out, at != FRAME_NONE ? "]}," : "");
        at = at != FRAME_NONE ? links[at].sibling : at;
    }
    text_char(out, ']');
    free(links);
}

static void put_tree(struct buffer *out, struct process *process, const struct call_row *call)
{
    const struct tree_row *tree = call->tree;
    put_muted_callees(out, process, tree, FRAME_NONE);
    put_children(out, process, call);
    if (tree->is_partial)
        json_key_bool(out, "partial", true);
    if (call->end != CALL_RUNNING && call->end != CALL_OPEN)
        return;
    text_put(out, ",\"inside\":[");
    for (size_t i = 0; i < tree->inside_count; i++) {
        text_put(out, i > 0 ? ",{\"function\":" : "{\"function\":");
        put_function_name(out, process, tree->inside[i].func_id);
        json_key_u64(out, "age_ns", tree->inside[i].age_ns);
        text_char(out, '}');
    }
    text_char(out, ']');
}

void json_row_call(struct buffer *out, struct process *process, const struct frame *frame,
                   const struct call_row *call)
{
    begin_row(out, "call", process, frame);
    json_key_u64(out, "tid", frame->tid);
    json_key_u64(out, "cpu", call->cpu);
    put_function_keys(out, process, call->func_id, call->args, call->arg_count);
    json_key_captured(out, call->captured);
    json_key_u64(out, "start_ns", call->start_ns);
    json_key_u64(out, "duration_ns", call->duration_ns);
    json_key_u64(out, "self_ns", call->self_ns);
    json_keys_waits(out, call->waits, call->duration_ns);
    if (process->clock.ticks_per_second == 0)
        json_key_string(out, "time_unit", "ticks");
    json_key_string(out, "end", call->end < CALL_END_COUNT ? call_end_names[call->end] : NULL);
    json_key_u64(out, "depth", call->depth);
    json_key(out, "stack");
    put_function_names(out, process, call->stack, call->depth);
    put_call_events(out, process, frame, call);
    if (call->tree)
        put_tree(out, process, call);
    json_row_end(out);
}

static void put_process(struct buffer *out, const struct process *process,
                        const struct frame *frame)
{
    const struct process_facts *facts = &frame->process;
    begin_row(out, "process", process, frame);
    json_key_string(out, "name", facts->name);
    json_key_string(out, "state", facts->state);
    put_optional(out, "uid", facts->uid != FRAME_NONE, facts->uid);
    json_key_bool(out, "replayed", facts->replayed);
    json_key_u64(out, "functions", facts->functions);
    json_key_u64(out, "patched", facts->patched);
    json_key_u64(out, "records", facts->records);
    json_key_u64(out, "lost", facts->lost);
    if (facts->cut_off)
        json_key_bool(out, "cut_off", true);
}

static void put_gap(struct buffer *out, const struct process *process, const struct frame *frame)
{
    begin_row(out, "gap", process, frame);
    put_optional(out, "tid", frame->tid != FRAME_NONE, frame->tid);
    put_optional(out, "lost", frame->gap.lost != GAP_LOST_UNKNOWN, frame->gap.lost);
    json_key_string(out, "cause", frame->gap.cause_name);
    if (frame->gap.detail) {
        json_key_u64(out, "offset", frame->gap.offset);
        json_key_string(out, "detail", frame->gap.detail);
    }
}

void json_row_notice(struct buffer *out, struct process *process, const struct frame *frame)
{
    if (frame->type == FRAME_PROCESS) {
        put_process(out, process, frame);
    } else if (frame->type == FRAME_GAP) {
        put_gap(out, process, frame);
    } else if (frame->type == FRAME_MUTED && process) {
        begin_row(out, frame->muting.is_over ? "unmuted" : "muted", process, frame);
        json_key_u64(out, "time_ns", frame->muting.time_ns);
        json_key(out, "functions");
        put_function_names(out, process, frame->muted, frame->count);
    } else {
        json_row_begin(out, "subscribed", NULL);
    }
    json_row_end(out);
}
