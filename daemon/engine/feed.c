#include "engine/feed.h"

#include <stdlib.h>

#include "engine/recorder.h"
#include "engine/sieve.h"
#include "engine/snapshot.h"
#include "engine/subscriber.h"
#include "engine/tap.h"

static struct feed *feed_find(struct engine *engine, const struct query *query,
                              const struct peer_identity *viewer)
{
    /* Snapshots, and totals that come only at the end, start from each subscriber's own beginning.
     */
    if ((query->view == VIEW_STATS && query->interval_ms == 0) || query->view == VIEW_SNAPSHOT)
        return NULL;
    LIST_FOR_EACH (feed, feed, &engine->feeds, link)
        if (feed->viewer.sees_all == viewer->sees_all && peer_may_see(viewer, feed->viewer.uid) &&
            query_equal(&feed->query, query) && !filter_failure(feed->filter) && !feed->is_refused)
            return feed;
    return NULL;
}

struct feed *feed_new(struct engine *engine, struct query *query, struct filter *filter,
                      const struct peer_identity *viewer)
{
    struct feed *feed = quota_alloc(NULL, sizeof *feed);
    *feed = (struct feed){
        .engine = engine,
        .query = *query,
        .filter = filter,
        .view = view_find(query->view),
        .viewer = *viewer,
        .report_due_ms = engine_now_ms(engine) + query->interval_ms,
        .report_start_ns = clock_unix_ns(),
    };
    *query = (struct query){0};
    list_init(&feed->link);
    list_init(&feed->subscribers);
    list_init(&feed->taps);
    list_append(&engine->feeds, &feed->link);
    return feed;
}

void feed_open_taps(struct feed *feed)
{
    LIST_FOR_EACH (process, process, &feed->engine->processes, link)
        tap_open(feed, process);
}

static void feed_begin(struct subscriber *first, struct query *query, struct filter *filter)
{
    struct feed *feed = feed_new(first->peer.engine, query, filter, &first->peer.identity);
    if (feed->query.view == VIEW_SNAPSHOT && feed->query.op == OP_SUBSCRIBE)
        feed->recorder = recorder_new(feed, &first->peer.user->quota);
    first->feed = feed;
    list_append(&feed->subscribers, &first->feed_link);
    feed_open_taps(feed);
}

void feed_join(struct subscriber *subscriber, struct query *query, struct filter *filter)
{
    struct engine *engine = subscriber->peer.engine;
    struct feed *feed = feed_find(engine, query, &subscriber->peer.identity);
    if (!feed) {
        feed_begin(subscriber, query, filter);
        return;
    }
    filter_free(filter);
    LIST_FOR_EACH (tap, tap, &feed->taps, feed_link) {
        /* What was gathered before it came is not the newcomer's. */
        tap_report(tap);
        tap_write_introduction(tap, &engine->scratch.frame);
        subscriber_send_frame(subscriber);
    }
    subscriber->feed = feed;
    list_append(&feed->subscribers, &subscriber->feed_link);
}

void feed_leave(struct subscriber *subscriber)
{
    struct feed *feed = subscriber->feed;
    subscriber->feed = NULL;
    list_remove(&subscriber->feed_link);
    if (list_is_empty(&feed->subscribers))
        feed_free(feed);
}

void feed_free(struct feed *feed)
{
    LIST_FOR_EACH (tap, tap, &feed->taps, feed_link)
        tap_close(tap);
    if (feed->recorder)
        recorder_free(feed->recorder);
    list_remove(&feed->link);
    filter_free(feed->filter);
    query_release(&feed->query);
    free(feed);
}

bool feed_may_match(struct feed *feed, const struct process *process)
{
    if (!peer_may_see(&feed->viewer, process->peer->identity.uid))
        return false;
    struct filter_subject subject = sieve_process_subject(feed->filter, process);
    return filter_evaluate(feed->filter, &subject) != VERDICT_NO;
}

