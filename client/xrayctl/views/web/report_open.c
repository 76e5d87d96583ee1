/* The calls that are still running, and the one that the reader has opened. */
#include "xrayctl/views/web/report_parts.h"

/* Each of a call's callers, from two histories. */
enum { AROUND_MAX = 2 * SLOW_CALL_CALLERS_MAX };

static void put_hang(struct report *report, const struct running_call *running)
{
    struct callee place = running_call_place(running->call);
    const struct known_process *process = running->call->process;
    report_element(report, running->id);
    report_key_id(report, "process", process->id);
    report_key_text(report->out, "program", process->name);
    json_key_u64(report->out, "pid", process->pid);
    report_key_name(report, place.symbol);
    json_key_u64(report->out, "age", place.row.total_ns);
    json_object_end(report->out);
}

/* These are the first collector's, so processes are compared by id. */
void report_running(struct report *report)
{
    const struct running_calls *running = kept_calls_running(&report->kept);
    const struct running_call *end = running->items + running->count;
    const struct known_process *chosen = report->range.process;
    json_array_begin(report->out, "running");
    for (const struct running_call *at = running->items; at < end; at++)
        if (!chosen || chosen->id == at->call->process->id)
            report_call(report, at->call, at->id);
    json_array_end(report->out);

    json_array_begin(report->out, "hangs");
    for (const struct running_call *at = running->items; at < end; at++)
        if (at->is_hang && collector_is_timed(report->collector))
            put_hang(report, at);
    json_array_end(report->out);
}

/* For each function of its stack, the id of that call if it is kept. */
static void put_callers(struct report *report, const struct slow_call *call)
{
    struct slow_call *around[AROUND_MAX] = {0};
    kept_calls_around(&report->kept, thread_moment_of(call), around, AROUND_MAX);
    json_array_begin(report->out, "callers");
    for (size_t depth = 0; depth < call->caller_count; depth++) {
        const struct slow_call *caller = NULL;
        for (size_t i = 0; i < AROUND_MAX && around[i] && !caller; i++)
            if (slow_call_function(around[i])->id == call->stack[depth]->id &&
                around[i]->duration_ns > call->duration_ns)
                caller = around[i];
        if (caller)
            report_key_id(report, NULL, kept_call_id(caller));
        else
            json_key_string(report->out, NULL, NULL);
    }
    json_array_end(report->out);
    slowest_release(around, AROUND_MAX);
}

void report_open(struct report *report)
{
    struct opened_call opened = kept_calls_open(&report->kept, report->query->call);
    const struct slow_call *call = report->query->opens_slowest ? report->slowest : opened.call;
    if (!call) {
        json_key_string(report->out, "open", NULL);
        return;
    }
    json_object_begin(report->out, "open");
    json_key_bool(report->out, "was_running", opened.was_running);
    put_callers(report, call);
    json_key(report->out, "call");
    report_call(report, call, opened.call ? opened.id : kept_call_id(call));
    json_object_end(report->out);
}
