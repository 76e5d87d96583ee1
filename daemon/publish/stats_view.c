#include "daemon/publish/stats_view.h"

#include "daemon/analysis/encoding.h"
#include "daemon/analysis/paths.h"
#include "daemon/analysis/stats.h"
#include "daemon/analysis/trace_time.h"
#include "daemon/publish/observation.h"

enum {
    /* Statistics are sent early when they take this fraction of what a process may. */
    MEMORY_SHARE = 4,
    /* So is a tree of paths with this many nodes, since it has to fit in one frame. */
    PATH_NODES_FULL = 16384,
};

#define RUNNING_MIN_NS NS_PER_SECOND

/* Of one process, since the last report. */
struct gathered {
    struct stats stats;
    struct paths paths;
    uint64_t events_sent;

    /* Only where a replay is reported by its own time. */
    struct trace_time time;
    struct time_span calls_interval, events_interval;
};

static void stats_open(struct observation *observation)
{
    struct quota *quota = &observation->process->quota;
    struct gathered *gathered = quota_alloc(quota, sizeof *gathered);
    gathered->stats.quota.parent = gathered->stats.outer.quota = quota;
    gathered->stats.by_thread = observation->subscription->request.by_thread;
    gathered->paths.quota = &gathered->stats.quota;
    gathered->time.quota = quota;
    if (observation->process->catalog.is_replay)
        gathered->time.intervals_max = observation->subscription->request.trace_intervals;
    observation->view_state = gathered;
}

static void gathered_clear(struct gathered *gathered)
{
    paths_clear(&gathered->paths);
    stats_clear(&gathered->stats);
    if (gathered->time.intervals_max == 0)
        gathered->events_sent = 0;
}

static void stats_close(struct observation *observation)
{
    struct gathered *gathered = observation->view_state;
    gathered_clear(gathered);
    outer_times_release(&gathered->stats.outer);
    trace_time_release(&gathered->time);
    quota_free(&observation->process->quota, gathered);
}

static struct frame_rows calls_of(const struct observation *observation, uint64_t count)
{
    return (struct frame_rows){observation_origin(observation), GAP_ANY_THREAD, count, GAP_CALLS};
}

static struct open_frame first_frame_begin(const struct stats *stats, struct frame_origin origin,
                                           struct buffer *out)
{
    const struct id_map *map = &stats->event_counts;
    struct event_count *events = quota_alloc(NULL, map->count * sizeof *events);
    size_t count = 0;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].value)
            events[count++] = *(const struct event_count *)map->slots[i].value;
    struct open_frame frame = frame_begin_stats(out, origin, events, count);
    quota_free(NULL, events);
    return frame;
}

static void functions_send(const struct observation *observation, const struct stats *stats,
                           struct recipients *to)
{
    const struct catalog *catalog = &observation->process->catalog;
    const struct function_stats *function = stats->first;
    do {
        struct buffer out = {0};
        struct open_frame frame = function == stats->first
                                      ? first_frame_begin(stats, catalog->origin, &out)
                                      : frame_begin_stats(&out, catalog->origin, NULL, 0);
        size_t start = out.size;
        uint64_t calls = 0;
        for (; function && out.size - start < FRAME_FULL_BYTES; function = function->next) {
            row_write_stats(&out, catalog->functions.seen[function->ordinal].id,
                            stats->by_thread ? &function->tid : NULL, &function->row);
            frame.row_count++;
            calls += function->row.count;
        }
        frame_end(&out, &frame);
        /* A frame with event counts alone is missed too. */
        recipients_send_rows(to, &out, calls_of(observation, calls > 0 ? calls : GAP_LOST_UNKNOWN));
    } while (function);
}

static void paths_send(const struct observation *observation, const struct paths *paths,
                       struct recipients *to)
{
    struct buffer out = {0};
    encode_paths(&observation->observer.context, &paths->tree, &out);
    recipients_send_rows(to, &out, calls_of(observation, GAP_LOST_UNKNOWN));
}

static void trace_interval_send(const struct observation *observation, struct time_span span,
                                bool is_gap, struct recipients *to)
{
    struct buffer out = {0};
    frame_write_trace_interval(&out, observation_origin(observation), span.start_ns, span.end_ns,
                               is_gap);
    recipients_send_rows(to, &out, calls_of(observation, 0));
}

static void gathered_send(const struct observation *observation, struct recipients *to)
{
    const struct gathered *gathered = observation->view_state;
    if (stats_are_empty(&gathered->stats))
        return;
    functions_send(observation, &gathered->stats, to);
    if (gathered->paths.places.count > 0)
        paths_send(observation, &gathered->paths, to);
    for (const struct function_stats *function = gathered->stats.first; function;
         function = function->next) {
        if (function->slowest.size == 0)
            continue;
        struct buffer out = {0};
        buffer_append(&out, function->slowest.data, function->slowest.size);
        recipients_send_rows(to, &out, calls_of(observation, 0));
    }
    if (gathered->time.length_ns > 0)
        trace_interval_send(observation, gathered->calls_interval, false, to);
}

