#include "engine/subscriber.h"

#include "engine/listing.h"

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

struct subscriber *subscriber_new(struct engine *engine, const struct peer_identity *identity,
                                  void *owner)
{
    struct subscriber *subscriber = quota_alloc(NULL, sizeof *subscriber);
    peer_init(&subscriber->peer, engine, PEER_SUBSCRIBER, identity, owner);
    subscriber->overflow.quota = &subscriber->peer.user->quota;
    list_init(&subscriber->link);
    list_init(&subscriber->feed_link);
    list_append(&engine->subscribers, &subscriber->link);
    return subscriber;
}

void subscriber_detach(struct subscriber *subscriber)
{
    if (subscriber->feed)
        feed_leave(subscriber);
    if (subscriber->listing)
        listing_free(subscriber->listing);
    subscriber->listing = NULL;
}

void subscriber_free(struct subscriber *subscriber)
{
    struct quota *quota = &subscriber->peer.user->quota;
    subscriber_detach(subscriber);
    list_remove(&subscriber->link);
    overflow_end(&subscriber->overflow);
    buffer_release(&subscriber->input);
    quota_set(quota, &subscriber->input_charged_bytes, 0);
    peer_release(&subscriber->peer);
    quota_free(NULL, subscriber);
}

static void last_chunk_send(struct subscriber *subscriber, struct chunk *last)
{
    subscriber_flush_gaps(subscriber);
    peer_queue(&subscriber->peer, last);
    chunk_release(last);
    subscriber->peer.done = true;
    peer_mark_pending(&subscriber->peer);
    peer_mark_changed(&subscriber->peer);
}

void subscriber_end(struct subscriber *subscriber)
{
    last_chunk_send(subscriber, chunk_take(&subscriber->peer.engine->scratch.frame));
}

void subscriber_fail(struct subscriber *subscriber, const char *code, const char *message,
                     size_t column)
{
    if (subscriber->peer.done)
        return;
    /* The first reply is `subscribed` or `error`. */
    if (subscriber->phase == PHASE_STARTING) {
        outbox_release(&subscriber->peer.outbox);
        overflow_end(&subscriber->overflow);
    }
    peer_log_failure(&subscriber->peer, message);
    frame_write_error(&subscriber->peer.engine->scratch.frame, code, message, column);
    subscriber_end(subscriber);
}

static size_t queue_fair_bytes(const struct peer *peer)
{
    const struct engine *engine = peer->engine;
    size_t of_user = engine->limits.user_memory_bytes / peer->user->peers[PEER_SUBSCRIBER];
    size_t of_all = engine->limits.total_memory_bytes / engine->peers[PEER_SUBSCRIBER];
    return (of_user < of_all ? of_user : of_all) / QUEUE_FAIR_FRACTION;
}

/* Long queues stop growing at half of a user's memory, or the daemon's, to leave some for others.
 */
static bool queue_takes_rows(const struct peer *peer)
{
    const struct limits *limits = &peer->engine->limits;
    size_t bytes = peer->outbox.memory_bytes;
    if (limits->lossless)
        return true;
    return bytes < overflow_threshold_bytes(limits->queue_bytes) &&
           (bytes < QUEUE_FLOOR_BYTES ||
            !user_memory_excess(peer->engine, peer->user, bytes < queue_fair_bytes(peer) ? 1 : 2));
}

static bool queue_takes_frames(const struct peer *peer)
{
    const struct limits *limits = &peer->engine->limits;
    size_t bytes = peer->outbox.memory_bytes;
    if (limits->lossless)
        return true;
    return bytes < limits->queue_bytes + QUEUE_RESERVE_BYTES &&
           (bytes < QUEUE_FLOOR_BYTES || !user_memory_excess(peer->engine, peer->user, 1));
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

void subscriber_send_frame(struct subscriber *subscriber)
{
    struct chunk *chunk = chunk_take(&subscriber->peer.engine->scratch.frame);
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

static void lost_count(struct subscriber *subscriber, uint64_t lost)
{
    if (lost == GAP_LOST_UNKNOWN)
        return;
    subscriber->counts.lost += lost;
    subscriber->peer.engine->counters.rows_lost += lost;
}

void subscriber_send_gap(struct subscriber *subscriber, uint32_t proc, const struct gap *gap)
{
    if (subscriber->peer.done)
        return;
    lost_count(subscriber, gap->lost);
    if (!subscriber_has_room(subscriber, proc)) {
        overflow_merge_gap(&subscriber->overflow, proc, gap);
        return;
    }
    struct buffer *frame = &subscriber->peer.engine->scratch.frame;
    frame_write_gap(frame, proc, gap);
    struct chunk *chunk = chunk_take(frame);
    room_take(subscriber, proc, chunk);
    chunk_release(chunk);
}

void subscriber_send_rows(struct subscriber *subscriber, struct chunk *chunk,
                          struct frame_origin origin, uint32_t tid, uint64_t rows)
{
    if (chunk && subscriber_has_room(subscriber, origin.proc)) {
        room_take(subscriber, origin.proc, chunk);
        rows = rows == GAP_LOST_UNKNOWN ? 0 : rows;
        subscriber->counts.delivered += rows;
        subscriber->peer.engine->counters.rows_delivered += rows;
    } else if (rows > 0) {
        struct gap gap = {
            .pid = origin.pid, .tid = tid, .lost = rows, .cause = GAP_SUBSCRIBER_OVERFLOW};
        subscriber_send_gap(subscriber, origin.proc, &gap);
    }
}

static void gaps_queue(struct subscriber *subscriber)
{
    if (subscriber->peer.engine->scratch.frame.size > 0)
        peer_queue_frame(&subscriber->peer);
}

void subscriber_flush_gaps(struct subscriber *subscriber)
{
    overflow_write_all_gaps(&subscriber->overflow, &subscriber->peer.engine->scratch.frame);
    gaps_queue(subscriber);
}

void subscriber_flush_process_gaps(struct subscriber *subscriber, uint32_t proc)
{
    overflow_write_gaps(&subscriber->overflow, proc, &subscriber->peer.engine->scratch.frame);
    gaps_queue(subscriber);
}

bool subscriber_is_behind(const struct subscriber *subscriber)
{
    size_t bytes = subscriber->peer.outbox.memory_bytes;
    return bytes >= BEHIND_BYTES || bytes >= subscriber->peer.engine->limits.queue_bytes / 4;
}

void subscriber_count_pace(const struct subscriber *subscriber, struct feed_pace *pace)
{
    if (subscriber->peer.done || subscriber->phase == PHASE_STARTING)
        return;
    if (!subscriber_is_behind(subscriber))
        pace->keeping_up++;
    else if (subscriber->peer.engine->ticks - subscriber->progress_tick < STALLED_TICKS)
        pace->behind++;
    else
        pace->stalled++;
}

void subscriber_note_progress(struct subscriber *subscriber)
{
    subscriber->progress_tick = subscriber->peer.engine->ticks;
    if (subscriber->peer.outbox.memory_bytes < subscriber->overflow.resume_bytes) {
        subscriber_flush_gaps(subscriber);
        overflow_end(&subscriber->overflow);
    }
}
