#include "engine/subscriber.h"

#include "engine/listing.h"

enum {
    /* A queue may always have this much, however much its user's other queues take. */
    QUEUE_FLOOR_BYTES = 256 << 10,
    /* Beyond a full queue, for the frames that are never dropped. */
    QUEUE_RESERVE_BYTES = 8 << 20,
    BEHIND_BYTES = 1 << 20,
    STALLED_TICKS = 1000 / ENGINE_TICK_MS,
    /* Gaps of further threads are merged for each process. */
    GAPS_BY_THREAD_MAX = 4096,
};

struct merged_gap {
    struct frame_origin origin;
    uint32_t tid;
    unsigned causes;
    uint64_t lost[GAP_CAUSE_COUNT];
};

struct subscriber *subscriber_new(struct engine *engine, const struct peer_identity *identity,
                                  void *owner)
{
    struct subscriber *subscriber = quota_alloc(NULL, sizeof *subscriber);
    peer_init(&subscriber->peer, engine, PEER_SUBSCRIBER, identity, owner);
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
    quota_map_release(quota, &subscriber->gaps);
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
        quota_map_release(&subscriber->peer.user->quota, &subscriber->gaps);
    }
    peer_log_failure(&subscriber->peer, message);
    frame_write_error(&subscriber->peer.engine->scratch.frame, code, message, column);
    subscriber_end(subscriber);
}

/* Queues may take half of a user's memory, and of the daemon's. The rest is for processes. */
static bool queue_fits(const struct subscriber *subscriber, size_t reserve_bytes)
{
    const struct peer *peer = &subscriber->peer;
    size_t bytes = peer->outbox.memory_bytes;
    if (peer->engine->limits.lossless)
        return true;
    return bytes < peer->engine->limits.queue_bytes + reserve_bytes &&
           (bytes < QUEUE_FLOOR_BYTES ||
            !user_memory_excess(peer->engine, peer->user, reserve_bytes > 0 ? 1 : 2));
}

void subscriber_send(struct subscriber *subscriber, struct chunk *chunk)
{
    if (subscriber->peer.done)
        return;
    if (queue_fits(subscriber, QUEUE_RESERVE_BYTES))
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

bool subscriber_has_room(const struct subscriber *subscriber)
{
    return !subscriber->peer.done && subscriber->resume_bytes == 0 && queue_fits(subscriber, 0);
}

static void lost_count(struct subscriber *subscriber, uint64_t lost)
{
    if (lost == GAP_LOST_UNKNOWN)
        return;
    subscriber->counts.lost += lost;
    subscriber->peer.engine->counters.rows_lost += lost;
}

static struct merged_gap *merged_gap_find(struct subscriber *subscriber, struct frame_origin origin,
                                          uint32_t tid)
{
    struct quota *quota = &subscriber->peer.user->quota;
    uint64_t key = (uint64_t)origin.proc << 32;
    if (subscriber->gaps.count >= GAPS_BY_THREAD_MAX && !id_map_get(&subscriber->gaps, key | tid))
        tid = GAP_ANY_THREAD;
    struct merged_gap *merged = id_map_get(&subscriber->gaps, key | tid);
    if (!merged) {
        merged = quota_alloc(quota, sizeof *merged);
        *merged = (struct merged_gap){.origin = origin, .tid = tid};
        quota_map_put(quota, &subscriber->gaps, key | tid, merged);
    }
    return merged;
}

static void gap_merge(struct subscriber *subscriber, uint32_t proc, const struct gap *gap)
{
    if (subscriber->resume_bytes == 0)
        subscriber->resume_bytes = subscriber->peer.outbox.memory_bytes / 2 + 1;
    struct merged_gap *merged =
        merged_gap_find(subscriber, (struct frame_origin){proc, gap->pid}, gap->tid);
    merged->causes |= 1U << gap->cause;
    if (__builtin_add_overflow(merged->lost[gap->cause], gap->lost, &merged->lost[gap->cause]))
        merged->lost[gap->cause] = GAP_LOST_UNKNOWN;
}

void subscriber_send_gap(struct subscriber *subscriber, uint32_t proc, const struct gap *gap)
{
    if (subscriber->peer.done)
        return;
    lost_count(subscriber, gap->lost);
    if (subscriber_has_room(subscriber)) {
        frame_write_gap(&subscriber->peer.engine->scratch.frame, proc, gap);
        peer_queue_frame(&subscriber->peer);
    } else {
        gap_merge(subscriber, proc, gap);
    }
}

void subscriber_send_rows(struct subscriber *subscriber, struct chunk *chunk,
                          struct frame_origin origin, uint32_t tid, uint64_t rows)
{
    if (chunk && subscriber_has_room(subscriber)) {
        peer_queue(&subscriber->peer, chunk);
        rows = rows == GAP_LOST_UNKNOWN ? 0 : rows;
        subscriber->counts.delivered += rows;
        subscriber->peer.engine->counters.rows_delivered += rows;
    } else if (rows > 0) {
        struct gap gap = {
            .pid = origin.pid, .tid = tid, .lost = rows, .cause = GAP_SUBSCRIBER_OVERFLOW};
        subscriber_send_gap(subscriber, origin.proc, &gap);
    }
}

static void merged_gap_write(const struct merged_gap *merged, struct buffer *out)
{
    for (unsigned cause = 0; cause < GAP_CAUSE_COUNT; cause++) {
        struct gap gap = {.pid = merged->origin.pid,
                          .tid = merged->tid,
                          .lost = merged->lost[cause],
                          .cause = cause};
        if (merged->causes & 1U << cause)
            frame_write_gap(out, merged->origin.proc, &gap);
    }
}

void subscriber_flush_gaps(struct subscriber *subscriber)
{
    if (subscriber->gaps.count == 0)
        return;
    for (size_t i = 0; i < subscriber->gaps.capacity; i++)
        if (subscriber->gaps.slots[i].value)
            merged_gap_write(subscriber->gaps.slots[i].value,
                             &subscriber->peer.engine->scratch.frame);
    peer_queue_frame(&subscriber->peer);
    quota_map_release(&subscriber->peer.user->quota, &subscriber->gaps);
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
    if (subscriber->peer.outbox.memory_bytes < subscriber->resume_bytes) {
        subscriber->resume_bytes = 0;
        subscriber_flush_gaps(subscriber);
    }
}
