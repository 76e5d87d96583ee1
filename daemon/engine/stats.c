#include "engine/stats.h"

#include <stdlib.h>

#include "engine/feed.h"
#include "engine/paths.h"
#include "engine/sieve.h"
#include "proto/rows.h"

/* Statistics are sent early when they take this share of what a process may. */
enum { MEMORY_SHARE = 8 };

struct tally {
    struct row_stats row;
    uint32_t slot;
    uint32_t tid;
    size_t charged_bytes;
    struct buffer slowest; /* The `calls` frame of the call that took `row.max_ns`. */
    uint64_t slowest_ns;
};

struct stats {
    struct quota quota;
    struct id_map tallies;      /* By thread and slot. */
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
    return tally;
}

static inline void tally_add(struct stats *stats, struct tally *tally, const struct call *call)
{
    struct row_stats *row = &tally->row;
    uint64_t duration_ns = call->duration_ns;
    uint32_t bucket = histogram_bucket(duration_ns);
    if (__builtin_expect(bucket - row->histogram.first >= row->histogram.width, 0)) {
        memory_require(histogram_widen(&row->histogram, bucket));
        tally_charge(stats, tally);
    }
    row->histogram.counts[bucket - row->histogram.first]++;
    row->count++;
    row->total_ns += duration_ns;
    row->self_ns += call->self_ns;
    row->min_ns = duration_ns < row->min_ns ? duration_ns : row->min_ns;
    row->max_ns = duration_ns > row->max_ns ? duration_ns : row->max_ns;
}

static void slowest_keep(struct tap *tap, const struct call_batch *batch, struct picks picks,
                         uint64_t thread_key)
{
    for (size_t i = 0; i < picks.count; i++) {
        const struct call *call = &batch->calls[picks.indices[i]];
        struct tally *tally = id_map_get(&tap->stats->tallies, thread_key | call->slot);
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
    uint64_t thread_key = query->by_thread ? (uint64_t)batch->tid << 32 : 0;
    for (size_t i = 0; i < picks.count; i++) {
        const struct call *call = &batch->calls[picks.indices[i]];
        struct tally *tally = id_map_get(&stats->tallies, thread_key | call->slot);
        tally_add(stats, tally ? tally : tally_new(stats, thread_key | call->slot), call);
    }
    if (query->slowest)
        slowest_keep(tap, batch, picks, thread_key);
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
    const struct id_map *tallies = &tap->stats->tallies;
    struct buffer *out = &tap->feed->engine->scratch.frame;
    size_t i = 0;
    do {
        struct open_frame frame = i == 0 ? first_frame_begin(tap, out)
                                         : frame_begin_stats(out, tap->process->origin, NULL, 0);
        size_t start = out->size;
        uint64_t calls = 0;
        for (; i < tallies->capacity && out->size - start < FRAME_FULL_BYTES; i++) {
            const struct tally *tally = tallies->slots[i].value;
            if (!tally)
                continue;
            row_write_stats(out, tap->process->functions.slots[tally->slot].id,
                            tap->feed->query.by_thread ? &tally->tid : NULL, &tally->row);
            frame.row_count++;
            calls += tally->row.count;
        }
        frame_end(out, &frame);
        feed_send_rows(tap->feed, tap->process->origin, GAP_ANY_THREAD, calls);
    } while (i < tallies->capacity);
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
}

void stats_report(struct tap *tap)
{
    struct stats *stats = tap->stats;
    if (!stats)
        return;
    tallies_send(tap);
    paths_report(&stats->paths, &stats->quota, tap);
    for (size_t i = 0; i < stats->tallies.capacity; i++)
        if (stats->tallies.slots[i].value)
            tally_retire(tap, stats->tallies.slots[i].value);
    quota_map_release(&stats->quota, &stats->tallies);
    quota_map_release(&stats->quota, &stats->event_counts);
    quota_free(&tap->process->quota, stats);
    tap->stats = NULL;
}
