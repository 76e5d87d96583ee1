/*
 * The bounded queue of one connection to subscribe.sock.
 *
 * When the queue is full, rows are dropped and counted, as overflow.h says. Other frames are never
 * dropped: if they alone outgrow the queue, the subscriber gets an error.
 */
#pragma once

#include "daemon/base/peer.h"
#include "daemon/ingest/observer.h"
#include "daemon/publish/overflow.h"
#include "proto/frames/frames.h"

struct subscriber {
    struct peer peer;
    struct overflow overflow;
    uint64_t progress_tick;        /* When it last read. */
    uint64_t lost[GAP_UNIT_COUNT]; /* What its gaps have counted. */
    bool wants_finish;

    struct subscription *subscription; /* Or NULL. */
    struct list recipient_link;
};

/* The rows of one frame, as a gap would report them if the frame were dropped. */
struct frame_rows {
    struct frame_origin origin;
    uint32_t tid;
    uint64_t count; /* May be GAP_LOST_UNKNOWN. With 0 there would be no gap. */
    enum gap_unit unit;
};

void subscriber_init(struct subscriber *subscriber, struct daemon_state *daemon,
                     const struct peer_identity *identity, void *owner);
void subscriber_release(struct subscriber *subscriber);

/* Has it finish in its next turn. */
void subscriber_ask_finish(struct subscriber *subscriber);
/* Takes the buffer's content as its last frame. It leaves its subscription in its next turn. */
void subscriber_end(struct subscriber *subscriber, struct buffer *last);
/* Ends it with an error. */
void subscriber_fail(struct subscriber *subscriber, const char *code, const char *message,
                     size_t column);

/* Frames that are never dropped. The second takes the buffer's content. */
void subscriber_send(struct subscriber *subscriber, struct chunk *chunk);
void subscriber_send_buffer(struct subscriber *subscriber, struct buffer *frames);
/* A full queue makes a gap of them. So does a NULL chunk. */
void subscriber_send_rows(struct subscriber *subscriber, struct chunk *chunk,
                          const struct frame_rows *rows);
void subscriber_send_gap(struct subscriber *subscriber, uint32_t proc, const struct gap *gap);
/* Send the gaps that an overflow holds back: all, or those of a process that is ending. */
void subscriber_flush_gaps(struct subscriber *subscriber);
void subscriber_flush_process_gaps(struct subscriber *subscriber, uint32_t proc);

bool subscriber_has_room(const struct subscriber *subscriber, uint32_t proc);
/* Whether it has so much unsent that what can wait should. */
bool subscriber_is_behind(const struct subscriber *subscriber);
void subscriber_count_pace(const struct subscriber *subscriber, struct pace *pace);
/* Some of its output has been written. */
void subscriber_note_progress(struct subscriber *subscriber);

/* What has become of its rows, which are of that unit. */
struct frame_counts subscriber_counts(const struct subscriber *subscriber, enum gap_unit unit);
