#include "subscriber/items.h"

#include "proto/base/histogram.h"

_Static_assert((int)XRAYD_TYPED_EVENT == RECORD_TYPED_EVENT &&
                   (int)XRAYD_END_RUNNING == CALL_RUNNING && XRAYD_ANY_THREAD == ID_NONE &&
                   XRAYD_LOST_UNKNOWN == GAP_LOST_UNKNOWN,
               "the public values are those of the protocol");

size_t items_count(const struct frame *frame)
{
    switch (frame->type) {
    case FRAME_SUBSCRIBED:
    case FRAME_PROCESS:
    case FRAME_GAP:
    case FRAME_WARNING:
    case FRAME_INTERVAL:
        return 1;
    case FRAME_RECORDS:
    case FRAME_CALLS:
    case FRAME_STATS:
    case FRAME_MUTED:
        return frame->count;
    default:
        return 0;
    }
}

static const struct xrayd_process *present_process(struct xrayd_process *out,
                                                   const struct process *process, uint32_t pid)
{
    *out = (struct xrayd_process){
        .pid = pid ? pid : process->pid,
        .uid = process->facts.uid,
        .name = process->facts.name,
        .state = process->facts.state,
        .replayed = process->facts.replayed,
        .has_unix_time = process->clock.has_unix_time,
        .ticks_per_second = process->clock.ticks_per_second,
    };
    return out;
}

static const char *text_store(char **room, msgpack_object_str text)
{
    char *copy = *room;
    *room = mempcpy(copy, text.ptr, text.size);
    *(*room)++ = '\0';
    return copy;
}

static struct xrayd_value present_value(const msgpack_object *from, char **room)
{
    switch (from->type) {
    case MSGPACK_OBJECT_BOOLEAN:
        return (struct xrayd_value){.type = XRAYD_VALUE_BOOLEAN, .integer = from->via.boolean};
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        return (struct xrayd_value){.type = XRAYD_VALUE_UNSIGNED, .integer = from->via.u64};
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return (struct xrayd_value){.type = XRAYD_VALUE_NEGATIVE, .integer = from->via.u64};
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return (struct xrayd_value){.type = XRAYD_VALUE_REAL, .real = from->via.f64};
    case MSGPACK_OBJECT_STR:
        return (struct xrayd_value){.type = XRAYD_VALUE_TEXT,
                                    .text = text_store(room, from->via.str)};
    default:
        return (struct xrayd_value){.type = XRAYD_VALUE_NULL};
    }
}

/* One block holds the values, the pointers to them, and their texts. */
static bool present_captured(struct buffer *space, const msgpack_object *captured,
                             const struct xrayd_value *const **list, size_t *count)
{
    if (!captured)
        return true;
    const msgpack_object_kv *pairs = captured->via.map.ptr;
    size_t size = *count = captured->via.map.size;
    size *= sizeof(struct xrayd_value) + sizeof(void *) + 2;
    for (size_t i = 0; i < *count; i++)
        size += pairs[i].key.via.str.size +
                (pairs[i].val.type == MSGPACK_OBJECT_STR ? pairs[i].val.via.str.size : 0);
    struct xrayd_value *values = (void *)buffer_reserve(space, size);
    if (!values)
        return false;
    const struct xrayd_value **pointers = (void *)(values + *count);
    char *room = (char *)(pointers + *count);
    for (size_t i = 0; i < *count; i++) {
        values[i] = present_value(&pairs[i].val, &room);
        values[i].expression = text_store(&room, pairs[i].key.via.str);
        pointers[i] = &values[i];
    }
    *list = pointers;
    return true;
}

static const struct xrayd_record *present_record(struct xrayd_record *out, struct process *process,
                                                 const struct record_row *row, uint32_t cpu)
{
    *out = (struct xrayd_record){
        .kind = row->kind,
        .cpu = cpu,
        .tsc = row->tsc,
        .time_ns = timebase_time_ns(&process->clock, row->tsc),
        .unwound = row->unwound,
    };
    if (row->kind < RECORD_CUSTOM_EVENT) {
        out->function = process_function(process, row->id)->name;
        out->func_id = row->id;
        out->args = row->args;
        out->arg_count = row->size;
        return out;
    }
    out->data = row->payload;
    out->data_size = row->size;
    if (row->kind == RECORD_TYPED_EVENT) {
        const struct event_type *type = process_event_type(process, row->id);
        out->event_type = row->id;
        out->event_name = type ? type->name : NULL;
    }
    return out;
}

static struct xrayd_waits present_waits(struct waits waits)
{
    return (struct xrayd_waits){waits.is_known, waits.blocked_ns, waits.preempted_ns};
}

/* One block holds the nodes, the pointers to them, and the names of `inside`. */
static bool present_tree(struct item_space *space, struct process *process,
                         const struct tree_row *tree)
{
    if (!tree)
        return true;
    struct xrayd_node *nodes =
        (void *)buffer_reserve(&space->tree, tree->node_count * (sizeof *nodes + sizeof(void *)) +
                                                 tree->inside_count * sizeof(char *));
    if (!nodes)
        return false;
    const struct xrayd_node **pointers = (void *)(nodes + tree->node_count);
    const char **inside = (void *)(pointers + tree->node_count);
    for (size_t i = 0; i < tree->node_count; i++) {
        const struct path_row *row = &tree->nodes[i];
        nodes[i] = (struct xrayd_node){
            .parent = row->parent == ID_NONE ? NULL : &nodes[row->parent],
            .function = process_function(process, row->func_id)->name,
            .func_id = row->func_id,
            .count = row->count,
            .total_ns = row->total_ns,
            .self_ns = row->self_ns,
            .waits = present_waits(row->waits),
            .unsplit_ns = row->waits.unsplit_ns,
        };
        pointers[i] = &nodes[i];
    }
    for (size_t i = 0; i < tree->inside_count; i++)
        inside[i] = process_function(process, tree->inside[i].func_id)->name;
    space->call.nodes = pointers;
    space->call.node_count = tree->node_count;
    space->call.inside = inside;
    space->call.inside_count = tree->inside_count;
    return true;
}

