/* Gives meaning to the payload of a described event, with no allocation per event. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/trace/record.h"

/* With a frame's own levels around it, a value fits the 32 levels of msgpack-c's unpacker. */
enum { PAYLOAD_DEPTH_MAX = 24 };

/*
 * Appends the payload's value to `out` as one msgpack value that any unpacker takes: strings
 * are UTF-8, map keys are strings, and nesting is limited. Returns false, and appends nothing,
 * if the payload does not parse or the encoding is ENCODING_BYTES.
 */
bool payload_decode(enum event_encoding encoding, const void *data, size_t size,
                    struct buffer *out);
