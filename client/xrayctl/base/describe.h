/* Frames in words, for people. The text has no newline, and names in it are escaped. */
#pragma once

#include "subscriber/catalog.h"
#include "xrayctl/base/text.h"

/* "server[1234]", with "host: " before it if it has one. */
void describe_process(struct buffer *out, const struct process *process);
/* A warning, a gap or a muting. `process` may be NULL. */
void describe_notice(struct buffer *out, const struct process *process, const struct frame *frame);
/* An event's name and value. A long payload is cut, and its size given. */
void describe_event(struct buffer *out, const struct process *process,
                    const struct record_row *event);

/* How far a process's clock can say when something happened. */
enum time_form { TIME_OF_DAY, TIME_IN_SECONDS, TIME_IN_TICKS };

enum time_form time_form_of(const struct process *process);
/* `time_ns` is as timebase_time_ns() gives it. */
struct short_text describe_time_as(enum time_form form, uint64_t time_ns);

static inline struct short_text describe_time(const struct process *process, uint64_t time_ns)
{
    return describe_time_as(time_form_of(process), time_ns);
}
/* Each value as `name = value`, between `before` and `after`. `captured` may be NULL. */
void describe_captured(struct buffer *out, const msgpack_object *captured, const char *before,
                       const char *after);
