#include "daemon/analysis/stats.h"

#include "daemon/analysis/encoding.h"

enum { CALLS_PER_STEP = 256 };

void stats_add_event(struct stats *stats, const struct record *event)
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

static void function_charge(struct stats *stats, struct function_stats *function)
{
    quota_set(&stats->quota, &function->charged_bytes,
              function->row.histogram.width * sizeof(uint64_t) + function->slowest.capacity);
}

static struct function_stats *function_new(struct stats *stats, uint64_t key)
{
    struct function_stats *function = quota_alloc(&stats->quota, sizeof *function);
    function->row.min_ns = UINT64_MAX;
    function->row.waits.is_known = stats->has_waits;
    function->ordinal = (uint32_t)key;
    function->tid = (uint32_t)(key >> 32);
    quota_map_put(&stats->quota, &stats->functions, key, function);
    *(stats->last ? &stats->last->next : &stats->first) = function;
    stats->last = function;
    return function;
}

/* Where one call is counted. */
struct place {
    struct function_stats *function;
    uint64_t *bucket;
};

/* Makes the function's statistics the recent one, with room for the bucket. */
static struct function_stats *function_prepare(struct stats *stats, uint32_t tid, uint32_t ordinal,
                                               uint32_t bucket)
{
    uint64_t key = (uint64_t)tid << 32 | ordinal;
    struct function_stats *function = id_map_get(&stats->functions, key);
    if (!function)
        function = function_new(stats, key);
    if (bucket - function->row.histogram.first >= function->row.histogram.width) {
        memory_require(histogram_widen(&function->row.histogram, bucket));
        function_charge(stats, function);
    }
    stats->recent[ordinal] = function;
    return function;
}

/* Returns false if a histogram may have moved, and earlier places with it. */
static bool places_find(struct stats *stats, uint32_t tid, const struct call *calls,
                        struct picks picks, struct place *places)
{
    struct function_stats *const *recent = stats->recent;
    bool is_steady = true;
    for (size_t i = 0; i < picks.count; i++) {
        const struct call *call = &calls[picks.indices[i]];
        uint32_t bucket = histogram_bucket(call->duration_ns);
        struct function_stats *function = recent[call->ordinal];
        if (__builtin_expect(!function || function->tid != tid ||
                                 bucket - function->row.histogram.first >=
                                     function->row.histogram.width,
                             0)) {
            function = function_prepare(stats, tid, call->ordinal, bucket);
            is_steady = false;
        }
        struct histogram *histogram = &function->row.histogram;
        places[i] = (struct place){function, &histogram->counts[bucket - histogram->first]};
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
        struct row_stats *row = &places[i].function->row;
        uint64_t duration_ns = call->duration_ns;
        uint64_t self_ns = call->self_ns;
        ++*places[i].bucket;
        row->count++;
        row->total_ns += duration_ns;
        row->self_ns += self_ns;
        if (duration_ns < row->min_ns)
            row->min_ns = duration_ns;
        if (duration_ns > row->max_ns)
            row->max_ns = duration_ns;
        outer_times_count(&stats->outer, call, row, &places[i].function->last_mark);
    }
}

/* Until now nobody had to count the time whose waits are unknown: it was all of it. */
static void waits_begin(struct stats *stats)
{
    stats->has_waits = true;
    for (struct function_stats *function = stats->first; function; function = function->next) {
        function->row.waits = (struct waits){.is_known = true};
        function->row.unmeasured_ns = function->row.total_ns - function->row.nested_ns;
    }
}

void stats_add_calls(struct stats *stats, const struct row_context *context,
                     const struct call_batch *batch, struct picks picks)
{
    stats->recent =
        quota_grow(&stats->quota, stats->recent, &stats->recent_capacity,
                   context->catalog->functions.ordinal_count, sizeof(struct function_stats *));
    if (batch->measures_waits && !stats->has_waits)
        waits_begin(stats);
    outer_times_begin(&stats->outer, batch, context->workspace->outer_links, stats->has_waits);
    for (size_t done = 0; done < picks.count; done += CALLS_PER_STEP) {
        size_t left = picks.count - done;
        calls_count(
            stats, stats->by_thread ? batch->tid : 0, batch->calls,
            (struct picks){picks.indices + done, left < CALLS_PER_STEP ? left : CALLS_PER_STEP});
    }
    for (const struct open_call *open = &batch->open[batch->depth]; open > batch->open; open--) {
        struct function_stats *function = stats->recent[open->ordinal];
        if (function && function->last_mark > stats->outer.base_mark + open->start)
            outer_times_carry(&stats->outer, open->start, &function->last_mark);
    }
    outer_times_end(&stats->outer);
}

void stats_keep_slowest(struct stats *stats, const struct row_context *context,
                        const struct call_batch *batch, struct picks picks, size_t most_bytes)
{
    for (size_t i = 0; i < picks.count; i++) {
        const struct call *call = &batch->calls[picks.indices[i]];
        struct function_stats *function = stats->recent[call->ordinal];
        if (call->duration_ns < function->row.max_ns ||
            (function->slowest.size > 0 && call->duration_ns == function->slowest_ns))
            continue;
        buffer_clear(&function->slowest);
        encode_calls(context, batch, (struct picks){&picks.indices[i], 1}, &function->slowest);
        memory_require(!function->slowest.failed);
        function->slowest_ns = call->duration_ns;
        function_charge(stats, function);
        /* Each may carry large events, and a batch may have thousands. */
        if (stats->quota.used_bytes > most_bytes)
            return;
    }
}

/* Freed in the order of their making, the next ones lie in order in memory again. */
void stats_clear(struct stats *stats)
{
    for (struct function_stats *function = stats->first, *next; function; function = next) {
        next = function->next;
        buffer_release(&function->slowest);
        histogram_release(&function->row.histogram);
        function_charge(stats, function);
        quota_free(&stats->quota, function);
    }
    quota_map_forget(&stats->quota, &stats->functions);
    quota_free(&stats->quota, stats->recent);
    quota_map_release(&stats->quota, &stats->event_counts);
    *stats =
        (struct stats){.quota = stats->quota, .by_thread = stats->by_thread, .outer = stats->outer};
}
