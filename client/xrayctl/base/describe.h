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
/* A time as timebase_time_ns() gives it: the time of day, or seconds, or ticks. */
struct short_text describe_time(const struct process *process, uint64_t time_ns);
