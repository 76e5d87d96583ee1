#include "send/streams.h"

#include <string.h>

#include "record/slots.h"
#include "send/event_types.h"
#include "send/threads.h"

enum {
    /* Room is given back in pieces of this size, also in the middle of a message. */
    RELEASE_BYTES = 256 << 10,
    /*
     * A thread that took this long to fill a piece gets fresh pages each lap, so that it holds
     * little memory. For a faster one the page faults would cost too much.
     */
    SLOW_PIECE_MS = 10,
    BACKOFF_MAX_MS = 512,
};

/* One slot, during one pass. */
struct visit {
    struct streams *streams;
    struct link *link;
    uint32_t slot;
    struct stream *stream;
    struct ring *ring;
    uint64_t now_ms;
};

static bool backoff_is_due(struct backoff *backoff, uint64_t now_ms)
{
    if (now_ms < backoff->due_ms)
        return false;
    if (backoff->interval_ms < BACKOFF_MAX_MS)
        backoff->interval_ms = backoff->interval_ms ? 2 * backoff->interval_ms : 1;
    backoff->due_ms = now_ms + backoff->interval_ms;
    return true;
}

static void stream_send_name(const struct visit *visit, const char name[THREAD_NAME_BYTES])
{
    memcpy(visit->stream->name, name, THREAD_NAME_BYTES);
    struct ingest_slot body = {.slot = visit->slot};
    link_send_body(visit->link, INGEST_THREAD_NAME, &body, sizeof body, name);
}

/* Threads are often named just after their first call. */
static void stream_check_name(const struct visit *visit)
{
    char name[THREAD_NAME_BYTES] = "";
    if (descriptors_are_isolated() && backoff_is_due(&visit->stream->name_check, visit->now_ms) &&
        thread_read_name(visit->ring->tid, name) && strcmp(name, visit->stream->name) != 0)
        stream_send_name(visit, name);
}

static void stream_announce(const struct visit *visit)
{
    const struct ring *ring = visit->ring;
    *visit->stream = (struct stream){
        .epoch = visit->streams->epoch,
        .sent = ring->start,
        .dropped = ring->dropped_at_start,
        .released = ring->start,
        .released_ms = visit->now_ms,
    };
    struct ingest_thread body = {visit->slot, (uint32_t)ring->tid, ring->start,
                                 ring->dropped_at_start};
    link_send_body(visit->link, INGEST_THREAD, &body, sizeof body, NULL);
    stream_send_name(visit, ring->thread_name);
}

static void stream_release(const struct visit *visit)
{
    struct stream *stream = visit->stream;
    if (stream->sent - stream->released < RELEASE_BYTES)
        return;
    uint64_t position = page_floor(stream->sent);
    if (visit->now_ms - stream->released_ms >= SLOW_PIECE_MS)
        ring_discard(visit->ring, stream->released, position);
    ring_release(visit->ring, position);
    stream->released = position;
    stream->released_ms = visit->now_ms;
}

/* Points `parts` at the next piece before `head`, which may wrap, and counts it as sent. */
static void stream_take_piece(const struct visit *visit, uint64_t head, struct iovec parts[2])
{
    uint64_t sent = visit->stream->sent;
    size_t size_bytes = head - sent < RELEASE_BYTES ? head - sent : RELEASE_BYTES;
    size_t offset = sent % RING_BYTES;
    size_t first_bytes = size_bytes < RING_BYTES - offset ? size_bytes : RING_BYTES - offset;
    parts[0] = (struct iovec){visit->ring->bytes + offset, first_bytes};
    parts[1] = (struct iovec){visit->ring->bytes, size_bytes - first_bytes};
    visit->stream->sent += size_bytes;
}

static void stream_send_data(const struct visit *visit, uint64_t head, uint64_t dropped)
{
    struct stream *stream = visit->stream;
    struct ingest_data body = {.slot = visit->slot, .dropped = dropped};
    struct message message = {.type = INGEST_DATA, .parts = {{&body, sizeof body}}};
    stream_take_piece(visit, head, &message.parts[1]);
    message.more_bytes = head - stream->sent;
    link_send(visit->link, &message);
    stream_release(visit);
    while (stream->sent < head && link_is_up(visit->link)) {
        struct iovec parts[2];
        stream_take_piece(visit, head, parts);
        link_send_more(visit->link, parts);
        stream_release(visit);
    }
    stream->dropped = dropped;
}

static bool stream_drain(const struct visit *visit)
{
    if (atomic_load(&visit->ring->epoch) != visit->streams->epoch)
        return false;
    if (visit->stream->epoch != visit->streams->epoch)
        stream_announce(visit);

    /* In this order, all that was recorded before those drops is in the message. */
    uint64_t dropped = atomic_load(&visit->ring->dropped);
    uint64_t head = atomic_load(&visit->ring->head);
    if (head <= visit->stream->sent && dropped == visit->stream->dropped)
        return false;
    /* A drop can come between the start of a stream and its first records. */
    if (head == visit->ring->start || head < visit->stream->sent)
        return false;
    event_types_send(visit->link, &visit->streams->event_types_sent);
    stream_check_name(visit);
    stream_send_data(visit, head, dropped);
    return true;
}

static void stream_check_life(const struct visit *visit)
{
    if (!backoff_is_due(&visit->stream->life_check, visit->now_ms) ||
        !thread_has_ended(visit->ring->tid))
        return;
    stream_drain(visit);
    if (visit->stream->epoch == visit->streams->epoch) {
        struct ingest_slot body = {.slot = visit->slot};
        link_send_body(visit->link, INGEST_THREAD_END, &body, sizeof body, NULL);
    }
    *visit->stream = (struct stream){0};
    slots_free(visit->slot);
}

bool streams_drain(struct streams *streams, struct link *link)
{
    struct visit visit = {.streams = streams, .link = link, .now_ms = clock_monotonic_ms()};
    bool sent = false;
    /* Also with no record to send, since the first event of a type may be a dying word. */
    event_types_send(link, &streams->event_types_sent);
    for (uint32_t used = slots_used(); visit.slot < used && link_is_up(link); visit.slot++) {
        struct recorder *recorder = slots_recorder(visit.slot);
        if (!recorder)
            continue;
        visit.ring = &recorder->ring;
        visit.stream = &streams->list[visit.slot];
        if (stream_drain(&visit)) {
            visit.stream->life_check = (struct backoff){0};
            sent = true;
        } else {
            stream_check_life(&visit);
        }
    }
    return sent;
}

bool streams_are_behind(const struct streams *streams, uint64_t by_bytes)
{
    for (uint32_t slot = 0; slot < slots_used(); slot++) {
        struct recorder *recorder = slots_recorder(slot);
        const struct stream *stream = &streams->list[slot];
        if (recorder && atomic_load(&recorder->ring.epoch) == streams->epoch &&
            (stream->epoch != streams->epoch ||
             atomic_load(&recorder->ring.head) >= stream->sent + by_bytes))
            return true;
    }
    return false;
}

void streams_discard(void)
{
    for (uint32_t slot = 0; slot < slots_used(); slot++) {
        struct recorder *recorder = slots_recorder(slot);
        if (recorder)
            ring_discard(&recorder->ring, 0, RING_BYTES);
    }
}

void streams_forget(struct streams *streams)
{
    memset(streams->list, 0, slots_used() * sizeof *streams->list);
}
