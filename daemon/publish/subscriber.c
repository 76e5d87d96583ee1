#include "daemon/publish/subscriber.h"

enum {
    /* A queue may always have this much, however much its user's other queues take. */
    QUEUE_FLOOR_BYTES = 256 << 10,
    /* While memory is short, all queues may still divide this fraction of it evenly. */
    QUEUE_FAIR_FRACTION = 8,
    /* Beyond a full queue, for the frames that are never dropped. */
    QUEUE_RESERVE_BYTES = 8 << 20,
    BEHIND_BYTES = 1 << 20,
    STALLED_TICKS = 1000 / ENGINE_TICK_MS,
};

void subscriber_init(struct subscriber *subscriber, struct daemon_state *daemon,
                     const struct peer_identity *identity, void *owner)
{
    *subscriber = (struct subscriber){0};
    peer_init(&subscriber->peer, daemon, PEER_SUBSCRIBER, identity, owner);
    subscriber->overflow.quota = &subscriber->peer.user->quota;
    list_init(&subscriber->recipient_link);
}

void subscriber_release(struct subscriber *subscriber)
{
    overflow_end(&subscriber->overflow);
    peer_release(&subscriber->peer);
}

void subscriber_ask_finish(struct subscriber *subscriber)
{
    subscriber->wants_finish = true;
    peer_mark_pending(&subscriber->peer);
}

void subscriber_end(struct subscriber *subscriber, struct buffer *last)
{
    subscriber_flush_gaps(subscriber);
    peer_queue_buffer(&subscriber->peer, last);
    subscriber->peer.done = true;
    peer_mark_pending(&subscriber->peer);
    peer_mark_changed(&subscriber->peer);
}

void subscriber_fail(struct subscriber *subscriber, const char *code, const char *message,
                     size_t column)
{
    if (subscriber->peer.done)
        return;
    /* The first reply is `subscribed` or `error`. */
    if (subscriber->peer.holds_output) {
        outbox_release(&subscriber->peer.outbox);
        overflow_end(&subscriber->overflow);
    }
    peer_log_failure(&subscriber->peer, message);
    struct buffer out = {0};
    frame_write_error(&out, code, message, column);
    subscriber_end(subscriber, &out);
}

static size_t queue_fair_bytes(const struct peer *peer)
{
    const struct daemon_state *daemon = peer->daemon;
    size_t of_user = daemon->limits.user_memory_bytes / peer->user->peer_counts[PEER_SUBSCRIBER];
    size_t of_all = daemon->limits.total_memory_bytes / daemon->peer_counts[PEER_SUBSCRIBER];
    return (of_user < of_all ? of_user : of_all) / QUEUE_FAIR_FRACTION;
}

/* Long queues stop at half of a user's memory, or the daemon's, to leave some for others. */
static bool queue_takes_rows(const struct peer *peer)
{
    const struct limits *limits = &peer->daemon->limits;
    size_t bytes = peer->outbox.memory_bytes;
    if (limits->lossless)
        return true;
    return bytes < overflow_threshold_bytes(limits->queue_bytes) &&
           (bytes < QUEUE_FLOOR_BYTES ||
            !user_memory_excess(peer->user, bytes < queue_fair_bytes(peer) ? 1 : 2));
}

static bool queue_takes_frames(const struct peer *peer)
{
    const struct limits *limits = &peer->daemon->limits;
    size_t bytes = peer->outbox.memory_bytes;
    if (limits->lossless)
        return true;
    return bytes < limits->queue_bytes + QUEUE_RESERVE_BYTES &&
           (bytes < QUEUE_FLOOR_BYTES || !user_memory_excess(peer->user, 1));
}

void subscriber_send(struct subscriber *subscriber, struct chunk *chunk)
{
    if (subscriber->peer.done)
        return;
    if (queue_takes_frames(&subscriber->peer))
        peer_queue(&subscriber->peer, chunk);
    else
        subscriber_fail(subscriber, "limit",
                        "the subscriber is so far behind that even names and gap reports outgrew "
                        "its queue; read faster, or raise queue_size",
                        0);
}

void subscriber_send_buffer(struct subscriber *subscriber, struct buffer *frames)
{
    struct chunk *chunk = chunk_take(frames);
    subscriber_send(subscriber, chunk);
    chunk_release(chunk);
}

