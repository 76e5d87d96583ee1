#include "engine/stats.h"

#include <stdlib.h>

#include "engine/feed.h"
#include "engine/paths.h"
#include "engine/sieve.h"
#include "proto/frames/rows.h"

/* Statistics are sent early when they take this share of what a process may. */
enum { MEMORY_SHARE = 4 };
enum { CALLS_PER_STEP = 256 };

struct tally {
    struct row_stats row;
    uint32_t slot;
    uint32_t tid;
    size_t charged_bytes;
    struct buffer slowest; /* The `calls` frame of the call that took `row.max_ns`. */
    uint64_t slowest_ns;
    struct tally *next;
};

struct stats {
    struct quota quota;
    struct id_map tallies; /* By thread and slot. */
    /* Freed in the order of their making, the next ones lie in order in memory again. */
    struct tally *first;
    struct tally *last;
    struct tally **recent; /* By slot: the one last used. */
    size_t recent_capacity;
    struct id_map event_counts; /* By type, with UINT32_MAX for custom events. */
    uint64_t events_sent;
    struct paths paths;
};

static struct stats *stats_of(struct tap *tap)
{
    if (!tap->stats) {
        tap->stats = quota_alloc(&tap->process->quota, sizeof *tap->stats);
        tap->stats->quota.parent = &tap->process->quota;
    }
    return tap->stats;
}

static void event_count(struct stats *stats, const struct record *event)
{
    bool typed = event->kind == RECORD_TYPED_EVENT;
    uint64_t key = typed ? event->id : UINT32_MAX;
    struct event_count *counted = id_map_get(&stats->event_counts, key);
    if (!counted) {
        counted = quota_alloc(&stats->quota, sizeof *counted);
        *counted = (struct event_count){.typed = typed, .type = (uint16_t)event->id};
        quota_map_put(&stats->quota, &stats->event_counts, key, counted);
    }
    counted->count++;
}

static void event_send(struct tap *tap, const struct record_batch *batch,
                       const struct record *event)
{
    struct frame_origin origin = {tap->process->origin.proc, batch->pid};
    struct buffer *out = &tap->feed->engine->scratch.frame;
    struct open_frame frame = frame_begin_records(out, origin, batch->tid, batch->cpu);
    view_write_record(tap, event, &batch->extras[event->extra], out);
    frame.row_count = 1;
    frame_end(out, &frame);
    feed_send_rows(tap->feed, origin, batch->tid, 0);
}

void stats_take_records(struct tap *tap, const struct delivery *delivery)
{
    const struct record_batch *batch = delivery->batch;
    size_t left = delivery->event_count;
    for (const struct record *record = batch->records; left > 0; record++) {
        if (!record_is_event(record))
            continue;
        left--;
        struct stats *stats = stats_of(tap);
        event_count(stats, record);
        if (stats->events_sent < tap->feed->query.events) {
            stats->events_sent++;
            event_send(tap, batch, record);
        }
    }
}

static void tally_charge(struct stats *stats, struct tally *tally)
{
    quota_set(&stats->quota, &tally->charged_bytes,
              tally->row.histogram.width * sizeof(uint64_t) + tally->slowest.capacity);
}

static struct tally *tally_new(struct stats *stats, uint64_t key)
{
    struct tally *tally = quota_alloc(&stats->quota, sizeof *tally);
    tally->row.min_ns = UINT64_MAX;
    tally->slot = (uint32_t)key;
    tally->tid = (uint32_t)(key >> 32);
    quota_map_put(&stats->quota, &stats->tallies, key, tally);
    *(stats->last ? &stats->last->next : &stats->first) = tally;
    stats->last = tally;
    return tally;
}

/* Where one call is counted. */
struct place {
    struct row_stats *row;
    uint64_t *bucket;
};

/* Makes the function's tally the recent one, with room for the bucket. */
static struct tally *tally_prepare(struct stats *stats, uint32_t tid, uint32_t slot,
                                   uint32_t bucket)
{
    uint64_t key = (uint64_t)tid << 32 | slot;
    struct tally *tally = id_map_get(&stats->tallies, key);
    if (!tally)
        tally = tally_new(stats, key);
    if (bucket - tally->row.histogram.first >= tally->row.histogram.width) {
        memory_require(histogram_widen(&tally->row.histogram, bucket));
        tally_charge(stats, tally);
    }
    stats->recent[slot] = tally;
    return tally;
}

/* Returns false if a histogram may have moved, and earlier places with it. */
static bool places_find(struct stats *stats, uint32_t tid, const struct call *calls,
                        struct picks picks, struct place *places)
{
    struct tally *const *recent = stats->recent;
    bool is_steady = true;
    for (size_t i = 0; i < picks.count; i++) {
        const struct call *call = &calls[picks.indices[i]];
        uint32_t bucket = histogram_bucket(call->duration_ns);
        struct tally *tally = recent[call->slot];
        if (__builtin_expect(!tally || tally->tid != tid ||
                                 bucket - tally->row.histogram.first >= tally->row.histogram.width,
                             0)) {
            tally = tally_prepare(stats, tid, call->slot, bucket);
            is_steady = false;
        }
        struct histogram *histogram = &tally->row.histogram;
        places[i] = (struct place){&tally->row, &histogram->counts[bucket - histogram->first]};
        __builtin_prefetch(places[i].bucket, 1);
    }
    return is_steady;
}

/*
 * Finding the places is kept apart from counting in them. Where loads may not pass stores, as in
 * many virtual machines, each lookup would otherwise wait for the one before.
 */
