#include "xrayctl/views/web/exhibit.h"

#include <inttypes.h>
#include <stdlib.h>

#include "xrayctl/base/describe.h"
#include "xrayctl/base/json.h"
#include "xrayctl/base/message.h"

/* Moves what `text` holds into a JSON string. */
static void put_text(struct buffer *out, const char *key, struct buffer *text)
{
    json_key(out, key);
    json_put_bytes(out, text->data, text->size);
    out->failed |= text->failed;
    buffer_release(text);
}

static void put_origin(struct buffer *out, const struct process *process, uint32_t tid)
{
    struct buffer text = {0};
    const char *thread = process_thread_name(process, tid);
    describe_process(&text, process);
    text_printf(&text, ", thread %" PRIu32 "%s", tid, thread ? " " : "");
    text_name(&text, thread ? thread : "");
    put_text(out, "origin", &text);
}

static void put_event_type(struct buffer *out, const struct process *process,
                           const struct record_row *event)
{
    struct buffer text = {0};
    if (event->kind != RECORD_TYPED_EVENT) {
        json_key_string(out, "type", NULL);
        return;
    }
    const struct event_type *type = process_event_type(process, event->id);
    if (type)
        text_name(&text, type->name);
    else
        text_printf(&text, "type %" PRIu32, event->id);
    put_text(out, "type", &text);
}

/* The value goes as text, since the page's JSON parser would round its 64-bit integers. */
static void put_event(struct buffer *out, const struct process *process,
                      const struct record_row *event)
{
    struct buffer text = {0};
    size_t size = event->size < EXHIBIT_PAYLOAD_MAX_BYTES ? event->size : EXHIBIT_PAYLOAD_MAX_BYTES;
    uint64_t time_ns = timebase_time_ns(&process->clock, event->tsc);
    json_key_string(out, "time", describe_time(process, time_ns).text);
    put_event_type(out, process, event);
    if (event->value && event->value->type != MSGPACK_OBJECT_STR && size == event->size)
        json_put_value(&text, event->value);
    else
        text_escaped(&text, event->payload, size);
    put_text(out, "text", &text);
    json_key_u64(out, "omitted_bytes", event->size - size);
}

static void put_call(struct buffer *out, const struct process *process, const struct call_row *call)
{
    json_key_string(out, "time", describe_time(process, call->start_ns).text);
    json_key_u64(out, "duration", call->duration_ns);
    json_key_u64(out, "self", call->self_ns);
    json_key_string(out, "end", call->end < CALL_END_COUNT ? call_end_names[call->end] : "other");
    text_put(out, ",\"args\":[");
    for (size_t i = 0; i < call->arg_count && i < RECORD_ARGS_MAX; i++)
        text_printf(out, "%s\"%" PRIu64 "\"", i > 0 ? "," : "", call->args[i]);
    text_put(out, "],\"events\":[");
    size_t shown = 0;
    for (; shown < call->event_count && shown < EXHIBIT_EVENTS_MAX; shown++) {
        text_printf(out, "%s{\"id\":%zu", shown > 0 ? "," : "", shown);
        put_event(out, process, &call->events[shown]);
        text_char(out, '}');
    }
    text_char(out, ']');
    json_key_u64(out, "events_omitted", call->events_omitted + call->event_count - shown);
}

static struct exhibit *exhibit_new(struct member *member, uint64_t serial, size_t depth,
                                   struct buffer *keys)
{
    text_char(keys, '\0');
    size_t keys_offset = sizeof(struct exhibit) + depth * sizeof(struct symbol *);
    struct exhibit *exhibit = allocated(keys->failed ? NULL : malloc(keys_offset + keys->size));
    *exhibit = (struct exhibit){.serial = serial, .member = member, .depth = depth};
    exhibit->size_bytes = keys_offset + keys->size;
    exhibit->keys = memcpy((char *)exhibit + keys_offset, keys->data, keys->size);
    buffer_release(keys);
    return exhibit;
}

struct exhibit *exhibit_from_call(struct roster *roster, struct process *process, uint32_t tid,
                                  const struct call_row *call, uint64_t serial)
{
    struct buffer keys = {0};
    size_t callers = call->depth < EXHIBIT_CALLERS_MAX ? call->depth : EXHIBIT_CALLERS_MAX;
    put_origin(&keys, process, tid);
    put_call(&keys, process, call);
    json_key_u64(&keys, "callers_omitted", call->depth - callers);
    struct exhibit *exhibit =
        exhibit_new(roster_member(roster, process), serial, callers + 1, &keys);
    exhibit->duration_ns = call->duration_ns;
    for (size_t i = 0; i < callers; i++)
        exhibit->stack[i] = roster_symbol(roster, process, call->stack[call->depth - callers + i]);
    exhibit->stack[callers] = roster_symbol(roster, process, call->func_id);
    return exhibit;
}

struct exhibit *exhibit_from_event(struct roster *roster, struct process *process, uint32_t tid,
                                   const struct record_row *event, uint64_t serial)
{
    struct buffer keys = {0};
    put_origin(&keys, process, tid);
    put_event(&keys, process, event);
    return exhibit_new(roster_member(roster, process), serial, 0, &keys);
}

void exhibit_mark(const struct exhibit *exhibit)
{
    exhibit->member->marked = true;
    for (size_t i = 0; i < exhibit->depth; i++)
        exhibit->stack[i]->marked = true;
}

struct exhibit *podium_offer(struct podium *podium, struct exhibit *call)
{
    if (!podium_would_take(podium, call->duration_ns))
        return call;
    struct exhibit **calls = podium->calls;
    size_t at = PODIUM_PLACES - 1;
    struct exhibit *loser = calls[at];
    for (; at > 0 && (!calls[at - 1] || calls[at - 1]->duration_ns < call->duration_ns); at--)
        calls[at] = calls[at - 1];
    calls[at] = call;
    return loser;
}
