#include "xrayctl/views/web/rereading.h"

#include "xrayctl/base/message.h"

static struct latency_chart *latest(struct rereading *rereading)
{
    return &rereading->charts[(rereading->started - 1) % REREADING_CHARTS];
}

static void on_calls(void *context, struct process *process, const struct frame *frame)
{
    struct rereading *rereading = context;
    struct latency_chart *chart = latest(rereading);
    bool wanted = false;
    /* A file is one process, which the first reading has entered. */
    process->user = id_map_next(&rereading->names->processes, &(size_t){0});
    for (const struct call_row *call = frame->calls; call < frame->calls + frame->count; call++) {
        if (call == frame->calls || call->func_id != call[-1].func_id)
            wanted = names_symbol(rereading->names, process, call->func_id)->id == chart->symbol_id;
        if (!wanted || call->end == CALL_OPEN)
            continue;
        latency_chart_add(chart, call);
        if (!slowest_would_take(chart->slowest, CALLS_SHOWN, call->duration_ns))
            continue;
        struct slow_call *slow =
            slow_call_make(rereading->names, process, frame->tid, call, SLOW_CALL_EVENTS_MAX);
        slowest_offer(chart->slowest, CALLS_SHOWN, slow);
        slow_call_release(slow);
    }
}

const struct latency_chart *rereading_find(const struct rereading *rereading,
                                           const struct symbol *symbol)
{
    for (size_t i = 0; i < REREADING_CHARTS; i++) {
        if (rereading->charts[i].symbol_id == symbol->id)
            return &rereading->charts[i];
    }
    return NULL;
}

bool rereading_start(struct rereading *rereading, struct source *source, struct handlers *handlers,
                     struct request request, const struct symbol *symbol)
{
    struct buffer filter = {0};
    latency_chart_write_filter(&filter, request.filter, symbol);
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
    latency_chart_release(latest(rereading));
    latest(rereading)->symbol_id = symbol->id;
    *handlers = (struct handlers){.context = rereading, .on[FRAME_CALLS] = on_calls, .quiet = true};
    return true;
}

void rereading_release(struct rereading *rereading)
{
    for (size_t i = 0; i < REREADING_CHARTS; i++)
        latency_chart_release(&rereading->charts[i]);
    buffer_release(&rereading->filter);
    rereading->refusal = (struct refusal){0};
}
