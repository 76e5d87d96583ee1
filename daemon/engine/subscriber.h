/*
 * A connection to subscribe.sock, and its bounded queue.
 *
 * When the queue is full, rows are dropped and counted, as overflow.h says. Other frames are never
 * dropped: if they alone outgrow the queue, the subscriber gets an error.
 */
#pragma once

#include "engine/feed.h"
#include "engine/overflow.h"

enum subscriber_phase {
    PHASE_ASKING,   /* Its request has not come yet. */
    PHASE_STARTING, /* Its frames are held back until processes are patched. */
    PHASE_STREAMING,
    PHASE_FINISHING, /* It waits for what processes have recorded so far. */
};

struct subscriber {
    struct peer peer;
    struct list link;
    struct buffer input;
    size_t input_charged_bytes;

    enum subscriber_phase phase;
    enum query_op op;
    enum query_view view;
    bool wants_finish;
    uint64_t awaited_serial;
    uint64_t awaited_tick;

    struct feed *feed;
    struct list feed_link;
    struct listing *listing;

    struct frame_counts counts;
    struct overflow overflow;
    uint64_t progress_tick;
};

struct subscriber *subscriber_new(struct engine *engine, const struct peer_identity *identity,
                                  void *owner);
void subscriber_free(struct subscriber *subscriber);

/* Sends the error as its last frame. It leaves its feed when the engine settles. */
void subscriber_fail(struct subscriber *subscriber, const char *code, const char *message,
                     size_t column);
/* The scratch frame is its last. */
void subscriber_end(struct subscriber *subscriber);
/* Leaves its feed or listing. */
void subscriber_detach(struct subscriber *subscriber);

void subscriber_send(struct subscriber *subscriber, struct chunk *chunk);
void subscriber_send_frame(struct subscriber *subscriber);
/* A NULL chunk is lost in any case. `rows` may be GAP_LOST_UNKNOWN; with 0 there is no gap. */
void subscriber_send_rows(struct subscriber *subscriber, struct chunk *chunk,
                          struct frame_origin origin, uint32_t tid, uint64_t rows);
void subscriber_send_gap(struct subscriber *subscriber, uint32_t proc, const struct gap *gap);
/* Send the gaps that an overflow holds back: all, or those of a process that is ending. */
void subscriber_flush_gaps(struct subscriber *subscriber);
void subscriber_flush_process_gaps(struct subscriber *subscriber, uint32_t proc);

bool subscriber_has_room(const struct subscriber *subscriber, uint32_t proc);
/* Whether it has so much unsent that what can wait should. */
bool subscriber_is_behind(const struct subscriber *subscriber);
void subscriber_count_pace(const struct subscriber *subscriber, struct feed_pace *pace);
/* Some of its output has been written. */
void subscriber_note_progress(struct subscriber *subscriber);