static void stats_report(struct observation *observation)
{
    gathered_send(observation, observation_recipients(observation));
    gathered_clear(observation->view_state);
}

/*
 * Sends one call of a stack whose open calls these are, innermost first: the innermost that is old
 * enough, or the outermost caller that is hardly older, which is likely the request that hangs.
 * One with captured values tells more than its callers.
 */
static void running_send(struct observation *observation, const struct call_batch *batch,
                         struct picks picks)
{
    size_t at = 0;
    while (at < picks.count && batch->calls[picks.indices[at]].duration_ns < RUNNING_MIN_NS)
        at++;
    if (at == picks.count)
        return;
    uint64_t age_ns = batch->calls[picks.indices[at]].duration_ns;
    while (at + 1 < picks.count &&
           !batch->starts[batch->calls[picks.indices[at]].start].has_values &&
           batch->calls[picks.indices[at + 1]].duration_ns <= age_ns + age_ns / 4)
        at++;
    struct buffer out = {0};
    encode_calls(&observation->observer.context, batch, (struct picks){&picks.indices[at], 1},
                 &out);
    recipients_send_rows(observation_recipients(observation), &out, calls_of(observation, 0));
}

static void stats_end_interval(struct observation *observation)
{
    stats_report(observation);
    if (observation->subscription->request.running)
        observation_show_running(observation, RUNNING_MIN_NS, running_send);
}

static void stats_end_process(struct observation *observation, const char *state)
{
    (void)state;
    stats_report(observation);
    /* Two empty reports give a trace's extent, whatever the filter lets through. */
    const struct trace_time *time = &((struct gathered *)observation->view_state)->time;
    uint64_t edges_ns[] = {time->seen.start_ns, time->seen.end_ns};
    for (size_t i = 0; i < 2 && time->length_ns > 0; i++)
        trace_interval_send(observation, trace_time_interval(time, edges_ns[i]), false,
                            observation_recipients(observation));
}

/* The one who leaves gets a copy of what is gathered, so the others' interval goes on. */
static void stats_finish(struct subscription *subscription, struct subscriber *subscriber)
{
    struct recipients alone;
    recipients_init(&alone);
    recipients_add(&alone, subscriber);
    LIST_FOR_EACH (observation, observation, &subscription->observations, link)
        if (observation->view_state)
            gathered_send(observation, &alone);
    subscription_send_interval(subscription, &alone);
    recipients_add(&subscription->recipients, subscriber);
}

static uint64_t time_of(const struct observation *observation, uint64_t tsc)
{
    return timebase_time_ns(&observation->process->catalog.timebase, tsc);
}

/* Returns whether the interval's sample has room for the event, and counts it if so. */
static bool sample_take(struct observation *observation, const struct record *event)
{
    struct gathered *gathered = observation->view_state;
    if (gathered->time.length_ns > 0 &&
        !time_span_has(gathered->events_interval, time_of(observation, event->tsc))) {
        gathered->events_interval =
            trace_time_interval(&gathered->time, time_of(observation, event->tsc));
        gathered->events_sent = 0;
    }
    return gathered->events_sent++ < observation->subscription->request.events;
}

static bool samples_matching_events(const struct observation *observation)
{
    return observation->subscription->request.matching_events && !observation->rows.passes_all;
}

static void trace_time_advance(struct observation *observation, const struct record_batch *records)
{
    struct gathered *gathered = observation->view_state;
    struct time_span gap, span = {time_of(observation, records->records[0].tsc),
                                  time_of(observation, records->records[records->count - 1].tsc)};
    bool is_first = gathered->time.length_ns == 0;
    if (trace_time_add_batch(&gathered->time, records->tid, span, &gap))
        trace_interval_send(observation, gap, true, observation_recipients(observation));
    if (is_first)
        gathered->calls_interval = trace_time_interval(&gathered->time, span.start_ns);
}

static void stats_take_records(struct observation *observation, const struct numbered_batch *batch)
{
    struct gathered *gathered = observation->view_state;
    const struct record_batch *records = batch->records;
    if (observation->subscription->awaits_turns)
        return;
    if (gathered->time.intervals_max > 0 && records->count > 0)
        trace_time_advance(observation, records);
    size_t left = batch->event_count;
    for (uint16_t row = 0; left > 0; row++) {
        if (!record_is_event(&records->records[row]))
            continue;
        left--;
        stats_add_event(&gathered->stats, &records->records[row]);
        if (samples_matching_events(observation) ||
            !sample_take(observation, &records->records[row]))
            continue;
        struct buffer out = {0};
        encode_records(&observation->observer.context, records, (struct picks){&row, 1}, &out);
        recipients_send_rows(observation_recipients(observation), &out, calls_of(observation, 0));
    }
}

