#include "engine/snapshot.h"

#include <stdio.h>

#include "engine/recorder.h"
#include "engine/sieve.h"

/* A start and a duration are each rounded down, so their sum can fall just before the exit. */
enum { ROUNDING_MS = 1 };

static const unsigned PROCESS_FIELDS = FILTER_PID | FILTER_UID | FILTER_PROCESS;

const char *snapshot_obstacle(const struct engine *engine, const struct filter *filter)
{
    if (engine->recorder_feed && (filter_fields(filter) & ~PROCESS_FIELDS))
        return "the filter of a snapshot chooses processes, by pid, uid and process; to wait for "
               "a call, use --when";
    return engine->recorder_feed
               ? NULL
               : "the flight recorder is off: set `memory` under [recorder] in xrayd.conf and "
                 "reload the daemon, or use `xrayctl snapshot --when`, which needs no setting";
}

static uint64_t ms_before(uint64_t time_ns, uint64_t ms)
{
    return time_ns > ms * NS_PER_MS ? time_ns - ms * NS_PER_MS : 0;
}

void snapshot_take_calls(struct tap *tap, const struct call_batch *batch)
{
    const struct query *query = &tap->feed->query;
    if (!tap->flight || tap->feed->recorder->match.flight || query->filter.size == 0)
        return;
    struct picks picks = sieve_calls(tap, batch);
    if (picks.count == 0)
        return;

    const struct call *call = &batch->calls[picks.indices[0]];
    const char *name = function_name(&tap->process->functions.slots[call->slot]);
    uint64_t end_ns = call->duration_ns + timebase_time_ns(&tap->process->timebase,
                                                           batch->frames[call->frame].start_tsc);
    recorder_hold(tap->feed->recorder,
                  (struct match){
                      .flight = tap->flight,
                      .period = {ms_before(end_ns, query->last_ms),
                                 end_ns + (query->after_ms + ROUNDING_MS) * NS_PER_MS},
                      .function = quota_copy(NULL, name, strlen(name) + 1),
                      .tid = batch->tid,
                      .duration_ns = call->duration_ns,
                  });
}

void snapshot_tick(struct feed *feed)
{
    const struct match *match = &feed->recorder->match;
    const struct flight *flight = match->flight;
    /* One thread of a replay may be far ahead of another, so only its end is certain. */
    bool is_due = flight && (!flight->tap || match->is_cut_short ||
                             (!flight->is_replay && clock_unix_ns() >= match->period.until_ns));
    LIST_FOR_EACH (subscriber, subscriber, &feed->subscribers, feed_link) {
        if (is_due && !subscriber->wants_finish) {
            subscriber->wants_finish = true;
            peer_mark_pending(&subscriber->peer);
        }
    }
}

/* The chunks are the recorder's own, so the queue's size is no reason to drop them. */
static void chunk_send(void *context, struct chunk *chunk, uint64_t rows)
{
    struct subscriber *subscriber = context;
    peer_queue(&subscriber->peer, chunk);
    subscriber->counts.delivered += rows;
    subscriber->peer.engine->counters.rows_delivered += rows;
}

static void shortfall_write(const struct flight *flight, struct period period, struct buffer *out)
{
    const struct history *history = &flight->history;
    struct frame_origin origin = {history->proc, flight->pid};
    const char *setting = flight->recorder->feed == flight->recorder->feed->engine->recorder_feed
                              ? "the recorder's memory"
                              : "peer_memory";
    char text[MESSAGE_BYTES];
    if (history->forgotten_until_ns > period.from_ns) {
        snprintf(text, sizeof text,
                 "the snapshot starts %.3f s later than asked, for lack of memory; raise %s in "
                 "xrayd.conf, or trace fewer functions",
                 (double)(history->forgotten_until_ns - period.from_ns) / NS_PER_SECOND, setting);
        frame_write_warning(out, origin, "limit", text);
    }
    if (flight->recorder->match.is_cut_short)
        frame_write_warning(out, origin, "limit",
                            "the snapshot ends sooner than asked, for lack of memory; raise "
                            "peer_memory in xrayd.conf, or trace fewer functions");
}

static void flight_send(struct subscriber *subscriber, struct flight *flight, struct period period)
{
    struct peer *peer = &subscriber->peer;
    struct buffer *scratch = &peer->engine->scratch.frame;
    if (user_memory_excess(peer->engine, peer->user, 1)) {
        subscriber_fail(subscriber, "limit", "the snapshot does not fit in user_memory", 0);
        return;
    }
    const struct match *match = &flight->recorder->match;
    frame_write_snapshot(scratch, &(struct frame_snapshot){{flight->history.proc, flight->pid},
                                                           match->function,
                                                           match->tid,
                                                           match->duration_ns});
    peer_queue_frame(peer);
    struct chunk *introduction = flight_introduce(flight);
    peer_queue(peer, introduction);
    chunk_release(introduction);
    shortfall_write(flight, period, scratch);
    if (scratch->size > 0)
        peer_queue_frame(peer);

    history_send(&flight->history, period, (struct history_sink){subscriber, chunk_send}, scratch);
    if (flight->farewell && flight->end_ns <= period.until_ns)
        peer_queue(peer, flight->farewell);
}

static bool flight_is_chosen(const struct flight *flight, struct feed *feed)
{
    struct filter_subject subject = {
        .known = PROCESS_FIELDS,
        .pid = flight->pid,
        .uid = flight->uid,
        .name_bits = filter_match_name(feed->filter, FILTER_PROCESS, flight->name),
    };
    return peer_may_see(&feed->viewer, flight->uid) && flight->history.threads.count > 0 &&
           filter_evaluate(feed->filter, &subject) == VERDICT_YES;
}

/* The flight recorder counts back from the present, and a view from each process's end. */
static void flights_send(struct subscriber *subscriber, struct list *flights)
{
    struct feed *feed = subscriber->feed;
    LIST_FOR_EACH (flight, flight, flights, link) {
        uint64_t now_ns = feed->recorder ? flight_now_ns(flight) : clock_unix_ns();
        struct period period = {ms_before(now_ns, feed->query.last_ms), UINT64_MAX};
        if (!subscriber->peer.done && flight_now_ns(flight) >= period.from_ns &&
            flight_is_chosen(flight, feed))
            flight_send(subscriber, flight, period);
    }
}

void snapshot_send(struct subscriber *subscriber)
{
    struct feed *feed = subscriber->feed;
    struct feed *source = feed->recorder ? feed : feed->engine->recorder_feed;
    subscriber_flush_gaps(subscriber);
    if (feed->recorder && feed->query.filter.size > 0) {
        const struct match *match = &feed->recorder->match;
        if (match->flight)
            flight_send(subscriber, match->flight, match->period);
    } else if (source) {
        flights_send(subscriber, &source->recorder->ended);
        flights_send(subscriber, &source->recorder->living);
        feed_check_filter(feed);
    }
}
