/* The rows of xrayctl's JSON Lines, as docs/xrayctl.md gives them. */
#pragma once

#include "xrayctl/base/json.h"

/* The row for a `subscribed`, `process`, `gap` or `muted` frame. `process` may be NULL. */
void json_row_notice(struct buffer *out, struct process *process, const struct frame *frame);
/* The row for one of a `calls` frame's. */
void json_row_call(struct buffer *out, struct process *process, const struct frame *frame,
                   const struct call_row *call);
/* The rows for those of a `records` frame from `first` on. Stops after some; returns the next. */
size_t json_rows_records(struct buffer *out, struct process *process, const struct frame *frame,
                         size_t first);
