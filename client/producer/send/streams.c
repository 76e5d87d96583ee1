#include "producer/send/streams.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "producer/base/confinement.h"
#include "producer/base/text.h"
#include "producer/record/recorder.h"
#include "producer/send/event_types.h"
#include "producer/send/scheduler.h"

enum {
    BACKOFF_MAX_MS = 512,
    /* A thread that ended inside a record leaves its binding busy. */
    ABANDONED_MS = 5000,
    /* A new thread waits this long for another to end, before its records are dropped. */
    CROWDED_MS = 2000,
};

/* Something that is looked at soon at first, then less and less often. */
struct backoff {
    uint64_t due_ms;
    uint32_t interval_ms;
};

/* How far one recorder's ring has been sent. All zeroes until the daemon is told of it. */
struct stream {
    uint64_t sent;
    uint64_t dropped;
    uint64_t ended_ms;
    struct backoff life_check;
    struct backoff name_check;
    struct scheduler_account account;
    char name[THREAD_NAME_BYTES];
};

/* One stream, during one pass. */
struct visit {
    struct streams *streams;
    struct link *link;
    uint64_t now_ms;
    uint32_t index;
    struct stream *stream;
    struct recorder *recorder;
    struct binding *binding;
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

/* False if the recorder is not in use. */
static bool visit_move(struct visit *visit, uint32_t index)
{
    const struct arena *arena = visit->streams->arena;
    visit->index = index;
    if (index >= atomic_load(&arena->recorders_used))
        return false;
    visit->recorder = recorder_at(arena, index);
    visit->stream = (struct stream *)visit->streams->list.bytes + index;
    visit->binding = atomic_load(&visit->recorder->binding);
    return visit->binding != NULL;
}

/* Moves to the first recorder in use from `index` on. */
static bool visit_find(struct visit *visit)
{
    for (; visit->index < atomic_load(&visit->streams->arena->recorders_used); visit->index++) {
        if (visit_move(visit, visit->index))
            return true;
    }
    return false;
}

/* Threads are often named just after their first call. */
static void stream_check_name(const struct visit *visit)
{
    if (!backoff_is_due(&visit->stream->name_check, visit->now_ms))
        return;
    char *name =
        (char *)confinement_read_thread_file(&visit->streams->text, visit->binding->tid, "comm");
    char *end = name ? strrchr(name, '\n') : NULL;
    if (!end)
        return;
    *end = '\0';
    if (strcmp(name, visit->stream->name) == 0)
        return;
    text_format(visit->stream->name, sizeof visit->stream->name, "%s", name);
    struct ingest_slot body = {.slot = visit->index};
    link_send_body(visit->link, INGEST_THREAD_NAME, &body, sizeof body, name);
}

/* Whoever asks for a descriptor's owner gets the id that it has in their own pid namespace. */
static int descriptor_owned_by(int tid)
{
    if (tid == kernel_pid() || !confinement_is_unchanged())
        return -1;
    int fd = (int)KERNEL(socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct f_owner_ex owner = {F_OWNER_TID, tid};
    if (KERNEL(fcntl, fd, F_SETOWN_EX, &owner) != 0)
        kernel_close(&fd);
    return fd;
}

static void stream_announce(const struct visit *visit)
{
    const struct ring *ring = &visit->recorder->ring;
    *visit->stream = (struct stream){.sent = ring->start, .dropped = ring->dropped_at_start};
    struct ingest_thread body = {visit->index, (uint32_t)visit->binding->tid, ring->start,
                                 ring->dropped_at_start};
    int fd = visit->streams->passes_threads ? descriptor_owned_by(visit->binding->tid) : -1;
    link_send(visit->link, &(struct message){.type = INGEST_THREAD,
                                             .parts = {{&body, sizeof body}},
                                             .fds = {fd},
                                             .fd_count = fd >= 0});
    kernel_close(&fd);
}

/* The daemon needs this before the notes of those waits. */
static void stream_explain_waits(const struct visit *visit)
{
    struct scheduler_account *account = &visit->stream->account;
    const struct waiting *waiting = &visit->recorder->waiting;
    if (!scheduler_has_news(account, waiting))
        return;
    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    struct ingest_waits body = {
        .slot = visit->index,
        .group = scheduler_read(account, &visit->streams->text, visit->binding->tid, waiting)};
    visit->streams->lookup_ns += clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
    if (body.group.off_cpu_ns > 0)
        link_send_body(visit->link, INGEST_WAITS, &body, sizeof body, NULL);
}

/* Points `parts` at the next chunks before `head`, counts them as sent, and returns how many. */
static size_t stream_take_chunks(const struct visit *visit, uint64_t head, struct iovec *parts)
{
    uint64_t *sent = &visit->stream->sent;
    size_t count = 0;
    for (; count < MESSAGE_PARTS_MAX - 1 && *sent < head; *sent += parts[count++].iov_len)
        parts[count] = (struct iovec){ring_address(&visit->recorder->ring, *sent),
                                      ring_span_bytes(*sent, head - *sent)};
    return count;
}

static void room_announce(void)
{
    if (atomic_load(&tracing.is_full))
        atomic_store(&tracing.is_full, false);
    if (atomic_load(&tracing.needs_room) && atomic_exchange(&tracing.needs_room, 0))
        kernel_wake(&tracing.needs_room);
}

/* Room is given back in the middle of the message too. */
static void stream_send_data(const struct visit *visit, uint64_t head, uint64_t dropped)
{
    struct stream *stream = visit->stream;
    struct ingest_data body = {.slot = visit->index,
                               .fill_percent = ring_fill_percent(&visit->recorder->ring),
                               .dropped = dropped};
    visit->streams->sent_bytes += head - stream->sent;
    struct message message = {.type = INGEST_DATA, .parts = {{&body, sizeof body}}};
    stream_take_chunks(visit, head, &message.parts[1]);
    message.more_bytes = head - stream->sent;
    link_send(visit->link, &message);
    for (;;) {
        ring_release(&visit->recorder->ring, stream->sent);
        room_announce();
        if (stream->sent == head || !link_is_up(visit->link))
            break;
        link_send_more(visit->link, message.parts, stream_take_chunks(visit, head, message.parts));
    }
    stream->dropped = dropped;
    if (head > visit->streams->end_position)
        visit->streams->end_position = head - head % CHUNK_BYTES + CHUNK_BYTES;
}

/* Does what must come before the thread's records are sent up to `head`. */
static void stream_prepare(const struct visit *visit, uint64_t head)
{
    if (head <= atomic_load(&visit->recorder->explained))
        return;
    stream_explain_waits(visit);
    stream_check_name(visit);
    atomic_store(&visit->recorder->explained, head);
    event_types_send(visit->link, &visit->streams->event_types_sent);
}

static void handover_send(struct visit visit, uint64_t handover)
{
    if (!visit_move(&visit, handover_slot(handover)))
        return;
    if (visit.stream->sent == 0)
        stream_announce(&visit);
    uint64_t head = atomic_load(&visit.recorder->ring.head);
    uint64_t position = handover_position(handover, visit.stream->sent, head);
    if (position > atomic_load(&visit.recorder->explained))
        stream_prepare(&visit, head);
    if (position > visit.stream->sent)
        stream_send_data(&visit, position, visit.stream->dropped);
}

/* After it, any ring may be sent as far as it was written before. */
static void handovers_send(const struct visit *visit)
{
    struct handovers *log = &visit->streams->arena->handovers;
    for (uint32_t count = atomic_load(&log->count), number;
         (number = atomic_load(&log->sent_count)) != count;) {
        handover_send(*visit, atomic_load(&log->entries[number % RING_HANDOVERS]));
        tracing.header->handovers_sent = number + 1;
        atomic_store(&log->sent_count, number + 1);
    }
}

static bool stream_drain(const struct visit *visit)
{
    struct stream *stream = visit->stream;
    if (stream->sent == 0)
        stream_announce(visit);
    /* In this order, all that was recorded before those drops is in the message. */
    uint64_t dropped = atomic_load(&visit->recorder->ring.dropped);
    uint64_t head = atomic_load(&visit->recorder->ring.head);
    if (head == stream->sent && dropped == stream->dropped)
        return false;
    stream_prepare(visit, head);
    handovers_send(visit);
    if (head > stream->sent || dropped != stream->dropped)
        stream_send_data(visit, head > stream->sent ? head : stream->sent, dropped);
    return true;
}

/*
 * A new thread may have the same thread pointer, and be looking at the binding. So the binding is
 * retired in one pass, and the recorder goes in a later one.
 */
static void stream_check_life(const struct visit *visit)
{
    struct stream *stream = visit->stream;
    if (stream->ended_ms == 0 && backoff_is_due(&stream->life_check, visit->now_ms) &&
        kernel_thread_has_ended(visit->binding->tid)) {
        binding_retire(visit->binding);
        stream_drain(visit);
        struct ingest_slot body = {.slot = visit->index};
        link_send_body(visit->link, INGEST_THREAD_END, &body, sizeof body, NULL);
        stream->ended_ms = visit->now_ms;
    } else if (stream->ended_ms != 0 && (atomic_load(&visit->binding->busy) == 0 ||
                                         visit->now_ms - stream->ended_ms > ABANDONED_MS)) {
        *stream = (struct stream){0};
        recorder_destroy(visit->recorder);
        visit->streams->full_since_ms = 0;
        atomic_store(&tracing.is_crowded, false);
        room_announce();
    }
}

/* For a new thread that waits for a recorder: looks at every thread now, to see if one will come.
 */
static void streams_seek_ended(struct visit visit)
{
    bool has_ended = false;
    for (; visit_find(&visit); visit.index++) {
        if (visit.stream->ended_ms == 0) {
            visit.stream->life_check = (struct backoff){0};
            stream_check_life(&visit);
        }
        has_ended |= visit.stream->ended_ms != 0;
    }
    bindings_sweep(NULL);
    uint64_t *since_ms = &visit.streams->full_since_ms;
    *since_ms = has_ended || *since_ms == 0 ? visit.now_ms : *since_ms;
    atomic_store(&tracing.is_crowded, visit.now_ms - *since_ms >= CROWDED_MS);
}

bool streams_begin(struct streams *streams, struct arena *arena)
{
    streams->arena = arena;
    streams->full_since_ms = 0;
    atomic_store(&tracing.is_crowded, false);
    streams->end_position = arena->first_position;
    return region_reserve(&streams->list, arena->recorders.unit_count * sizeof(struct stream));
}

void streams_end(struct streams *streams)
{
    streams->arena = NULL;
    region_release(&streams->list);
    region_release(&streams->text);
}

bool streams_drain(struct streams *streams, struct link *link)
{
    struct visit visit = {.streams = streams, .link = link, .now_ms = clock_monotonic_ms()};
    streams->lookup_ns = 0;
    /* Also with no record to send, since the first event of a type may be a dying word. */
    event_types_send(link, &streams->event_types_sent);
    bool sent = handovers_unsent(&streams->arena->handovers) > 0;
    handovers_send(&visit);
    if (atomic_load(&tracing.is_full) && atomic_load(&tracing.lossless) &&
        !atomic_load(&tracing.is_crowded))
        streams_seek_ended(visit);
    for (; link_is_up(link) && visit_find(&visit); visit.index++) {
        if (visit.stream->ended_ms == 0 && stream_drain(&visit)) {
            visit.stream->life_check = (struct backoff){0};
            sent = true;
        } else {
            stream_check_life(&visit);
        }
    }
    return sent;
}

bool streams_are_behind(const struct streams *streams, bool urgently)
{
    if (handovers_are_filling(&streams->arena->handovers))
        return true;
    for (struct visit visit = {.streams = (struct streams *)streams}; visit_find(&visit);
         visit.index++) {
        const struct ring *ring = &visit.recorder->ring;
        if (atomic_load(&ring->head) != visit.stream->sent && (!urgently || ring_is_filling(ring)))
            return true;
    }
    return false;
}
