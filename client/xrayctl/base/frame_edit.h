/* Frames that xrayctl makes or changes itself. Each function exits when out of memory. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/frames/frame_reader.h"

/* A reader that holds a copy of these bytes. */
struct frame_reader *frame_reader_of(const void *bytes, size_t size);

/* Appends a gap that is about no process. `lost` may be GAP_LOST_UNKNOWN. */
void frame_write_source_gap(struct buffer *out, enum gap_cause cause, uint64_t lost,
                            enum gap_unit unit);

/*
 * Appends the bytes of a `records` or `calls` frame, with those of its first `frame->count` rows
 * that `keep` marks, or all of these if it is NULL. Returns false if the frame is malformed.
 */
bool frame_write_rows(struct buffer *out, const struct frame *frame, const bool *keep);

/* Appends a `calls` frame again, with `causes[i]`, where that is not empty, packed into row `i`. */
void frame_write_with_causes(struct buffer *out, const struct frame *frame,
                             const struct buffer *causes);