/* No record may follow the gap, so its start is marked at once. */
static void stats_take_gap(struct observation *observation, const struct gap *gap)
{
    struct gathered *gathered = observation->view_state;
    if (!gathered || gathered->time.intervals_max == 0)
        return;
    uint64_t start_ns = trace_time_add_gap(&gathered->time, gap->tid);
    if (start_ns > 0)
        trace_interval_send(observation, (struct time_span){start_ns, start_ns}, true,
                            observation_recipients(observation));
}

/* Nested calls share their events, and each is taken once in a batch. */
static void matching_events_send(struct observation *observation, const struct call_batch *batch,
                                 struct picks picks)
{
    bool is_matching[sizeof batch->events / sizeof *batch->events];
    memset(is_matching, 0, batch->event_count);
    for (size_t i = 0; i < picks.count; i++) {
        const struct call *call = &batch->calls[picks.indices[i]];
        memset(is_matching + batch->starts[call->start].first_event, true,
               call_event_count(batch, call));
    }
    for (size_t i = 0; i < batch->event_count; i++) {
        if (!is_matching[i] || !sample_take(observation, &batch->events[i].record))
            continue;
        struct buffer out = {0};
        encode_call_event(&observation->observer.context, batch, &batch->events[i], &out);
        recipients_send_rows(observation_recipients(observation), &out, calls_of(observation, 0));
    }
}

static void calls_gather(struct observation *observation, const struct call_batch *batch,
                         struct picks picks)
{
    struct gathered *gathered = observation->view_state;
    const struct row_context *context = &observation->observer.context;
    const struct subscription *subscription = observation->subscription;
    size_t most_bytes = subscription->publisher->daemon->limits.peer_memory_bytes / MEMORY_SHARE;
    stats_add_calls(&gathered->stats, context, batch, picks);
    if (subscription->request.slowest)
        stats_keep_slowest(&gathered->stats, context, batch, picks, most_bytes);
    if (subscription->request.paths)
        paths_add(&gathered->paths, context, batch, picks);

    if (gathered->paths.places.count >= PATH_NODES_FULL) {
        paths_send(observation, &gathered->paths, observation_recipients(observation));
        paths_clear(&gathered->paths);
    }
    if (gathered->stats.quota.used_bytes > most_bytes)
        stats_report(observation);
}

static uint64_t call_end_ns(const struct observation *observation, const struct call_batch *batch,
                            size_t index)
{
    const struct call *call = &batch->calls[index];
    return time_of(observation, batch->starts[call->start].tsc) + call->duration_ns;
}

/* Returns how many of the first calls ended in one interval, which it makes the current one. */
static size_t interval_enter(struct observation *observation, const struct call_batch *batch,
                             struct picks picks)
{
    struct gathered *gathered = observation->view_state;
    uint64_t first_ns = call_end_ns(observation, batch, picks.indices[0]);
    if (!time_span_has(gathered->calls_interval, first_ns)) {
        stats_report(observation);
        gathered->calls_interval = trace_time_interval(&gathered->time, first_ns);
    }
    size_t count = 1;
    if (time_span_has(gathered->calls_interval,
                      call_end_ns(observation, batch, picks.indices[picks.count - 1])))
        return picks.count;
    while (time_span_has(gathered->calls_interval,
                         call_end_ns(observation, batch, picks.indices[count])))
        count++;
    return count;
}

static void stats_take_calls(struct observation *observation, const struct call_batch *batch)
{
    const struct gathered *gathered = observation->view_state;
    struct picks picks;
    if (observation->subscription->awaits_turns)
        return;
    /* When a process ends, all its open calls come in batches of their own. */
    if (batch->calls[0].end == CALL_OPEN) {
        if (observation->subscription->request.running && gathered->time.length_ns > 0 &&
            row_filter_calls(&observation->rows, batch, &picks))
            running_send(observation, batch, picks);
        return;
    }
    picks = observation_pick_calls(observation, batch);
    if (picks.count > 0 && samples_matching_events(observation))
        matching_events_send(observation, batch, picks);
    while (picks.count > 0) {
        size_t count =
            gathered->time.length_ns > 0 ? interval_enter(observation, batch, picks) : picks.count;
        calls_gather(observation, batch, (struct picks){picks.indices, count});
        picks = picks_after(picks, count);
    }
}

const struct view STATS_VIEW = {
    .scope = FILTER_CALLS,
    .unit = GAP_CALLS,
    .is_shareable = true,
    .finish = stats_finish,
    .open = stats_open,
    .close = stats_close,
    .take_records = stats_take_records,
    .take_calls = stats_take_calls,
    .take_gap = stats_take_gap,
    .end_process = stats_end_process,
    .report = stats_end_interval,
};
