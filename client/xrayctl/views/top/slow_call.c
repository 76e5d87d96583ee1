#include "xrayctl/views/top/slow_call.h"

#include "xrayctl/base/describe.h"
#include "xrayctl/base/message.h"

#include <inttypes.h>
#include <stdlib.h>

enum { CALLERS_SHOWN = 12, EVENTS_SHOWN = 4 };

static void arguments_put(struct buffer *out, const struct call_row *row)
{
    for (size_t i = 0; i < row->arg_count; i++)
        text_printf(out, row->args[i] > UINT32_MAX ? "  arg%zu 0x%" PRIx64 : "  arg%zu %" PRIu64, i,
                    row->args[i]);
    if (row->end != CALL_RETURN && row->end < CALL_END_COUNT)
        text_printf(out, "  (%s)", call_end_names[row->end]);
}

/* The nearest caller comes first, since the screen cuts off the end. */
static void stack_put(struct buffer *out, struct process *process, const struct call_row *row,
                      struct short_names *labels)
{
    for (size_t shown = 0; shown < row->depth && shown < CALLERS_SHOWN; shown++) {
        struct function *caller = process_function(process, row->stack[row->depth - 1 - shown]);
        text_put(out, shown > 0 ? " < " : "");
        text_name(out, short_names_label(labels, caller));
    }
    if (row->depth > CALLERS_SHOWN)
        text_printf(out, " < %zu more", row->depth - CALLERS_SHOWN);
}

static void events_put(struct buffer *out, const struct process *process,
                       const struct call_row *row)
{
    size_t shown = 0;
    for (; shown < row->event_count && shown < EVENTS_SHOWN; shown++) {
        describe_event(out, process, &row->events[shown]);
        text_char(out, '\n');
    }
    uint64_t more = row->event_count - shown + row->events_omitted;
    if (more > 0)
        text_printf(out, "and %s more\n", text_count(more).text);
}

struct slow_call *slow_call_make(struct process *process, uint32_t tid, const struct call_row *row,
                                 struct short_names *labels)
{
    struct buffer text = {0};
    arguments_put(&text, row);
    text_char(&text, '\0');
    size_t stack_at = text.size;
    stack_put(&text, process, row, labels);
    text_char(&text, '\0');
    size_t events_at = text.size;
    events_put(&text, process, row);
    text_char(&text, '\0');

    struct slow_call *call = allocated(text.failed ? NULL : malloc(sizeof *call + text.size));
    *call = (struct slow_call){
        .end_ns = row->start_ns + row->duration_ns,
        .duration_ns = row->duration_ns,
        .self_ns = row->self_ns,
        .pid = process->pid,
        .tid = tid,
        .holders = 1,
        .ticks = process->clock.ticks_per_second == 0,
        .start = describe_time(process, row->start_ns),
        .arguments = call->text,
        .stack = call->text + stack_at,
        .events = call->text + events_at,
    };
    memcpy(call->text, text.data, text.size);
    buffer_release(&text);
    return call;
}

struct slow_call *slow_call_share(struct slow_call *call)
{
    call->holders++;
    return call;
}

void slow_call_release(struct slow_call *call)
{
    if (--call->holders == 0)
        free(call);
}
