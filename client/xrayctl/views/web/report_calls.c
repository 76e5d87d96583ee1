#include <inttypes.h>
#include <stdlib.h>

#include "proto/base/numbers.h"
#include "xrayctl/views/web/report_parts.h"

enum { CALLS_SHOWN = 30, EVENTS_SHOWN = 200 };

static void put_origin(struct buffer *out, const struct known_process *process, uint32_t tid,
                       const char *thread)
{
    struct buffer text = {0};
    if (process->host)
        text_printf(&text, "%s: ", process->host);
    text_printf(&text, "%s[%" PRIu32 "], thread %" PRIu32 "%s%s", process->name, process->pid, tid,
                thread ? " " : "", thread ? thread : "");
    report_key_text(out, "origin", text_finish(&text));
    buffer_release(&text);
}

/* The page spells a time out itself, in its own zone, if it is on the clock of the charts. */
static void put_time(struct report *report, enum time_form form, uint64_t time_ns)
{
    json_key_string(report->out, "time", describe_time_as(form, time_ns).text);
    if (form == report->time_form)
        report_key_exact_ms(report, "time_ms", time_ns);
    else
        json_key_string(report->out, "time_ms", NULL);
}

/* The payload goes as text, since the page's JSON parser would round its 64-bit integers. */
static void put_event(struct report *report, const struct saved_event *event, enum time_form form)
{
    put_time(report, form, event->time_ns);
    json_key_string(report->out, "type", event->type);
    json_key_string(report->out, "text", event->payload);
    json_key_u64(report->out, "omitted_bytes", event->omitted_bytes);
}

static void put_index(struct buffer *out, const char *key, uint32_t index)
{
    json_key_optional(out, key, index != ID_NONE, index);
}

static void put_waits(struct buffer *out, struct waits waits, uint64_t duration_ns)
{
    if (!waits.is_known) {
        json_key_string(out, "waits", NULL);
        return;
    }
    waits = waits_within(waits, duration_ns);
    json_object_begin(out, "waits");
    json_key_u64(out, "blocked", waits.blocked_ns - waits.unsplit_ns);
    json_key_u64(out, "unsplit", waits.unsplit_ns);
    json_key_u64(out, "preempted", waits.preempted_ns);
    json_object_end(out);
}

static void put_causes(struct report *report, const struct saved_causes *causes)
{
    struct buffer *out = report->out;
    json_array_begin(out, "causes");
    for (size_t i = 0; i < causes->wait_count; i++) {
        const struct saved_wait *wait = &causes->waits[i];
        json_object_begin(out, NULL);
        put_index(out, "callee", wait->node);
        json_key_u64(out, "total", wait->off_cpu_ns);
        json_key_string(out, "text", wait->cause);
        json_key_string(out, "others", wait->others);
        json_object_end(out);
    }
    json_array_end(out);
    json_array_begin(out, "sampled");
    for (size_t i = 0; i < causes->sample_count; i++) {
        const struct saved_sample *sample = &causes->samples[i];
        json_object_begin(out, NULL);
        put_index(out, "callee", sample->node);
        put_index(out, "parent", sample->parent);
        json_key_string(out, "name", short_names_get(report->labels, sample->function));
        json_key_string(out, "library", sample->library);
        json_key_u64(out, "total", sample->total_ns);
        json_object_end(out);
    }
    json_array_end(out);
}

static void put_tree(struct report *report, const struct slow_call *call)
{
    struct buffer *out = report->out;
    json_key_string(out, "tree",
                    !call->callees     ? "absent"
                    : call->is_partial ? "partial"
                                       : "whole");
    json_array_begin(out, "callees");
    for (size_t i = 0; call->callees && i < call->callee_count; i++) {
        const struct callee *callee = &call->callees[i];
        report_element(report, i);
        put_index(out, "parent", callee->row.parent);
        report_key_name(report, callee->symbol);
        json_key_bool(out, "muted", callee->is_muted);
        json_key_bool(out, "at_least", callee->row.at_least);
        if (callee->captured)
            json_key_string(out, "values", callee->captured);
        json_key_u64(out, "count", callee->row.count);
        json_key_u64(out, "total", callee->row.total_ns);
        json_key_u64(out, "self", callee->row.self_ns);
        put_waits(out, callee->row.waits, callee->row.total_ns);
        json_object_end(out);
    }
    json_array_end(out);
    json_array_begin(out, "inside");
    for (size_t i = 0; call->callees && i < call->inside_count; i++) {
        const struct callee *inner = &call->callees[call->callee_count + i];
        report_element(report, i);
        report_key_name(report, inner->symbol);
        json_key_u64(out, "age", inner->row.total_ns);
        json_object_end(out);
    }
    json_array_end(out);
}