static const struct xrayd_call *present_call(struct item_space *space, struct process *process,
                                             const struct call_row *row)
{
    const char **stack = (void *)buffer_reserve(&space->stack, row->depth * sizeof *stack);
    struct xrayd_record *events =
        (void *)buffer_reserve(&space->events, row->event_count * sizeof *events);
    const struct xrayd_record **pointers =
        (void *)buffer_reserve(&space->event_pointers, row->event_count * sizeof(void *));
    if (!stack || !events || !pointers)
        return NULL;

    for (size_t i = 0; i < row->depth; i++)
        stack[i] = process_function(process, row->stack[i])->name;
    for (size_t i = 0; i < row->event_count; i++)
        pointers[i] = present_record(&events[i], process, &row->events[i], row->cpu);
    space->call = (struct xrayd_call){
        .function = process_function(process, row->func_id)->name,
        .func_id = row->func_id,
        .end = row->end,
        .start_ns = row->start_ns,
        .duration_ns = row->duration_ns,
        .self_ns = row->self_ns,
        .args = row->args,
        .arg_count = row->arg_count,
        .stack = stack,
        .depth = row->depth,
        .events = pointers,
        .event_count = row->event_count,
        .events_omitted = row->events_omitted,
        .waits = present_waits(row->waits),
        .unsplit_ns = row->waits.unsplit_ns,
    };
    return present_tree(space, process, row->tree) &&
                   present_captured(&space->values, row->captured, &space->call.captured,
                                    &space->call.captured_count)
               ? &space->call
               : NULL;
}

static const struct xrayd_stats *present_stats(struct item_space *space, struct process *process,
                                               const struct stats_row *row)
{
    struct xrayd_bucket *buckets =
        (void *)buffer_reserve(&space->buckets, row->bucket_count * sizeof *buckets);
    if (!buckets)
        return NULL;
    for (size_t i = 0; i < row->bucket_count; i++) {
        uint32_t number = (uint32_t)row->histogram[2 * i];
        buckets[i] = (struct xrayd_bucket){
            histogram_bucket_low(number), histogram_bucket_high(number), row->histogram[2 * i + 1]};
    }
    const struct function *function = process_function(process, row->func_id);
    space->stats = (struct xrayd_stats){
        .function = function->name,
        .func_id = row->func_id,
        .muted = function->muted_ns > 0,
        .count = row->count,
        .total_ns = row->total_ns,
        .self_ns = row->self_ns,
        .min_ns = row->min_ns,
        .max_ns = row->max_ns,
        .buckets = buckets,
        .bucket_count = row->bucket_count,
        .outer_ns = row->total_ns - row->nested_ns,
        .measured_ns = row->measured_ns,
        .waits = {row->measured_ns > 0, row->blocked_ns, row->preempted_ns},
        .unsplit_ns = row->unsplit_ns,
    };
    return &space->stats;
}

const struct xrayd_item *items_get(struct item_space *space, struct process *process,
                                   const struct frame *frame, size_t index)
{
    struct xrayd_item *item = &space->item;
    *item = (struct xrayd_item){.type = XRAYD_ITEM_SUBSCRIBED, .tid = frame->tid};
    if (process)
        item->process = present_process(&space->process, process, frame->pid);

    if (frame->type == FRAME_GAP) {
        item->type = XRAYD_ITEM_GAP;
        item->lost = frame->gap.lost;
        item->text = frame->gap.cause_name;
    } else if (frame->type == FRAME_WARNING) {
        item->type = XRAYD_ITEM_WARNING;
        item->text = frame->notice.message;
    } else if (process && frame->type == FRAME_RECORDS) {
        item->type = XRAYD_ITEM_RECORD;
        item->record = present_record(&space->record, process, &frame->records[index], frame->cpu);
        if (item->record->function &&
            !present_captured(&space->values, frame->records[index].captured,
                              &space->record.captured, &space->record.captured_count))
            return NULL;
    } else if (process && frame->type == FRAME_CALLS) {
        item->type = XRAYD_ITEM_CALL;
        item->call = present_call(space, process, &frame->calls[index]);
        return item->call ? item : NULL;
    } else if (process && frame->type == FRAME_STATS) {
        item->type = XRAYD_ITEM_STATS;
        item->tid = frame->stats[index].tid;
        item->stats = present_stats(space, process, &frame->stats[index]);
        return item->stats ? item : NULL;
    } else if (frame->type == FRAME_INTERVAL) {
        space->interval = (struct xrayd_interval){frame->interval.start_ns, frame->interval.end_ns};
        item->type = XRAYD_ITEM_INTERVAL;
        item->interval = &space->interval;
    } else if (process && frame->type == FRAME_MUTED) {
        item->type = frame->muting.is_over ? XRAYD_ITEM_UNMUTED : XRAYD_ITEM_MUTED;
        item->text = process_function(process, frame->muted[index])->name;
    } else if (frame->type == FRAME_PROCESS) {
        item->type = XRAYD_ITEM_PROCESS;
    }
    return item;
}

void items_release(struct item_space *space)
{
    buffer_release(&space->buckets);
    buffer_release(&space->values);
    buffer_release(&space->stack);
    buffer_release(&space->tree);
    buffer_release(&space->events);
    buffer_release(&space->event_pointers);
}
