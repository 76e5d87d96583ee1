#include "daemon/publish/stats_view.h"

#include "daemon/analysis/encoding.h"
#include "daemon/analysis/paths.h"
#include "daemon/analysis/stats.h"
#include "daemon/publish/observation.h"

enum {
    /* Statistics are sent early when they take this fraction of what a process may. */
    MEMORY_SHARE = 4,
    /* So is a tree of paths with this many nodes, since it has to fit in one frame. */
    PATH_NODES_FULL = 16384,
};

/* Of one process, since the last report. */
struct gathered {
    struct stats stats;
    struct paths paths;
    uint64_t events_sent;
};

static void stats_open(struct observation *observation)
{
    struct quota *quota = &observation->process->quota;
    struct gathered *gathered = quota_alloc(quota, sizeof *gathered);
    gathered->stats.quota.parent = gathered->stats.outer.quota = quota;
    gathered->stats.by_thread = observation->subscription->request.by_thread;
    gathered->paths.quota = &gathered->stats.quota;
    observation->view_state = gathered;
}

static void gathered_clear(struct gathered *gathered)
{
    paths_clear(&gathered->paths);
    stats_clear(&gathered->stats);
    gathered->events_sent = 0;
}

static void stats_close(struct observation *observation)
{
    struct gathered *gathered = observation->view_state;
    gathered_clear(gathered);
    outer_times_release(&gathered->stats.outer);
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
            row_write_stats(&out, catalog->functions.slots[function->slot].id,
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
    struct open_frame frame = frame_begin_paths(&out, observation_origin(observation));
    for (const struct path_node *node = paths->first; node; node = node->next, frame.row_count++)
        row_write_path(&out, &node->row);
    frame_end(&out, &frame);
    recipients_send_rows(to, &out, calls_of(observation, GAP_LOST_UNKNOWN));
}

static void gathered_send(const struct observation *observation, struct recipients *to)
{
    const struct gathered *gathered = observation->view_state;
    if (stats_are_empty(&gathered->stats))
        return;
    functions_send(observation, &gathered->stats, to);
    if (gathered->paths.first)
        paths_send(observation, &gathered->paths, to);
    for (const struct function_stats *function = gathered->stats.first; function;
         function = function->next) {
        if (function->slowest.size == 0)
            continue;
        struct buffer out = {0};
        buffer_append(&out, function->slowest.data, function->slowest.size);
        recipients_send_rows(to, &out, calls_of(observation, 0));
    }
}

static void stats_report(struct observation *observation)
{
    gathered_send(observation, observation_recipients(observation));
    gathered_clear(observation->view_state);
}

static void stats_end_process(struct observation *observation, const char *state)
{
    (void)state;
    stats_report(observation);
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

static void stats_take_records(struct observation *observation, const struct slotted_batch *batch)
{
    struct gathered *gathered = observation->view_state;
    const struct record_batch *records = batch->records;
    size_t left = batch->event_count;
    for (uint16_t row = 0; left > 0; row++) {
        if (!record_is_event(&records->records[row]))
            continue;
        left--;
        stats_add_event(&gathered->stats, &records->records[row]);
        if (gathered->events_sent >= observation->subscription->request.events)
            continue;
        gathered->events_sent++;
        struct buffer out = {0};
        encode_records(&observation->observer.context, records, (struct picks){&row, 1}, &out);
        recipients_send_rows(observation_recipients(observation), &out, calls_of(observation, 0));
    }
}

static void stats_take_calls(struct observation *observation, const struct call_batch *batch)
{
    /* When a process ends, all its open calls come in batches of their own. */
    if (batch->calls[0].end == CALL_OPEN)
        return;
    struct picks picks = observation_pick_calls(observation, batch);
    if (picks.count == 0)
        return;

    struct gathered *gathered = observation->view_state;
    const struct row_context *context = &observation->observer.context;
    const struct subscription *subscription = observation->subscription;
    size_t most_bytes = subscription->publisher->daemon->limits.peer_memory_bytes / MEMORY_SHARE;
    stats_add_calls(&gathered->stats, context, batch, picks);
    if (subscription->request.slowest)
        stats_keep_slowest(&gathered->stats, context, batch, picks, most_bytes);
    if (subscription->request.paths)
        paths_add(&gathered->paths, context, batch, picks);

    if (gathered->paths.nodes.count >= PATH_NODES_FULL) {
        paths_send(observation, &gathered->paths, observation_recipients(observation));
        paths_clear(&gathered->paths);
    }
    if (gathered->stats.quota.used_bytes > most_bytes)
        stats_report(observation);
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
    .end_process = stats_end_process,
    .report = stats_report,
};