static void put_values(struct report *report, const struct slow_call *call)
{
    struct buffer *out = report->out;
    json_array_begin(out, "args");
    for (size_t i = 0; i < call->arg_count; i++)
        json_key_printf(out, NULL, "\"%" PRIu64 "\"", call->args[i]);
    json_array_end(out);
    json_array_begin(out, "captured");
    for (const char *line = call->captured; *line; line += strcspn(line, "\n") + 1) {
        json_key(out, NULL);
        json_put_bytes(out, line, strcspn(line, "\n"));
    }
    json_array_end(out);
    json_array_begin(out, "events");
    for (size_t i = 0; i < call->event_count; i++) {
        const struct saved_event *event = &call->events[i];
        json_object_begin(out, NULL);
        json_key_u64(out, "id", i);
        put_event(report, event, call->time_form);
        json_key_u64(out, "offset",
                     event->time_ns > call->start_ns ? event->time_ns - call->start_ns : 0);
        put_index(out, "callee", event->place.node);
        json_key_u64(out, "callees_before", event->place.nodes_before);
        json_object_end(out);
    }
    json_array_end(out);
    json_key_u64(out, "events_omitted", call->events_omitted);
}

void report_call(struct report *report, const struct slow_call *call, uint64_t id)
{
    struct buffer *out = report->out;
    report_element(report, id);
    report_key_name(report, slow_call_function(call));
    put_origin(out, call->process, call->tid, call->thread);
    put_time(report, call->time_form, call->start_ns);
    json_key_bool(out, "ticks", call->time_form == TIME_IN_TICKS);
    json_key_u64(out, "duration", call->duration_ns);
    json_key_u64(out, "self", call->self_ns);
    json_key_bool(out, "at_least", call->at_least);
    json_key_string(out, "end", call->end < CALL_END_COUNT ? call_end_names[call->end] : "other");
    put_values(report, call);
    put_waits(out, call->waits, call->duration_ns);
    put_tree(report, call);
    put_causes(report, &call->causes);
    json_key_u64(out, "callers_omitted", call->callers_omitted);
    json_array_begin(out, "stack");
    for (size_t i = 0; i < call->caller_count; i++)
        report_key_text(out, NULL, short_names_get(report->labels, call->stack[i]->label));
    json_array_end(out);
    json_object_end(out);
}

/* Calls and events are those of the moment, if one is chosen, or else of the whole range. */
static const struct slice *listed_slices(const struct report *report, size_t *count)
{
    const struct range *range = &report->range;
    *count = report->query->moment_ns > 0 ? range->moment != NULL : range->slice_count;
    return report->query->moment_ns > 0 ? range->moment : range->slices;
}

void report_calls(struct report *report)
{
    const struct symbol *only = report->query->calls_of_chosen ? report->chosen : NULL;
    struct slow_call *slowest[CALLS_SHOWN] = {0};
    size_t count;
    const struct slice *slices = listed_slices(report, &count);
    for (size_t i = 0; i < count; i++) {
        const struct model *model = &slices[i].model;
        for (size_t at = 0; at < model->row_count; at++) {
            const struct model_row *row = model->rows[at];
            if (!range_covers(&report->range, row->key.process) ||
                (only && row->key.symbol != only))
                continue;
            for (size_t place = 0; place < model->rules.slow_calls && row->slowest[place]; place++)
                slowest_offer(slowest, CALLS_SHOWN, row->slowest[place]);
        }
    }

    json_array_begin(report->out, "calls");
    for (size_t i = 0; i < CALLS_SHOWN && slowest[i]; i++)
        report_call(report, slowest[i], kept_call_id(slowest[i]));
    json_array_end(report->out);
    report->slowest = slowest[0];
    slowest_release(slowest, CALLS_SHOWN);
}

static int compare_newest_first(const void *left, const void *right)
{
    const struct listed_event *a = *(const struct listed_event *const *)left,
                              *b = *(const struct listed_event *const *)right;
    if (a->saved.time_ns != b->saved.time_ns)
        return a->saved.time_ns > b->saved.time_ns ? -1 : 1;
    return COMPARE(a->id, b->id);
}

/* A live list has the newest, so that it holds still. A file's is spread over all of it. */
void report_events(struct report *report)
{
    bool is_timed = collector_is_timed(report->collector);
    struct event_sample found = {0};
    size_t count;
    const struct slice *slices = listed_slices(report, &count);
    for (size_t i = count; i-- > 0 && (!is_timed || found.count < EVENTS_SHOWN);)
        for (size_t at = 0; at < slices[i].events.count; at++)
            if (range_covers(&report->range, slices[i].events.events[at]->process))
                event_sample_add(&found, slices[i].events.events[at]);
    if (found.count > 0)
        qsort(found.events, found.count, sizeof(void *), compare_newest_first);

    json_array_begin(report->out, "events");
    uint64_t last_id = 0;
    for (size_t i = 0; i < found.count && i < EVENTS_SHOWN; i++) {
        bool is_spread = !is_timed && found.count > EVENTS_SHOWN;
        const struct listed_event *event =
            found.events[is_spread ? i * (found.count - 1) / (EVENTS_SHOWN - 1) : i];
        if (event->id == last_id)
            continue;
        report_element(report, last_id = event->id);
        put_origin(report->out, event->process, event->tid, event->thread);
        put_event(report, &event->saved, event->time_form);
        json_object_end(report->out);
    }
    json_array_end(report->out);
    event_sample_release(&found);
}
