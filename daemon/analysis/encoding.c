#include "daemon/analysis/encoding.h"

#include "daemon/calls/call_trees.h"
#include "proto/base/pack.h"
#include "proto/filter/payload.h"
#include "proto/frames/rows.h"

/* A guess, which saves growing the buffer step by step. */
enum { FRAME_HEAD_BYTES = 128, CALL_ROW_BYTES = 48 };

static void frame_reserve(struct buffer *out, size_t row_count, size_t row_bytes)
{
    size_t bytes = row_count * row_bytes;
    buffer_reserve(out, FRAME_HEAD_BYTES + (bytes < FRAME_FULL_BYTES ? bytes : FRAME_FULL_BYTES));
}

static void event_write(const struct row_context *context, const struct record *record,
                        const struct record_extra *extra, struct buffer *out)
{
    const struct event_type *type = catalog_event_type(context->catalog, record);
    struct buffer *value = &context->workspace->decoded_payload;
    buffer_clear(value);
    bool decoded = type && !context->omits_decoded &&
                   payload_decode(type->encoding, extra->data, extra->size_bytes, value);
    row_write_record(out, record, extra, decoded && !value->failed ? value : NULL);
}

void encode_record(const struct row_context *context, const struct record_batch *batch,
                   const struct record *record, struct buffer *out)
{
    const struct record_extra *extra =
        record->kind >= RECORD_ENTER_ARG ? &batch->extras[record->extra] : NULL;
    row_write_record(
        out, record, extra,
        captures_of_record(context->captures, batch, record, &context->workspace->captured));
}

/* Writes the plain records that `picks` starts with. Returns how many there were. */
static size_t plain_picks_write(const struct record_batch *batch, struct picks picks,
                                struct buffer *out)
{
    const struct record *records = batch->records;
    uint8_t *rows = buffer_reserve(out, picks.count * ROW_RECORD_BYTES);
    memory_require(rows);
    size_t done = 0;
    for (; done < picks.count && row_is_plain(&records[picks.indices[done]]); done++)
        row_store_record(rows + done * ROW_RECORD_BYTES, 3, &records[picks.indices[done]]);
    out->size += done * ROW_RECORD_BYTES;
    return done;
}

size_t encode_records(const struct row_context *context, const struct record_batch *batch,
                      struct picks picks, struct buffer *out)
{
    frame_reserve(out, picks.count, ROW_RECORD_BYTES);
    struct frame_origin origin = {context->catalog->origin.proc, batch->pid};
    struct open_frame frame = frame_begin_records(out, origin, batch->tid, batch->cpu);
    bool are_adjacent = (size_t)(picks.indices[picks.count - 1] - picks.indices[0]) < picks.count;
    size_t done = 0;
    while (done < picks.count && out->size < FRAME_FULL_BYTES) {
        const struct record *record = &batch->records[picks.indices[done]];
        if (row_is_plain(record)) {
            done += are_adjacent ? row_write_plain_records(out, record, picks.count - done)
                                 : plain_picks_write(batch, picks_after(picks, done), out);
            continue;
        }
        if (record_is_event(record))
            event_write(context, record, &batch->extras[record->extra], out);
        else
            encode_record(context, batch, record, out);
        done++;
    }
    frame.row_count = (uint32_t)done;
    frame_end(out, &frame);
    return done;
}

/* The root has no row of its own. `rows` gets, for each path, the index of its row; and for each
 * event, how many rows precede it.
 */
static uint32_t rows_number(const struct call_tree *tree, uint32_t *rows)
{
    uint32_t count = 0;
    rows[TREE_ROOT] = PATH_NO_PARENT;
    for (size_t i = TREE_ROOT + 1; i < tree->count; i++) {
        rows[i] = count;
        count += tree->nodes[i].ordinal != 0;
    }
    return count;
}

static void nodes_write(const struct row_context *context, const struct call_tree *tree,
                        const uint32_t *rows, struct buffer *out)
{
    for (size_t i = TREE_ROOT + 1; i < tree->count; i++) {
        const struct tree_node *node = &tree->nodes[i];
        if (node->ordinal == 0)
            continue;
        uint32_t id = context->catalog->functions.seen[node->ordinal].id;
        row_write_path(out, &(struct row_path){rows[node->parent], id, node->count, node->total_ns,
                                               node->self_ns, node->waits, node->at_least,
                                               captures_of_node(context->captures, tree, node, id,
                                                                &context->workspace->captured)});
    }
}

void encode_paths(const struct row_context *context, const struct call_tree *tree,
                  struct buffer *out)
{
    uint32_t *rows = quota_alloc(NULL, tree->count * sizeof *rows);
    struct open_frame frame = frame_begin_paths(out, context->catalog->origin);
    frame.row_count = rows_number(tree, rows);
    nodes_write(context, tree, rows, out);
    frame_end(out, &frame);
    quota_free(NULL, rows);
}

/* Both the events and the tree's nodes for them are in the order of their numbers. */
static void event_places_write(const struct call_event *events, size_t count,
                               const struct call_tree *tree, const uint32_t *rows,
                               struct buffer *out)
{
    pack_array(out, count);
    const struct tree_node *node = &tree->nodes[TREE_ROOT], *end = tree->nodes + tree->count;
    for (size_t i = 0; i < count; i++) {
        while (node < end && (node->ordinal != 0 || node->event_number < events[i].number))
            node++;
        pack_array(out, 2);
        pack_optional(out, node < end && node->parent != TREE_ROOT,
                      node < end ? rows[node->parent] : 0);
        pack_uint32(out, node < end ? rows[node - tree->nodes] : 0);
    }
}

