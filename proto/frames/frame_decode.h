/* From msgpack-c's objects to typed frames. The inner half of frame_reader.h, and only for it. */
#pragma once

#include "proto/frames/frame_reader.h"

/* A fault is sticky: decoding goes on with empty values, and the caller checks once. */
struct frame_decoder {
    msgpack_zone zone; /* Holds all that a decoded frame points to. */
    char fault[128];   /* Empty if there is none. */
};

void frame_decoder_fail(struct frame_decoder *decoder, const char *what, const char *problem);

/* Fills in all but the bytes, and the rows of `records`. Returns the frame's `rows`, or nil. */
const msgpack_object *frame_decode(struct frame_decoder *decoder, const msgpack_object *map,
                                   struct frame *frame);

/* Returns false for a row to leave out. */
bool frame_decode_record(struct frame_decoder *decoder, const msgpack_object *object,
                         struct record_row *row);
const struct record_row *frame_decode_records(struct frame_decoder *decoder,
                                              const msgpack_object *rows, size_t *count);
