/*
 * Slow calls that wait to see whether `explain` prints a call around them.
 *
 * A slow call inside another is normally shown only in that one's tree. But the outer call ends
 * later, and by then the filter may reject it. So the inner call is encoded
 * and *held*. It is dropped if a call around it is sent, and sent itself once none can be.
 */
#pragma once

#include "daemon/publish/observation.h"

/* A call, and the outermost explained call around it, which may be the call itself. */
struct nesting {
    uint64_t outermost_key; /* See call_key(). */
    uint64_t start_tsc;
};

struct held_call {
    struct nesting nesting;
    uint64_t since_ms;
    struct buffer frame;
    struct frame_rows rows;
};

/* Zero it, and set `observation`. */
struct held_calls {
    struct observation *observation;
    struct held_call *calls; /* In the order in which they ended. */
    size_t count;
    size_t capacity;
    size_t frame_bytes; /* Charged to the process. */
};

/* Takes the call's frame. If too much is held, all of it is sent. */
void held_calls_add(struct held_calls *held, struct held_call call);
/* Drops those inside a call that is being sent or held. */
void held_calls_drop_inside(struct held_calls *held, struct nesting outer);
/* Sends those whose outermost call has ended in this batch. */
void held_calls_send_ended(struct held_calls *held, const struct call_batch *batch);
/* Sends those that have been held since before `ms`. */
void held_calls_send_older(struct held_calls *held, uint64_t ms);
void held_calls_release(struct held_calls *held);