bool subscriber_has_room(const struct subscriber *subscriber, uint32_t proc)
{
    const struct overflow *overflow = &subscriber->overflow;
    return !subscriber->peer.done &&
           (!overflow_is_on(overflow) || overflow_has_room(overflow, proc));
}

/* Only if it has room. */
static void room_take(struct subscriber *subscriber, uint32_t proc, struct chunk *chunk)
{
    struct peer *peer = &subscriber->peer;
    size_t before_bytes = peer->outbox.memory_bytes;
    peer_queue(peer, chunk);
    if (overflow_is_on(&subscriber->overflow))
        overflow_take_room(&subscriber->overflow, proc, peer->outbox.memory_bytes - before_bytes);
    else if (!queue_takes_rows(peer))
        overflow_begin(&subscriber->overflow, peer->outbox.memory_bytes);
}

void subscriber_send_gap(struct subscriber *subscriber, uint32_t proc, const struct gap *gap)
{
    if (subscriber->peer.done)
        return;
    if (gap->lost != GAP_LOST_UNKNOWN) {
        subscriber->lost[gap->unit] += gap->lost;
        subscriber->peer.counters[COUNTER_ROWS_LOST] += gap->lost;
    }
    if (!subscriber_has_room(subscriber, proc)) {
        overflow_merge_gap(&subscriber->overflow, proc, gap);
        return;
    }
    struct buffer out = {0};
    frame_write_gap(&out, proc, gap);
    struct chunk *chunk = chunk_take(&out);
    room_take(subscriber, proc, chunk);
    chunk_release(chunk);
}

void subscriber_send_rows(struct subscriber *subscriber, struct chunk *chunk,
                          const struct frame_rows *rows)
{
    if (chunk && subscriber_has_room(subscriber, rows->origin.proc)) {
        room_take(subscriber, rows->origin.proc, chunk);
        if (rows->count != GAP_LOST_UNKNOWN)
            subscriber->peer.counters[COUNTER_ROWS_DELIVERED] += rows->count;
    } else if (rows->count > 0) {
        struct gap gap = {.pid = rows->origin.pid,
                          .tid = rows->tid,
                          .lost = rows->count,
                          .cause = GAP_SUBSCRIBER_OVERFLOW,
                          .unit = rows->unit};
        subscriber_send_gap(subscriber, rows->origin.proc, &gap);
    }
}

void subscriber_flush_gaps(struct subscriber *subscriber)
{
    struct buffer out = {0};
    overflow_write_all_gaps(&subscriber->overflow, &out);
    peer_queue_buffer(&subscriber->peer, &out);
}

void subscriber_flush_process_gaps(struct subscriber *subscriber, uint32_t proc)
{
    struct buffer out = {0};
    overflow_write_gaps(&subscriber->overflow, proc, &out);
    peer_queue_buffer(&subscriber->peer, &out);
}

bool subscriber_is_behind(const struct subscriber *subscriber)
{
    size_t bytes = subscriber->peer.outbox.memory_bytes;
    return bytes >= BEHIND_BYTES || bytes >= subscriber->peer.daemon->limits.queue_bytes / 4;
}

void subscriber_count_pace(const struct subscriber *subscriber, struct pace *pace)
{
    if (subscriber->peer.done || subscriber->peer.holds_output)
        return;
    if (!subscriber_is_behind(subscriber))
        pace->keeping_up++;
    else if (subscriber->peer.daemon->ticks - subscriber->progress_tick < STALLED_TICKS)
        pace->behind++;
    else
        pace->stalled++;
}

void subscriber_note_progress(struct subscriber *subscriber)
{
    subscriber->progress_tick = subscriber->peer.daemon->ticks;
    if (subscriber->peer.outbox.memory_bytes < subscriber->overflow.resume_bytes) {
        subscriber_flush_gaps(subscriber);
        overflow_end(&subscriber->overflow);
    }
}

struct frame_counts subscriber_counts(const struct subscriber *subscriber, enum gap_unit unit)
{
    uint64_t records = subscriber->lost[GAP_RECORDS];
    uint64_t calls = subscriber->lost[GAP_CALLS];
    return (struct frame_counts){
        .delivered = subscriber->peer.counters[COUNTER_ROWS_DELIVERED],
        .filtered = subscriber->peer.counters[COUNTER_ROWS_FILTERED],
        /* A call is an entry and an exit. */
        .lost = unit == GAP_CALLS ? calls + records / 2 + records % 2 : records,
        .lost_records = records,
        .lost_calls = calls,
    };
}
