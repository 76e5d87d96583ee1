#include "xrayctl/model/slow_call.h"

#include <inttypes.h>
#include <stdlib.h>

#include "xrayctl/base/json.h"
#include "xrayctl/base/message.h"

static size_t at_most(size_t count, size_t limit)
{
    return count < limit ? count : limit;
}

/* Returns a copy of the text, which it then clears. */
static char *text_take(struct buffer *text)
{
    char *copy = allocated(strdup(text_finish(text)));
    buffer_clear(text);
    return copy;
}

struct saved_event saved_event_make(const struct process *process, const struct record_row *event)
{
    struct buffer text = {0};
    size_t size = at_most(event->size, SAVED_PAYLOAD_MAX_BYTES);
    struct saved_event saved = {.time_ns = timebase_time_ns(&process->clock, event->tsc),
                                .omitted_bytes = event->size - size,
                                .place.node = ID_NONE};
    if (event->kind == RECORD_TYPED_EVENT) {
        const struct event_type *type = process_event_type(process, event->id);
        if (type)
            text_name(&text, type->name);
        else
            text_printf(&text, "type %" PRIu32, event->id);
        saved.type = text_take(&text);
    }
    if (event->value && event->value->type != MSGPACK_OBJECT_STR && size == event->size)
        json_put_value(&text, event->value);
    else
        text_escaped(&text, event->payload, size);
    saved.payload = text_take(&text);
    describe_event(&text, process, event);
    saved.line = text_take(&text);
    buffer_release(&text);
    return saved;
}

void saved_event_release(struct saved_event *event)
{
    free(event->type);
    free(event->payload);
    free(event->line);
}

static void tree_copy(struct slow_call *call, struct names *names, struct process *process,
                      const struct tree_row *tree)
{
    call->inside_count = at_most(tree->inside_count, SLOW_CALL_CALLERS_MAX);
    call->callees =
        allocated(calloc(tree->node_count + call->inside_count + 1, sizeof *call->callees));
    call->callee_count = tree->node_count;
    call->is_partial = tree->is_partial;
    call->size_bytes += (uint32_t)((tree->node_count + call->inside_count) * sizeof *call->callees);
    for (size_t i = 0; i < tree->node_count; i++) {
        uint32_t id = tree->nodes[i].func_id;
        call->callees[i] = (struct callee){
            names_symbol(names, process, id), tree->nodes[i],
            function_is_muted_since(process_function(process, id), call->start_ns), NULL};
        struct buffer text = {0};
        describe_captured(&text, tree->nodes[i].captured, "  ", "");
        call->size_bytes += (uint32_t)text.size;
        call->callees[i].captured = text.size > 0 ? text_finish(&text) : NULL;
        call->callees[i].row.captured = NULL;
    }
    for (size_t i = 0; i < call->inside_count; i++) {
        struct inner_call inner = tree->inside[tree->inside_count - call->inside_count + i];
        call->callees[call->callee_count + i] = (struct callee){
            names_symbol(names, process, inner.func_id), .row.total_ns = inner.age_ns};
    }
    for (size_t i = 0; i < call->event_count && i < tree->event_place_count; i++)
        call->events[i].place = tree->event_places[i];
}

/* The stack, the arguments, the events and the thread's name follow the call in one allocation. */
struct slow_call *slow_call_make(struct names *names, struct process *process, uint32_t tid,
                                 const struct call_row *row, uint16_t events_max)
{
    const char *thread = process_thread_name(process, tid);
    size_t callers = at_most(row->depth, SLOW_CALL_CALLERS_MAX);
    size_t args = at_most(row->arg_count, RECORD_ARGS_MAX);
    size_t events = at_most(row->event_count, events_max);
    size_t args_at = sizeof(struct slow_call) + (callers + 1) * sizeof(struct symbol *);
    size_t events_at = args_at + args * sizeof *row->args;
    size_t thread_at = events_at + events * sizeof(struct saved_event);
    size_t size = thread_at + (thread ? strlen(thread) + 1 : 0);
    char *bytes = allocated(malloc(size));

    struct slow_call *call = (void *)bytes;
    *call = (struct slow_call){
        .start_ns = row->start_ns,
        .duration_ns = row->duration_ns,
        .self_ns = row->self_ns,
        .at_least = row->at_least,
        .waits = row->waits,
        .events_omitted = row->events_omitted + row->event_count - events,
        .process = names_process(names, process),
        .thread = thread ? memcpy(bytes + thread_at, thread, size - thread_at) : NULL,
        .args = args > 0 ? memcpy(bytes + args_at, row->args, events_at - args_at) : NULL,
        .events = (void *)(bytes + events_at),
        .tid = tid,
        .holders = 1,
        .callers_omitted = (uint32_t)(row->depth - callers),
        .caller_count = (uint8_t)callers,
        .arg_count = (uint8_t)args,
        .event_count = (uint16_t)events,
        .end = (uint8_t)at_most(row->end, CALL_END_COUNT),
        .time_form = time_form_of(process),
    };
    for (size_t i = 0; i < callers; i++)
        call->stack[i] = names_symbol(names, process, row->stack[row->depth - callers + i]);
    call->stack[callers] = names_symbol(names, process, row->func_id);
    for (size_t i = 0; i < events; i++) {
        call->events[i] = saved_event_make(process, &row->events[i]);
        size +=
            strlen(call->events[i].payload) + strlen(call->events[i].line) + ENTRY_OVERHEAD_BYTES;
    }
    struct buffer text = {0};
    describe_captured(&text, row->captured, "", "\n");
    call->causes = saved_causes_make(process, row);
    call->size_bytes = (uint32_t)(size + text.size + call->causes.size_bytes);
    call->captured = text_take(&text);
    buffer_release(&text);
    if (row->tree)
        tree_copy(call, names, process, row->tree);
    return call;
}

void slow_call_release(struct slow_call *call)
{
    if (!call || --call->holders > 0)
        return;
    for (size_t i = 0; i < call->event_count; i++)
        saved_event_release(&call->events[i]);
    free(call->captured);
    saved_causes_release(&call->causes);
    for (size_t i = 0; i < call->callee_count; i++)
        free(call->callees[i].captured);
    free(call->callees);
    free(call);
}

void slow_call_mark(const struct slow_call *call)
{
    call->process->marked = true;
    for (size_t i = 0; i <= call->caller_count; i++)
        call->stack[i]->marked = true;
    for (size_t i = 0; i < call->callee_count + call->inside_count; i++)
        call->callees[i].symbol->marked = true;
}

void slowest_offer(struct slow_call **list, size_t places, struct slow_call *call)
{
    if (!slowest_would_take(list, places, call->duration_ns))
        return;
    size_t at = places - 1;
    slow_call_release(list[at]);
    for (; at > 0 && (!list[at - 1] || list[at - 1]->duration_ns < call->duration_ns); at--)
        list[at] = list[at - 1];
    list[at] = call;
    call->holders++;
}

void slowest_retire(struct slow_call **list, size_t places, uint64_t time_ns)
{
    for (size_t i = 0, kept = 0; i < places && list[i]; i++) {
        struct slow_call *call = list[i];
        list[i] = NULL;
        if (call->start_ns + call->duration_ns < time_ns)
            slow_call_release(call);
        else
            list[kept++] = call;
    }
}

void slowest_release(struct slow_call **list, size_t places)
{
    for (size_t i = 0; i < places; i++) {
        slow_call_release(list[i]);
        list[i] = NULL;
    }
}
