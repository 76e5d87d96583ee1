#include "xrayctl/base/describe.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "xrayctl/base/json.h"

enum { PAYLOAD_SHOWN_BYTES = 1024, MUTED_SHOWN = 8 };

void describe_process(struct buffer *out, const struct process *process)
{
    if (process->host) {
        text_name(out, process->host);
        text_put(out, ": ");
    }
    text_name(out, process->facts.name);
    text_printf(out, "[%" PRIu32 "]", process->pid);
}

enum time_form time_form_of(const struct process *process)
{
    if (process->clock.ticks_per_second == 0)
        return TIME_IN_TICKS;
    return process->clock.has_unix_time ? TIME_OF_DAY : TIME_IN_SECONDS;
}

struct short_text describe_time_as(enum time_form form, uint64_t time_ns)
{
    if (form != TIME_IN_TICKS)
        return form == TIME_OF_DAY ? text_time_of_day(time_ns) : text_seconds(time_ns);
    struct short_text result;
    snprintf(result.text, sizeof result.text, "tick %" PRIu64, time_ns);
    return result;
}

static void describe_gap(struct buffer *out, const struct frame *frame)
{
    static const char *const reasons[GAP_CAUSE_COUNT + 1] = {
        [GAP_PRODUCER_OVERFLOW] = "the process could not record them",
        [GAP_SUBSCRIBER_OVERFLOW] = "this view could not keep up; narrow it with --functions",
        [GAP_DAMAGED] = "part of the trace cannot be read",
        [GAP_LIMIT] = ("a limit was reached, such as on the depth of calls or this view's share of "
                       "the daemon's time"),
        [GAP_DISCONNECTED] = "the connection was lost",
        [GAP_CAUSE_COUNT] = "for a reason that this version does not know",
    };
    text_put(out, "gap (");
    text_name(out, frame->gap.cause_name);
    text_char(out, ')');
    if (frame->tid != ID_NONE)
        text_printf(out, " in thread %" PRIu32, frame->tid);
    if (frame->gap.lost != GAP_LOST_UNKNOWN)
        text_printf(out, ", %s lost", text_count(frame->gap.lost).text);
    if (frame->gap.detail)
        text_printf(out, " at byte %" PRIu64, frame->gap.offset);
    text_put(out, ": ");
    text_name(out, frame->gap.detail ? frame->gap.detail : reasons[frame->gap.cause]);
}

static void describe_muted(struct buffer *out, const struct process *process,
                           const struct frame *frame)
{
    text_printf(out, "%s from %s:", frame->muting.is_over ? "traced again" : "muted by the budget",
                describe_time(process, frame->muting.time_ns).text);
    for (size_t i = 0; i < frame->count && i < MUTED_SHOWN; i++) {
        const struct function *function = id_map_get(&process->functions, frame->muted[i]);
        const char *name = !function ? "?" : function->label ? function->label : function->name;
        text_put(out, i > 0 ? ", " : " ");
        text_name(out, name);
    }
    if (frame->count > MUTED_SHOWN)
        text_printf(out, " and %zu more", frame->count - MUTED_SHOWN);
}

void describe_notice(struct buffer *out, const struct process *process, const struct frame *frame)
{
    if (!process && frame->host) {
        text_name(out, frame->host);
        text_put(out, ": ");
    }
    if (process) {
        describe_process(out, process);
        text_put(out, ": ");
    } else if (frame->pid != 0) {
        text_printf(out, "pid %" PRIu32 ": ", frame->pid);
    }
    if (frame->type == FRAME_GAP)
        describe_gap(out, frame);
    else if (frame->type == FRAME_WARNING)
        text_name(out, frame->notice.message);
    else if (process)
        describe_muted(out, process, frame);
}

void describe_event(struct buffer *out, const struct process *process,
                    const struct record_row *event)
{
    bool typed = event->kind == RECORD_TYPED_EVENT;
    const struct event_type *type = typed ? process_event_type(process, event->id) : NULL;
    text_name(out, type ? type->name : "event");
    if (typed && !type)
        text_printf(out, " %" PRIu32, event->id);
    text_char(out, ' ');

    if (event->size > PAYLOAD_SHOWN_BYTES) {
        text_quoted(out, event->payload, PAYLOAD_SHOWN_BYTES);
        text_printf(out, "... (%s bytes)", text_count(event->size).text);
    } else if (event->value) {
        json_put_value(out, event->value);
    } else {
        text_quoted(out, event->payload, event->size);
    }
}

static bool is_address(const msgpack_object_str *text)
{
    size_t size = text->size > 2 && memcmp(text->ptr, "0x", 2) == 0 ? 2 : 0;
    while (size > 0 && size < text->size && isxdigit((unsigned char)text->ptr[size]))
        size++;
    return size > 0 && size == text->size;
}

void describe_captured(struct buffer *out, const msgpack_object *captured, const char *before,
                       const char *after)
{
    for (uint32_t i = 0; captured && i < captured->via.map.size; i++) {
        const msgpack_object_kv *pair = &captured->via.map.ptr[i];
        const msgpack_object_str *text = &pair->val.via.str;
        text_put(out, before);
        text_escaped(out, pair->key.via.str.ptr, pair->key.via.str.size);
        text_put(out, " = ");
        if (pair->val.type == MSGPACK_OBJECT_FLOAT64 && !isfinite(pair->val.via.f64))
            text_printf(out, "%f", pair->val.via.f64);
        else if (pair->val.type != MSGPACK_OBJECT_STR)
            json_put_value(out, &pair->val);
        else if (is_address(text))
            text_escaped(out, text->ptr, text->size);
        else
            text_quoted(out, text->ptr, text->size);
        text_put(out, after);
    }
}
