/* The calls that are still running, and the one that the reader has opened. */
#include "xrayctl/views/web/report_parts.h"

/* Each of a call's callers, from two histories. */
enum { AROUND_MAX = 2 * SLOW_CALL_CALLERS_MAX };

static void hang_begin(struct report *report, const struct known_process *process, uint64_t age_ns)
{
    json_object_begin(report->out, NULL);
    report_key_id(report, "process", process->id);
    report_key_text(report->out, "program", process->name);
    json_key_u64(report->out, "pid", process->pid);
    json_key_u64(report->out, "age", age_ns);
}

static void put_hang(struct report *report, const struct running_call *running)
{
    struct callee place = running_call_place(running->call);
    hang_begin(report, running->call->process, place.row.total_ns);
    report_key_id(report, "call", running->id);
    report_key_name(report, place.symbol);
    json_object_end(report->out);
}

static void put_stopped(struct report *report)
{
    const struct kept_source *first = &report->kept.sources[report->kept.count - 1];
    uint64_t now_ns = slices_end_ns(first->slices);
    const struct known_process *process;
    for (size_t at = 0; (process = id_map_next(&first->history->names.processes, &at));) {
        if (process->stopped_ns == 0 || process->stopped_ns + NS_PER_SECOND / 2 > now_ns)
            continue;
        hang_begin(report, process, now_ns - process->stopped_ns);
        json_object_end(report->out);
    }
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
    put_stopped(report);
    for (const struct running_call *at = running->items; at < end; at++)
        if (at->is_hang && collector_is_timed(report->collector))
            put_hang(report, at);
    json_array_end(report->out);
}

static void put_link(struct report *report, uint64_t id)
{
    if (id != 0)
        report_key_id(report, NULL, id);
    else
        json_key_string(report->out, NULL, NULL);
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
        put_link(report, caller ? kept_call_id(caller) : 0);
    }
    json_array_end(report->out);
    slowest_release(around, AROUND_MAX);
}

static bool is_called(const struct symbol *symbol, const char *line)
{
    size_t size = strcspn(line, "\n");
    return strncmp(symbol->name, line, size) == 0 && symbol->name[size] == '\0';
}

/* The id of the call that the other thread was in, the innermost that is kept. Or 0. */
static uint64_t find_holder(const struct kept_calls *kept, const struct slow_call *call,
                            const struct saved_wait *wait)
{
    struct thread_moment moment = thread_moment_of(call);
    moment.pid = wait->other_pid;
    moment.tid = wait->other_tid;
    moment.least_ns = NAMED_WAIT_MIN_NS;
    struct slow_call *around[AROUND_MAX] = {0};
    kept_calls_around(kept, moment, around, AROUND_MAX);
    uint64_t id = 0;
    for (const char *line = wait->other_stack; *line && !id; line += strcspn(line, "\n") + 1)
        for (size_t i = 0; i < AROUND_MAX && around[i] && !id; i++)
            if (is_called(slow_call_function(around[i]), line))
                id = kept_call_id(around[i]);
    slowest_release(around, AROUND_MAX);

    const struct running_calls *running = kept_calls_running(kept);
    for (size_t i = 0; i < running->count && !id; i++)
        if (slow_call_is_around(running->items[i].call, moment))
            id = running->items[i].id;
    return id;
}

static void put_holders(struct report *report, const struct slow_call *call)
{
    json_array_begin(report->out, "holders");
    for (size_t i = 0; i < call->causes.wait_count; i++) {
        const struct saved_wait *wait = &call->causes.waits[i];
        put_link(report, wait->other_tid ? find_holder(&report->kept, call, wait) : 0);
    }
    json_array_end(report->out);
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
    put_holders(report, call);
    json_key(report->out, "call");
    report_call(report, call, opened.call ? opened.id : kept_call_id(call));
    json_object_end(report->out);
}
