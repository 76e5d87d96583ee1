/* Turns records and calls into the frames that subscribers get. Each function appends to `out`. */
#pragma once

#include "daemon/analysis/workspace.h"

/*
 * Both write one frame, from the first of `picks` on, and return how many rows it has: all of
 * them, unless the frame became full. Events are decoded as the process has described them.
 */
size_t encode_records(const struct row_context *context, const struct record_batch *batch,
                      struct picks picks, struct buffer *out);
size_t encode_calls(const struct row_context *context, const struct call_batch *batch,
                    struct picks picks, struct buffer *out);
/* A `usual` frame, whose one call stands for `count`. */
void encode_usual(const struct row_context *context, const struct call_batch *batch,
                  const struct call *call, uint64_t count, struct buffer *out);
/* Writes one row, and leaves an event undecoded. */
void encode_record(const struct row_context *context, const struct record_batch *batch,
                   const struct record *record, struct buffer *out);
/* Appends a `records` frame of one of the batch's events. */
void encode_call_event(const struct row_context *context, const struct call_batch *batch,
                       const struct call_event *event, struct buffer *out);
/* A `paths` frame. */
void encode_paths(const struct row_context *context, const struct call_tree *tree,
                  struct buffer *out);
