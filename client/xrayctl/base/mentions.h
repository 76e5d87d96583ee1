/*
 * Makes a frame stand alone. Its rows mention functions, threads and event types by id, and a
 * reader that has missed the earlier frames needs their names.
 */
#pragma once

#include "proto/base/buffer.h"
#include "subscriber/catalog.h"

enum mention { MENTION_FUNCTION, MENTION_EVENT_TYPE, MENTION_THREAD };

typedef void mention_handler(void *context, enum mention kind, uint32_t id);

/* Calls `handler` for each id whose name the frame needs, maybe more than once. */
void mentions_visit(const struct frame *frame, mention_handler *handler, void *context);

/* The ids of one process that a reader has been told the names of. Zeroed, it has none. */
struct mentions {
    struct id_map told;
};

/*
 * Appends the `thread`, `event_type` and `names` frames that `frame` needs, and that are not told
 * yet. The rows of a `records` frame must be decoded.
 */
void mentions_explain(struct mentions *mentions, struct buffer *out, struct process *process,
                      const struct frame *frame);
/* Takes a `thread`, `event_type` or `names` frame, whose ids must then be told again. */
void mentions_renew(struct mentions *mentions, const struct frame *frame);
void mentions_release(struct mentions *mentions);

/*
 * Appends a `muted` frame for the functions that have been muted since that time, if there are
 * any. With `mentions`, their names come first.
 */
void mentions_repeat_mutings(struct mentions *mentions, struct buffer *out, struct process *process,
                             uint64_t since_ns);
