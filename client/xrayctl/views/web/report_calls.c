#include "xrayctl/views/web/report_calls.h"

#include <inttypes.h>
#include <stdlib.h>

#include "xrayctl/base/json.h"
#include "xrayctl/base/message.h"

void report_put_name(struct buffer *out, const char *name)
{
    struct buffer text = {0};
    text_name(&text, name ? name : "");
    json_put_string(out, name ? text_finish(&text) : NULL);
    buffer_release(&text);
}

static void put_origin(struct buffer *out, const struct known_process *process, uint32_t tid,
                       const char *thread)
{
    struct buffer text = {0};
    if (process->host)
        text_printf(&text, "%s: ", process->host);
    text_printf(&text, "%s[%" PRIu32 "], thread %" PRIu32 "%s%s", process->name, process->pid, tid,
                thread ? " " : "", thread ? thread : "");
    json_key(out, "origin");
    report_put_name(out, text_finish(&text));
    buffer_release(&text);
}

/* The payload goes as text, since the page's JSON parser would round its 64-bit integers. */
static void put_event(struct buffer *out, const struct saved_event *event, enum time_form form)
{
    json_key_string(out, "time", describe_time_as(form, event->time_ns).text);
    json_key_string(out, "type", event->type);
    json_key_string(out, "text", event->payload);
    json_key_u64(out, "omitted_bytes", event->omitted_bytes);
}

struct listed_event *listed_event_make(struct names *names, struct process *process, uint32_t tid,
                                       const struct record_row *event, uint64_t serial)
{
    struct buffer keys = {0};
    struct saved_event saved = saved_event_make(process, event);
    put_origin(&keys, names_process(names, process), tid, process_thread_name(process, tid));
    put_event(&keys, &saved, time_form_of(process));
    saved_event_release(&saved);
    const char *text = text_finish(&keys);

    struct listed_event *listed = allocated(malloc(sizeof *listed + keys.size));
    *listed = (struct listed_event){.serial = serial, .process = names_process(names, process)};
    memcpy(listed->keys, text, keys.size);
    buffer_release(&keys);
    return listed;
}

void report_call_keys(struct buffer *out, const struct slow_call *call)
{
    put_origin(out, call->process, call->tid, call->thread);
    json_key_string(out, "time", describe_time_as(call->time_form, call->start_ns).text);
    json_key_u64(out, "duration", call->duration_ns);
    json_key_u64(out, "self", call->self_ns);
    json_key_string(out, "end", call->end < CALL_END_COUNT ? call_end_names[call->end] : "other");
    text_put(out, ",\"args\":[");
    for (size_t i = 0; i < call->arg_count; i++)
        text_printf(out, "%s\"%" PRIu64 "\"", i > 0 ? "," : "", call->args[i]);
    text_put(out, "],\"captured\":[");
    for (const char *line = call->captured; *line; line += strcspn(line, "\n") + 1) {
        text_put(out, line > call->captured ? "," : "");
        json_put_bytes(out, line, strcspn(line, "\n"));
    }
    text_put(out, "],\"events\":[");
    for (size_t i = 0; i < call->event_count; i++) {
        text_printf(out, "%s{\"id\":%zu", i > 0 ? "," : "", i);
        put_event(out, &call->events[i], call->time_form);
        text_char(out, '}');
    }
    text_char(out, ']');
    json_key_u64(out, "events_omitted", call->events_omitted);
    json_key_u64(out, "callers_omitted", call->callers_omitted);
}