static void calls_count(struct stats *stats, uint32_t tid, const struct call *calls,
                        struct picks picks)
{
    struct place places[CALLS_PER_STEP];
    if (!places_find(stats, tid, calls, picks, places))
        places_find(stats, tid, calls, picks, places);

    for (size_t i = 0; i < picks.count; i++) {
        const struct call *call = &calls[picks.indices[i]];
        struct place place = places[i];
        uint64_t duration_ns = call->duration_ns;
        uint64_t self_ns = call->self_ns;
        ++*place.bucket;
        place.row->count++;
        place.row->total_ns += duration_ns;
        place.row->self_ns += self_ns;
        if (duration_ns < place.row->min_ns)
            place.row->min_ns = duration_ns;
        if (duration_ns > place.row->max_ns)
            place.row->max_ns = duration_ns;
    }
}

static void slowest_keep(struct tap *tap, const struct call_batch *batch, struct picks picks)
{
    for (size_t i = 0; i < picks.count; i++) {
        const struct call *call = &batch->calls[picks.indices[i]];
        struct tally *tally = tap->stats->recent[call->slot];
        if (call->duration_ns < tally->row.max_ns ||
            (tally->slowest.size > 0 && call->duration_ns == tally->slowest_ns))
            continue;
        struct frame_origin origin = {tap->process->origin.proc, batch->pid};
        buffer_clear(&tally->slowest);
        struct open_frame frame = frame_begin_calls(&tally->slowest, origin, batch->tid);
        view_write_call(tap, batch, call, &tally->slowest);
        frame.row_count = 1;
        frame_end(&tally->slowest, &frame);
        tally->slowest_ns = call->duration_ns;
        tally_charge(tap->stats, tally);
        /* Each may carry large events, and a batch may have thousands. */
        if (tap->stats->quota.used_bytes >
            tap->feed->engine->limits.peer_memory_bytes / MEMORY_SHARE)
            return;
    }
}

void stats_take_calls(struct tap *tap, const struct call_batch *batch)
{
    /* When a process ends, all its open calls come in batches of their own. */
    if (batch->calls[0].end == CALL_OPEN)
        return;
    struct picks picks = sieve_calls(tap, batch);
    if (picks.count == 0)
        return;

    const struct query *query = &tap->feed->query;
    struct stats *stats = stats_of(tap);
    stats->recent = quota_grow(&stats->quota, stats->recent, &stats->recent_capacity,
                               tap->process->functions.slot_count, sizeof(struct tally *));
    for (size_t done = 0; done < picks.count; done += CALLS_PER_STEP) {
        size_t left = picks.count - done;
        calls_count(
            stats, query->by_thread ? batch->tid : 0, batch->calls,
            (struct picks){picks.indices + done, left < CALLS_PER_STEP ? left : CALLS_PER_STEP});
    }
    if (query->slowest)
        slowest_keep(tap, batch, picks);
    if (query->paths)
        paths_add(&stats->paths, &stats->quota, tap, batch, picks);
    if (stats->quota.used_bytes > tap->feed->engine->limits.peer_memory_bytes / MEMORY_SHARE)
        stats_report(tap);
}

static struct open_frame first_frame_begin(const struct tap *tap, struct buffer *out)
{
    const struct id_map *map = &tap->stats->event_counts;
    struct event_count *events = quota_alloc(NULL, map->count * sizeof *events);
    size_t count = 0;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].value)
            events[count++] = *(const struct event_count *)map->slots[i].value;
    struct open_frame frame = frame_begin_stats(out, tap->process->origin, events, count);
    free(events);
    return frame;
}

static void tallies_send(struct tap *tap)
{
    struct buffer *out = &tap->feed->engine->scratch.frame;
    const struct tally *tally = tap->stats->first;
    do {
        struct open_frame frame = tally == tap->stats->first
                                      ? first_frame_begin(tap, out)
                                      : frame_begin_stats(out, tap->process->origin, NULL, 0);
        size_t start = out->size;
        uint64_t calls = 0;
        for (; tally && out->size - start < FRAME_FULL_BYTES; tally = tally->next) {
            row_write_stats(out, tap->process->functions.slots[tally->slot].id,
                            tap->feed->query.by_thread ? &tally->tid : NULL, &tally->row);
            frame.row_count++;
            calls += tally->row.count;
        }
        frame_end(out, &frame);
        /* A frame with event counts alone is missed too. */
        feed_send_rows(tap->feed, tap->process->origin, GAP_ANY_THREAD,
                       calls > 0 ? calls : GAP_LOST_UNKNOWN);
    } while (tally);
}

static void tally_retire(struct tap *tap, struct tally *tally)
{
    if (tally->slowest.size > 0) {
        struct chunk *chunk = chunk_take(&tally->slowest);
        feed_send_rows_chunk(tap->feed, chunk, tap->process->origin, GAP_ANY_THREAD, 0);
        chunk_release(chunk);
    }
    buffer_release(&tally->slowest);
    histogram_release(&tally->row.histogram);
    tally_charge(tap->stats, tally);
    quota_free(&tap->stats->quota, tally);
}

void stats_report(struct tap *tap)
{
    struct stats *stats = tap->stats;
    if (!stats)
        return;
    tallies_send(tap);
    paths_report(&stats->paths, &stats->quota, tap);
    for (struct tally *tally = stats->first, *next; tally; tally = next) {
        next = tally->next;
        tally_retire(tap, tally);
    }
    quota_map_forget(&stats->quota, &stats->tallies);
    quota_free(&stats->quota, stats->recent);
    quota_map_release(&stats->quota, &stats->event_counts);
    quota_free(&tap->process->quota, stats);
    tap->stats = NULL;
}
