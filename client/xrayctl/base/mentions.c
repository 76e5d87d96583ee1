#include "xrayctl/base/mentions.h"

#include <stdlib.h>

#include "proto/frames/frames.h"
#include "proto/frames/rows.h"
#include "xrayctl/base/key_map.h"
#include "xrayctl/base/message.h"

struct visit {
    mention_handler *handler;
    void *context;
};

static void mention(struct visit visit, enum mention kind, uint32_t id)
{
    if (kind == MENTION_FUNCTION || id != ID_NONE)
        visit.handler(visit.context, kind, id);
}

static void mention_record(struct visit visit, const struct record_row *row)
{
    if (row->kind == RECORD_TYPED_EVENT)
        mention(visit, MENTION_EVENT_TYPE, row->id);
    else if (row->kind != RECORD_CUSTOM_EVENT)
        mention(visit, MENTION_FUNCTION, row->id);
}

static void mention_tree(struct visit visit, const struct tree_row *tree)
{
    for (size_t i = 0; i < tree->node_count; i++)
        mention(visit, MENTION_FUNCTION, tree->nodes[i].func_id);
    for (size_t i = 0; i < tree->inside_count; i++)
        mention(visit, MENTION_FUNCTION, tree->inside[i].func_id);
}

static void mention_call(struct visit visit, const struct call_row *call)
{
    mention(visit, MENTION_FUNCTION, call->func_id);
    for (size_t i = 0; i < call->depth; i++)
        mention(visit, MENTION_FUNCTION, call->stack[i]);
    for (size_t i = 0; i < call->event_count; i++)
        mention_record(visit, &call->events[i]);
    if (call->tree)
        mention_tree(visit, call->tree);
}

static void mention_row(struct visit visit, const struct frame *frame, size_t index)
{
    switch (frame->type) {
    case FRAME_RECORDS:
        mention_record(visit, &frame->records[index]);
        break;
    case FRAME_CALLS:
        mention_call(visit, &frame->calls[index]);
        break;
    case FRAME_STATS:
        mention(visit, MENTION_FUNCTION, frame->stats[index].func_id);
        mention(visit, MENTION_THREAD, frame->stats[index].tid);
        break;
    case FRAME_PATHS:
        mention(visit, MENTION_FUNCTION, frame->paths[index].func_id);
        break;
    case FRAME_MUTED:
        mention(visit, MENTION_FUNCTION, frame->muted[index]);
        break;
    default:
        break;
    }
}

void mentions_visit(const struct frame *frame, mention_handler *handler, void *context)
{
    struct visit visit = {handler, context};
    mention(visit, MENTION_THREAD, frame->tid);
    for (size_t i = 0; i < frame->count; i++)
        mention_row(visit, frame, i);
    for (size_t i = 0; frame->type == FRAME_STATS && i < frame->events.count; i++)
        mention(visit, MENTION_EVENT_TYPE, frame->events.rows[i].event_type);
}

/* Explains the mentions of one frame. Its functions share one `names` frame. */
struct explainer {
    struct mentions *mentions;
    struct process *process;
    struct buffer *out;
    struct buffer names;
    struct open_frame names_frame;
};

static uint64_t mention_key(enum mention kind, uint32_t id)
{
    return (uint64_t)kind << 32 | id;
}

static void explain(void *context, enum mention kind, uint32_t id)
{
    struct explainer *explainer = context;
    struct process *process = explainer->process;
    if (id_map_get(&explainer->mentions->told, mention_key(kind, id)))
        return;
    id_map_keep(&explainer->mentions->told, mention_key(kind, id), process);

    if (kind == MENTION_FUNCTION) {
        const struct function *function = process_function(process, id);
        if (explainer->names_frame.row_count == 0)
            explainer->names_frame = frame_begin_names(&explainer->names, process->proc);
        explainer->names_frame.row_count++;
        row_write_name(&explainer->names, id, function->name, function->address, function->origin);
    } else if (kind == MENTION_THREAD && process_thread_name(process, id)) {
        frame_write_thread(explainer->out, process->proc, id, process_thread_name(process, id));
    } else if (kind == MENTION_EVENT_TYPE && process_event_type(process, id)) {
        const struct event_type *type = process_event_type(process, id);
        frame_write_event_type(explainer->out, process->proc, (uint16_t)id, type->name,
                               type->encoding);
    }
}

void mentions_explain(struct mentions *mentions, struct buffer *out, struct process *process,
                      const struct frame *frame)
{
    struct explainer explainer = {.mentions = mentions, .process = process, .out = out};
    mentions_visit(frame, explain, &explainer);
    if (explainer.names_frame.row_count > 0)
        frame_end(&explainer.names, &explainer.names_frame);
    buffer_append(out, explainer.names.data, explainer.names.size);
    out->failed |= explainer.names.failed;
    buffer_release(&explainer.names);
}

void mentions_renew(struct mentions *mentions, const struct frame *frame)
{
    if (frame->type == FRAME_THREAD)
        id_map_remove(&mentions->told, mention_key(MENTION_THREAD, frame->tid));
    if (frame->type == FRAME_EVENT_TYPE)
        id_map_remove(&mentions->told, mention_key(MENTION_EVENT_TYPE, frame->event_type.type));
    for (size_t i = 0; frame->type == FRAME_NAMES && i < frame->count; i++)
        id_map_remove(&mentions->told, mention_key(MENTION_FUNCTION, frame->functions[i].func_id));
}

void mentions_release(struct mentions *mentions)
{
    id_map_release(&mentions->told, NULL);
}

void mentions_repeat_mutings(struct mentions *mentions, struct buffer *out, struct process *process,
                             uint64_t since_ns)
{
    uint32_t *ids = allocated(calloc(process->functions.count + 1, sizeof *ids));
    struct muting muting = {.time_ns = UINT64_MAX, .ids = ids};
    const struct function *function;
    for (size_t at = 0; (function = id_map_next(&process->functions, &at));) {
        if (!function_is_muted_since(function, since_ns))
            continue;
        ids[muting.count++] = function->id;
        muting.time_ns = function->muted_ns < muting.time_ns ? function->muted_ns : muting.time_ns;
    }
    struct frame frame = {.type = FRAME_MUTED, .tid = ID_NONE, .count = muting.count, .muted = ids};
    if (mentions)
        mentions_explain(mentions, out, process, &frame);
    if (muting.count > 0)
        frame_write_muting(out, (struct frame_origin){process->proc, process->pid}, &muting);
    free(ids);
}
