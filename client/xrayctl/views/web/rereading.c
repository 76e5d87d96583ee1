#include "xrayctl/views/web/rereading.h"

#include <stdlib.h>

#include "xrayctl/base/message.h"

static struct timeline *latest(struct rereading *rereading)
{
    return &rereading->timelines[(rereading->started - 1) % REREADING_TIMELINES];
}

static void on_calls(void *context, struct process *process, const struct frame *frame)
{
    struct rereading *rereading = context;
    struct timeline *timeline = latest(rereading);
    bool wanted = false;
    /* A file is one process, which the first reading has entered. */
    process->user = id_map_next(&rereading->roster->members, &(size_t){0});
    for (const struct call_row *call = frame->calls; call < frame->calls + frame->count; call++) {
        if (call == frame->calls || call->func_id != call[-1].func_id)
            wanted =
                roster_symbol(rereading->roster, process, call->func_id)->id == timeline->symbol_id;
        if (!wanted || call->end == CALL_OPEN)
            continue;
        timeline_add(timeline, call->start_ns + call->duration_ns, call->duration_ns);
        if (podium_would_take(&timeline->slowest, call->duration_ns))
            free(podium_offer(&timeline->slowest,
                              exhibit_from_call(rereading->roster, process, frame->tid, call,
                                                ++*rereading->serial)));
    }
}

/* The first reading has shown the file's warnings and gaps. */
static void ignore_message(void *context, const char *text)
{
    (void)context, (void)text;
}

const struct timeline *rereading_find(const struct rereading *rereading,
                                      const struct symbol *symbol)
{
    for (size_t i = 0; i < REREADING_TIMELINES; i++) {
        if (rereading->timelines[i].symbol_id == symbol->id)
            return &rereading->timelines[i];
    }
    return NULL;
}

bool rereading_start(struct rereading *rereading, struct source *source, struct handlers *handlers,
                     struct request request, const struct symbol *symbol)
{
    struct buffer filter = {0};
    timeline_write_filter(&filter, request.filter, symbol);
    struct request calls = {.view = "calls",
                            .filter = allocated(filter.failed ? NULL : filter.data),
                            .functions = request.functions,
                            .skip = request.skip};
    if (!source_resubscribe(source, &calls, &rereading->refusal)) {
        buffer_release(&filter);
        return false;
    }
    buffer_release(&rereading->filter);
    rereading->filter = filter;
    rereading->started++;
    timeline_release(latest(rereading));
    latest(rereading)->symbol_id = symbol->id;
    *handlers = (struct handlers){
        .context = rereading, .on[FRAME_CALLS] = on_calls, .message = ignore_message};
    return true;
}

void rereading_release(struct rereading *rereading)
{
    for (size_t i = 0; i < REREADING_TIMELINES; i++)
        timeline_release(&rereading->timelines[i]);
    buffer_release(&rereading->filter);
    rereading->refusal = (struct refusal){0};
}
