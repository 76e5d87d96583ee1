#include "xrayctl/formats/rows/trace_events.h"

#include <inttypes.h>

#define NS_PER_DAY (86400 * NS_PER_SECOND)

static void trace_events_separate(struct trace_events *events)
{
    text_put(events->out,
             events->has_events ? ",\n" : "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n");
    events->has_events = true;
}

static void microseconds_put(struct buffer *out, const char *key, uint64_t ns)
{
    json_key_u64(out, key, ns / NS_PER_US);
    char fraction[] = {'.', '0' + ns / 100 % 10, '0' + ns / 10 % 10, '0' + ns % 10};
    buffer_append(out, fraction, sizeof fraction);
}

void trace_events_put_time(struct trace_events *events, uint64_t time_ns)
{
    microseconds_put(events->out, "ts",
                     time_ns > events->origin_ns ? time_ns - events->origin_ns : 0);
}

void trace_events_put_duration(struct trace_events *events, uint64_t duration_ns)
{
    microseconds_put(events->out, "dur", duration_ns);
}

static void trace_events_put_mark(struct trace_events *events, const void *keys, size_t size,
                                  uint64_t time_ns)
{
    trace_events_separate(events);
    json_object_begin(events->out, NULL);
    json_key_string(events->out, "ph", "i");
    trace_events_put_time(events, time_ns);
    json_key(events->out, NULL);
    buffer_append(events->out, keys, size);
    json_object_end(events->out);
}

/* Viewers drop negative times, and a later record may be older than the first: hence a day early.
 */
void trace_events_note(struct trace_events *events, uint64_t time_ns)
{
    if (time_ns > events->latest_ns)
        events->latest_ns = time_ns;
    if (events->has_time)
        return;
    events->has_time = true;
    events->origin_ns = time_ns < NS_PER_DAY ? 0 : (time_ns / NS_PER_DAY - 1) * NS_PER_DAY;
    struct buffer *waiting = &events->waiting;
    for (size_t at = 0, size; at < waiting->size && !waiting->failed; at += size + 1) {
        size = strlen((const char *)waiting->data + at);
        trace_events_put_mark(events, waiting->data + at, size, time_ns);
    }
    events->out->failed |= waiting->failed;
    buffer_release(waiting);
}

void trace_events_begin(struct trace_events *events, char phase, uint32_t pid, uint32_t tid)
{
    trace_events_separate(events);
    json_object_begin(events->out, NULL);
    json_key_string(events->out, "ph", (char[]){phase, 0});
    json_key_u64(events->out, "pid", pid);
    json_key_u64(events->out, "tid", tid);
}

void trace_events_mark(struct trace_events *events, const struct buffer *keys, uint64_t time_ns)
{
    events->out->failed |= keys->failed;
    if (time_ns > 0)
        trace_events_note(events, time_ns);
    if (events->has_time) {
        trace_events_put_mark(events, keys->data, keys->size,
                              time_ns ? time_ns : events->latest_ns);
    } else {
        buffer_append(&events->waiting, keys->data, keys->size);
        text_char(&events->waiting, '\0');
    }
}

void trace_events_finish(struct trace_events *events)
{
    trace_events_note(events, 0);
    if (!events->has_events)
        trace_events_separate(events);
    text_char(events->out, '\n');
    json_array_end(events->out);
    json_object_begin(events->out, "otherData");
    json_key_printf(events->out, "origin_ns", "\"%" PRIu64 "\"", events->origin_ns);
    json_object_end(events->out);
    json_row_end(events->out);
}
