#include "xrayctl/formats/rows/json_rows.h"

#include <stdlib.h>

#include "xrayctl/base/message.h"
#include "xrayctl/model/json_causes.h"

enum {
    RUN_BYTES = 64 << 10,
    PIECE_BYTES = 64,
    /* All of a plain record's row but for its name. */
    PLAIN_ROW_BYTES = 2 * PIECE_BYTES + 3 * TEXT_U64_BYTES + 64,
};

#define WRITE(at, literal) ((char *)mempcpy(at, literal, sizeof(literal) - 1))

/*
 * Rows of records come by the million, so they bypass json.h and are put together from pieces.
 * A piece is copied at a fixed size, which the compiler does in a few moves.
 */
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

static void put_function_name(struct buffer *out, const char *key, struct process *process,
                              uint32_t id)
{
    const struct function *function = process_function(process, id);
    json_key(out, key);
    json_put_bytes(out, function->name, function->name_bytes);
}

static void put_function_names(struct buffer *out, const char *key, struct process *process,
                               const uint32_t *ids, size_t count)
{
    json_array_begin(out, key);
    for (size_t i = 0; i < count; i++)
        put_function_name(out, NULL, process, ids[i]);
    json_array_end(out);
}

static void put_function_keys(struct buffer *out, struct process *process, uint32_t id,
                              const uint64_t *args, size_t arg_count)
{
    json_key_u64(out, "func_id", id);
    put_function_name(out, "function", process, id);
    json_array_begin(out, "args");
    for (size_t i = 0; i < arg_count; i++)
        json_key_u64(out, NULL, args[i]);
    json_array_end(out);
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
    json_key_flag(out, "unwound", row->unwound);
    if (process->host)
        json_key_string(out, "host", process->host);
    json_object_end(out);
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

/* A replayed trace can show several pids in one process, so the frame's is the one to give. */
static void begin_row(struct buffer *out, const char *type, const struct process *process,
                      const struct frame *frame)
{
    json_row_begin(out, type, NULL);
    if (frame->host)
        json_key_string(out, "host", frame->host);
    json_key_optional(out, "pid", process || frame->pid != 0, frame->pid);
}

static void put_call_events(struct buffer *out, struct process *process, const struct frame *frame,
                            const struct call_row *call)
{
    json_array_begin(out, "events");
    for (size_t i = 0; i < call->event_count; i++) {
        struct piece origin = origin_piece(frame, call->cpu);
        json_key(out, NULL);
        put_record(out, process, &origin, &call->events[i]);
    }
    json_array_end(out);
    if (call->events_omitted > 0)
        json_key_u64(out, "events_omitted", call->events_omitted);
}

/* The places in the call's events of those that the node logged. */
static void put_node_events(struct buffer *out, const struct tree_row *tree, uint32_t node)
{
    size_t start = json_array_begin(out, "event_indexes");
    for (size_t i = 0; i < tree->event_place_count; i++)
        if (tree->event_places[i].node == node)
            json_key_u64(out, NULL, i);
    json_array_end_or_omit(out, start);
}

static void put_node(struct buffer *out, struct process *process, const struct call_row *call,
                     uint32_t index)
{
    const struct tree_row *tree = call->tree;
    const struct path_row *node = &tree->nodes[index];
    json_object_begin(out, NULL);
    put_function_name(out, "function", process, node->func_id);
    json_key_u64(out, "count", node->count);
    json_key_u64(out, "total_ns", node->total_ns);
    json_key_u64(out, "self_ns", node->self_ns);
    json_key_flag(out, "at_least", node->at_least);
    json_key_captured(out, node->captured);
    json_keys_waits(out, node->waits, node->total_ns);
    json_key_flag(
        out, "muted",
        function_is_muted_since(process_function(process, node->func_id), call->start_ns));
    json_key_named_waits(out, &call->causes, index);
    put_node_events(out, tree, index);
    json_array_begin(out, "children");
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
        uint32_t *first = &links[parent == ID_NONE ? tree->node_count : parent].child;
        links[i].sibling = *first;
        *first = i;
    }
    json_array_begin(out, "children");
    for (uint32_t at = links[tree->node_count].child; at != ID_NONE;) {
        put_node(out, process, call, at);
        uint32_t next = links[at].child;
        /* A leaf ends here, and so does each node above it of which it is the last descendant. */
        for (; next == ID_NONE && at != ID_NONE; at = tree->nodes[at].parent) {
            json_put_sampled(out, &call->causes, at);
            json_array_end(out);
            json_object_end(out);
            next = links[at].sibling;
        }
        at = next;
    }
    json_put_sampled(out, &call->causes, ID_NONE);
    json_array_end(out);
    free(links);
}

static void put_tree(struct buffer *out, struct process *process, const struct call_row *call)
{
    const struct tree_row *tree = call->tree;
    put_children(out, process, call);
    json_key_flag(out, "partial", tree->is_partial);
    if (call->end != CALL_RUNNING && call->end != CALL_OPEN)
        return;
    json_array_begin(out, "inside");
    for (size_t i = 0; i < tree->inside_count; i++) {
        json_object_begin(out, NULL);
        put_function_name(out, "function", process, tree->inside[i].func_id);
        json_key_u64(out, "age_ns", tree->inside[i].age_ns);
        json_object_end(out);
    }
    json_array_end(out);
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
    json_key_flag(out, "at_least", call->at_least);
    json_keys_waits(out, call->waits, call->duration_ns);
    json_key_named_waits(out, &call->causes, ID_NONE);
    if (process->clock.ticks_per_second == 0)
        json_key_string(out, "time_unit", "ticks");
    json_key_string(out, "end", call->end < CALL_END_COUNT ? call_end_names[call->end] : NULL);
    json_key_u64(out, "depth", call->depth);
    put_function_names(out, "stack", process, call->stack, call->depth);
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
    json_key_optional(out, "uid", facts->uid != ID_NONE, facts->uid);
    if (facts->ppid > 0)
        json_key_u64(out, "ppid", facts->ppid);
    if (facts->cgroup[0])
        json_key_string(out, "cgroup", facts->cgroup);
    json_key_bool(out, "replayed", facts->replayed);
    json_key_u64(out, "functions", facts->functions);
    json_key_u64(out, "patched", facts->patched);
    json_key_u64(out, "records", facts->records);
    json_key_u64(out, "lost", facts->lost);
    json_key_flag(out, "cut_off", facts->cut_off);
}

static void put_gap(struct buffer *out, const struct process *process, const struct frame *frame)
{
    begin_row(out, "gap", process, frame);
    json_key_optional(out, "tid", frame->tid != ID_NONE, frame->tid);
    json_key_optional(out, "lost", frame->gap.lost != GAP_LOST_UNKNOWN, frame->gap.lost);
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
        put_function_names(out, "functions", process, frame->muted, frame->count);
    } else {
        json_row_begin(out, "subscribed", NULL);
    }
    json_row_end(out);
}
