#include "xrayctl/print/timeline.h"

#define NS_PER_DAY (86400 * NS_PER_SECOND)

static void timeline_separate(struct timeline *timeline)
{
    text_put(timeline->out,
             timeline->has_events ? ",\n" : "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n");
    timeline->has_events = true;
}

static void microseconds_put(struct buffer *out, const char *key, uint64_t ns)
{
    json_key_u64(out, key, ns / NS_PER_US);
    char fraction[] = {'.', '0' + ns / 100 % 10, '0' + ns / 10 % 10, '0' + ns % 10};
    buffer_append(out, fraction, sizeof fraction);
}

void timeline_put_time(struct timeline *timeline, uint64_t time_ns)
{
    microseconds_put(timeline->out, "ts",
                     time_ns > timeline->origin_ns ? time_ns - timeline->origin_ns : 0);
}

void timeline_put_duration(struct timeline *timeline, uint64_t duration_ns)
{
    microseconds_put(timeline->out, "dur", duration_ns);
}

static void timeline_put_mark(struct timeline *timeline, const void *keys, size_t size,
                              uint64_t time_ns)
{
    timeline_separate(timeline);
    text_put(timeline->out, "{\"ph\":\"i\"");
    timeline_put_time(timeline, time_ns);
    buffer_append(timeline->out, keys, size);
    text_char(timeline->out, '}');
}

/* Viewers drop negative times, and a later record may be older than the first: hence a day early.
 */
void timeline_note(struct timeline *timeline, uint64_t time_ns)
{
    if (time_ns > timeline->latest_ns)
        timeline->latest_ns = time_ns;
    if (timeline->has_time)
        return;
    timeline->has_time = true;
    timeline->origin_ns = time_ns < NS_PER_DAY ? 0 : (time_ns / NS_PER_DAY - 1) * NS_PER_DAY;
    struct buffer *waiting = &timeline->waiting;
    for (size_t at = 0, size; at < waiting->size && !waiting->failed; at += size + 1) {
        size = strlen((const char *)waiting->data + at);
        timeline_put_mark(timeline, waiting->data + at, size, time_ns);
    }
    timeline->out->failed |= waiting->failed;
    buffer_release(waiting);
}

void timeline_begin(struct timeline *timeline, char phase, uint32_t pid, uint32_t tid)
{
    timeline_separate(timeline);
    text_put(timeline->out, "{\"ph\":\"");
    text_char(timeline->out, phase);
    text_char(timeline->out, '"');
    json_key_u64(timeline->out, "pid", pid);
    json_key_u64(timeline->out, "tid", tid);
}

void timeline_mark(struct timeline *timeline, const struct buffer *keys, uint64_t time_ns)
{
    timeline->out->failed |= keys->failed;
    if (time_ns > 0)
        timeline_note(timeline, time_ns);
    if (timeline->has_time) {
        timeline_put_mark(timeline, keys->data, keys->size,
                          time_ns ? time_ns : timeline->latest_ns);
    } else {
        buffer_append(&timeline->waiting, keys->data, keys->size);
        text_char(&timeline->waiting, '\0');
    }
}

void timeline_finish(struct timeline *timeline)
{
    timeline_note(timeline, 0);
    if (!timeline->has_events)
        timeline_separate(timeline);
    text_put(timeline->out, "\n],\"otherData\":{\"origin_ns\":\"");
    text_u64(timeline->out, timeline->origin_ns);
    text_put(timeline->out, "\"}}\n");
}