static void tree_write(const struct row_context *context, const struct call_batch *batch,
                       const struct call *call, struct buffer *out)
{
    const struct function *functions = context->catalog->functions.seen;
    struct call_tree tree = call_tree_of(batch, call);
    uint32_t *rows = quota_alloc(NULL, tree.count * sizeof *rows);
    pack_array(out, 6);
    pack_array(out, rows_number(&tree, rows));
    nodes_write(context, &tree, rows, out);
    event_places_write(&batch->events[batch->starts[call->start].first_event],
                       call_event_count(batch, call), &tree, rows, out);

    /* A batch of calls that have not ended is one stack, innermost first. */
    size_t inside_count = call->end >= CALL_OPEN ? (size_t)(call - batch->calls) : 0;
    pack_array(out, inside_count);
    while (inside_count-- > 0) {
        pack_array(out, 2);
        pack_uint32(out, functions[batch->calls[inside_count].ordinal].id);
        pack_uint64(out, batch->calls[inside_count].duration_ns);
    }
    bool is_partial = false;
    for (size_t i = TREE_ROOT; i < tree.count; i++)
        is_partial |= tree.nodes[i].is_partial;
    pack_bool(out, is_partial);
    pack_array(out, 0); /* Readers know the later elements by their places. */
    pack_bool(out, tree.nodes[TREE_ROOT].at_least);
    quota_free(NULL, rows);
    call_tree_release(&tree, NULL);
}

void encode_call_event(const struct row_context *context, const struct call_batch *batch,
                       const struct call_event *event, struct buffer *out)
{
    struct frame_origin origin = {context->catalog->origin.proc, batch->pid};
    struct open_frame frame = frame_begin_records(out, origin, batch->tid, batch->cpu);
    event_write(context, &event->record, &event->payload, out);
    frame.row_count = 1;
    frame_end(out, &frame);
}

/* Works only on the callers that differ, since a deep recursion would take its depth squared. */
static const struct encoded_callers *callers_encode(const struct row_context *context,
                                                    const struct call_batch *batch, uint32_t start)
{
    struct encoded_callers *callers = &context->workspace->callers;
    size_t depth = callers->generation == context->generation ? callers->depth : 0;
    uint32_t fresh[CALL_STARTS_MAX];
    size_t fresh_count = 0;
    /* A caller's start has a lower number than its callee's. */
    for (;; start = batch->starts[start].parent) {
        while (depth > 0 && callers->starts[depth - 1] > start)
            depth--;
        if (depth > 0 && callers->starts[depth - 1] == start)
            break;
        if (!row_context_sees(context, &batch->starts[start])) {
            depth = 0;
            break;
        }
        fresh[fresh_count++] = start;
    }
    callers->ids.size = depth > 0 ? callers->ends[depth - 1] : 0;
    for (; fresh_count > 0; depth++) {
        callers->starts[depth] = fresh[--fresh_count];
        uint32_t ordinal = batch->starts[callers->starts[depth]].ordinal;
        pack_uint32(&callers->ids, context->catalog->functions.seen[ordinal].id);
        callers->ends[depth] = (uint32_t)callers->ids.size;
    }
    memory_require(!callers->ids.failed);
    callers->generation = context->generation;
    callers->depth = depth;
    return callers;
}

static void call_write(const struct row_context *context, const struct call_batch *batch,
                       const struct call *call, struct buffer *out)
{
    const struct function *functions = context->catalog->functions.seen;
    const struct call_start *start = &batch->starts[call->start];

    const struct encoded_callers *callers = callers_encode(context, batch, start->parent);
    struct row_call row = {
        .func_id = functions[call->ordinal].id,
        .start_ns = timebase_time_ns(&context->catalog->timebase, start->tsc),
        .duration_ns = call->duration_ns,
        .self_ns = call->self_ns,
        .end = call->end,
        .cpu = batch->cpu,
        .arg0 = start->has_arg0 ? &start->arg0 : NULL,
        .stack = callers->ids.data,
        .stack_bytes = callers->ids.size,
        .depth = callers->depth,
        .event_count = call_event_count(batch, call),
        .captured = captures_of_call(context->captures, batch, call, functions[call->ordinal].id,
                                     &context->workspace->captured),
        .waits = call_waits(batch, call),
        .has_tree = call_has_tree(batch, call),
    };
    row_begin_call(out, &row);
    const struct call_event *events = &batch->events[start->first_event];
    for (size_t i = 0; i < row.event_count; i++)
        event_write(context, &events[i].record, &events[i].payload, out);
    row_end_call(out, &row, call_events_logged(batch, call) - row.event_count);
    if (row.has_tree)
        tree_write(context, batch, call, out);
}

void encode_usual(const struct row_context *context, const struct call_batch *batch,
                  const struct call *call, uint64_t count, struct buffer *out)
{
    struct frame_origin origin = {context->catalog->origin.proc, batch->pid};
    struct open_frame frame = frame_begin_usual(out, &origin, count);
    call_write(context, batch, call, out);
    frame.row_count = 1;
    frame_end(out, &frame);
}

size_t encode_calls(const struct row_context *context, const struct call_batch *batch,
                    struct picks picks, struct buffer *out)
{
    frame_reserve(out, picks.count, CALL_ROW_BYTES);
    struct frame_origin origin = {context->catalog->origin.proc, batch->pid};
    struct open_frame frame = frame_begin_calls(out, origin, batch->tid);
    for (; frame.row_count < picks.count && out->size < FRAME_FULL_BYTES; frame.row_count++)
        call_write(context, batch, &batch->calls[picks.indices[frame.row_count]], out);
    frame_end(out, &frame);
    return frame.row_count;
}
