/* Single calls and events, as the JSON keys that the page reads. */
#pragma once

#include "xrayctl/views/web/history.h"

/* Release it with free(). */
struct listed_event *listed_event_make(struct names *names, struct process *process, uint32_t tid,
                                       const struct record_row *event, uint64_t serial);
/* Appends all keys of a call but its names, each after a comma. */
void report_call_keys(struct buffer *out, const struct slow_call *call);
/* Appends a JSON string in which the name's control characters are spelled out. Takes NULL. */
void report_put_name(struct buffer *out, const char *name);