bool feed_check_filter(struct feed *feed)
{
    const char *failure = feed->is_refused ? COST_REFUSAL : filter_failure(feed->filter);
    if (!failure)
        return false;
    LIST_FOR_EACH (subscriber, subscriber, &feed->subscribers, feed_link)
        subscriber_fail(subscriber, feed->is_refused ? "limit" : "filter", failure, 0);
    return true;
}

void feed_report(struct feed *feed)
{
    if (!feed->view->report)
        return;
    LIST_FOR_EACH (tap, tap, &feed->taps, feed_link)
        tap_report(tap);
    uint64_t now_ns = clock_unix_ns();
    frame_write_interval(&feed->engine->scratch.frame, feed->report_start_ns, now_ns);
    feed_send_rows(feed, (struct frame_origin){0}, GAP_ANY_THREAD, 0);
    feed->report_start_ns = now_ns;
}

void feed_tick(struct feed *feed, uint64_t now_ms)
{
    if (feed->recorder)
        snapshot_tick(feed);
    uint64_t interval_ms = feed->query.interval_ms;
    if (interval_ms == 0 || now_ms < feed->report_due_ms)
        return;
    feed_report(feed);
    feed->report_due_ms += (1 + (now_ms - feed->report_due_ms) / interval_ms) * interval_ms;
}

void feed_send_chunk(struct feed *feed, struct chunk *chunk)
{
    LIST_FOR_EACH (subscriber, subscriber, &feed->subscribers, feed_link)
        subscriber_send(subscriber, chunk);
}

void feed_send(struct feed *feed)
{
    struct chunk *chunk = chunk_take(&feed->engine->scratch.frame);
    feed_send_chunk(feed, chunk);
    chunk_release(chunk);
}

void feed_send_gap(struct feed *feed, uint32_t proc, const struct gap *gap)
{
    LIST_FOR_EACH (subscriber, subscriber, &feed->subscribers, feed_link)
        subscriber_send_gap(subscriber, proc, gap);
}

void feed_flush_gaps(struct feed *feed, uint32_t proc)
{
    LIST_FOR_EACH (subscriber, subscriber, &feed->subscribers, feed_link)
        subscriber_flush_process_gaps(subscriber, proc);
}

bool feed_has_room(const struct feed *feed, uint32_t proc)
{
    LIST_FOR_EACH (subscriber, subscriber, &feed->subscribers, feed_link)
        if (subscriber_has_room(subscriber, proc))
            return true;
    return false;
}

void feed_send_rows_chunk(struct feed *feed, struct chunk *chunk, struct frame_origin origin,
                          uint32_t tid, uint64_t rows)
{
    LIST_FOR_EACH (subscriber, subscriber, &feed->subscribers, feed_link)
        subscriber_send_rows(subscriber, chunk, origin, tid, rows);
}

void feed_send_rows(struct feed *feed, struct frame_origin origin, uint32_t tid, uint64_t rows)
{
    struct chunk *chunk = chunk_take(&feed->engine->scratch.frame);
    feed->engine->counters.rows_encoded += rows;
    feed_send_rows_chunk(feed, chunk, origin, tid, rows);
    chunk_release(chunk);
}

void feed_lose_rows(struct feed *feed, struct frame_origin origin, uint32_t tid, uint64_t rows)
{
    feed_send_rows_chunk(feed, NULL, origin, tid, rows);
}

void feed_count_filtered(struct feed *feed, uint64_t rows)
{
    LIST_FOR_EACH (subscriber, subscriber, &feed->subscribers, feed_link) {
        subscriber->counts.filtered += rows;
        feed->engine->counters.rows_filtered += rows;
    }
}

void feed_count_pace(const struct feed *feed, struct feed_pace *pace)
{
    LIST_FOR_EACH (subscriber, subscriber, &feed->subscribers, feed_link)
        subscriber_count_pace(subscriber, pace);
}
