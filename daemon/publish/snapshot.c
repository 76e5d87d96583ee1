#include "daemon/publish/snapshot.h"

#include <stdio.h>

#include "daemon/publish/recorder.h"

/* A start and a duration are each rounded down, so their sum can fall just before the exit. */
enum { ROUNDING_MS = 1 };

static const unsigned CHOOSING_FIELDS =
    FILTER_FUNCTION | FILTER_FUNC_ID | FILTER_END | FILTER_CAPTURED;
static const unsigned PROCESS_FIELDS = FILTER_PID | FILTER_UID | FILTER_PROCESS;

const char *flight_recorder_obstacle(const struct publisher *publisher, const struct filter *filter)
{
    if (publisher->flight_recorder && (filter_fields(filter) & ~PROCESS_FIELDS))
        return "the filter of a snapshot chooses processes, by pid, uid and process; to wait for "
               "a call, use --when";
    return publisher->flight_recorder
               ? NULL
               : "the flight recorder is off: set `memory` under [recorder] in xrayd.conf and "
                 "reload the daemon, or use `xrayctl snapshot --when`, which needs no setting";
}

static uint64_t ms_before(uint64_t time_ns, uint64_t ms)
{
    return time_ns > ms * NS_PER_MS ? time_ns - ms * NS_PER_MS : 0;
}

static bool awaits_match(const struct observation *observation)
{
    const struct recorder *recorder = observation->subscription->view_state;
    return observation->view_state && !recorder->match.recorded &&
           observation->subscription->request.filter.size > 0;
}

static void match_hold(struct observation *observation, const struct call_batch *batch,
                       const struct call *call)
{
    const struct request *request = &observation->subscription->request;
    const struct catalog *catalog = &observation->process->catalog;
    const char *name = function_name(&catalog->functions.slots[call->slot]);
    uint64_t end_ns = call->duration_ns +
                      timebase_time_ns(&catalog->timebase, batch->frames[call->frame].start_tsc);
    recorder_hold(observation->subscription->view_state,
                  (struct match){
                      .recorded = observation->view_state,
                      .period = {ms_before(end_ns, request->last_ms),
                                 end_ns + (request->after_ms + ROUNDING_MS) * NS_PER_MS},
                      .function = quota_copy(NULL, name, strlen(name) + 1),
                      .tid = batch->tid,
                      .duration_ns = call->duration_ns,
                      .is_running = call->end == CALL_RUNNING,
                  });
}

/* Looks for the first call that passes the filter. */
static void match_seek(struct observation *observation, const struct call_batch *batch)
{
    struct picks picks =
        awaits_match(observation) ? observation_pick_calls(observation, batch) : (struct picks){0};
    if (picks.count > 0)
        match_hold(observation, batch, &batch->calls[picks.indices[0]]);
}

static uint64_t running_age_ns(const struct subscription *subscription)
{
    uint64_t least_ns = filter_min_duration_ns(subscription->filter);
    return least_ns < UINT64_MAX - RUNNING_GRACE_NS ? least_ns + RUNNING_GRACE_NS : UINT64_MAX;
}

/*
 * `main` and event loops run for ever. So unless the request says which calls it means, only one
 * that is stuck counts: the innermost, of a thread that has made no record for all that time.
 */
static void running_match_seek(struct observation *observation, const struct call_batch *batch,
                               struct picks picks)
{
    const struct subscription *subscription = observation->subscription;
    const struct recorded_process *recorded = observation->view_state;
    const struct call *call = &batch->calls[picks.indices[0]];
    if (!awaits_match(observation) || call->duration_ns < running_age_ns(subscription))
        return;
    bool is_meant = (filter_fields(subscription->filter) & CHOOSING_FIELDS) ||
                    subscription->request.terms.globs.functions.size > 0;
    bool is_stuck = call == batch->calls && batch->unseen_ns >= running_age_ns(subscription) &&
                    !(batch->count == 1 && recorded->is_seen_from_start);
    if (is_meant || is_stuck)
        match_hold(observation, batch, call);
}

static void running_calls_review(struct subscription *subscription)
{
    struct recorder *recorder = subscription->view_state;
    uint64_t now_ms = daemon_now_ms(subscription->publisher->daemon);
    bool asks_for_time = filter_min_duration_ns(subscription->filter) > 0 ||
                         (filter_fields(subscription->filter) & FILTER_END);
    if (!asks_for_time || now_ms < recorder->running_due_ms)
        return;
    recorder->running_due_ms = now_ms + RUNNING_REVIEW_MS;
    LIST_FOR_EACH (observation, observation, &subscription->observations, link)
        if (awaits_match(observation))
            observation_show_running(observation, running_age_ns(subscription), running_match_seek);
}

/* Has the subscriber finish, once the time after a match has passed. */
static void match_await(struct subscription *subscription)
{
    running_calls_review(subscription);
    const struct recorder *recorder = subscription->view_state;
    const struct match *match = &recorder->match;
    const struct recorded_process *recorded = match->recorded;
    /* One thread of a replay may be far ahead of another, so only its end is certain. */
    bool is_due = recorded && (!recorded->observation || match->is_cut_short ||
                               (!recorded->is_replay && clock_unix_ns() >= match->period.until_ns));
    if (is_due)
        subscriber_ask_finish(recipients_first(&subscription->recipients));
}

/* The chunks are the recorder's own, so the queue's size is no reason to drop them. */
static void chunk_send(void *context, struct chunk *chunk, uint64_t rows)
{
    struct subscriber *subscriber = context;
    peer_queue(&subscriber->peer, chunk);
    subscriber->peer.counters[COUNTER_ROWS_DELIVERED] += rows;
}

static void shortfall_write(const struct recorded_process *recorded, struct period period,
                            struct buffer *out)
{
    const struct history *history = &recorded->history;
    struct frame_origin origin = {history->proc, recorded->pid};
    const char *setting =
        recorder_is_flight_recorder(recorded->recorder) ? "the recorder's memory" : "peer_memory";
    char text[MESSAGE_BYTES];
    if (history->forgotten_until_ns > period.from_ns) {
        snprintf(text, sizeof text,
                 "the snapshot starts %.3f s later than asked, for lack of memory; raise %s in "
                 "xrayd.conf, or trace fewer functions",
                 (double)(history->forgotten_until_ns - period.from_ns) / NS_PER_SECOND, setting);
        frame_write_warning(out, origin, "limit", text);
    }
    if (recorded->recorder->match.is_cut_short)
        frame_write_warning(out, origin, "limit",
                            "the snapshot ends sooner than asked, for lack of memory; raise "
                            "peer_memory in xrayd.conf, or trace fewer functions");
}

/* 0 if it is not known how far the history reaches. */
static uint64_t end_of(const struct recorded_process *recorded, struct period period)
{
    uint64_t now_ns = recorded->recorder->match.is_cut_short ? 0 : recorded_now_ns(recorded);
    return now_ns < period.until_ns ? now_ns : period.until_ns;
}

static void recorded_send(struct subscriber *subscriber, struct recorded_process *recorded,
                          struct period period)
{
    struct peer *peer = &subscriber->peer;
    if (user_memory_excess(peer->user, 1)) {
        subscriber_fail(subscriber, "limit", "the snapshot does not fit in user_memory", 0);
        return;
    }
    const struct match *match = &recorded->recorder->match;
    struct buffer out = {0};
    frame_write_snapshot(&out, &(struct frame_snapshot){{recorded->history.proc, recorded->pid},
                                                        match->function,
                                                        match->tid,
                                                        match->duration_ns,
                                                        match->is_running,
                                                        end_of(recorded, period)});
    peer_queue_buffer(peer, &out);
    struct chunk *introduction = recorded_introduce(recorded);
    peer_queue(peer, introduction);
    chunk_release(introduction);
    shortfall_write(recorded, period, &out);
    peer_queue_buffer(peer, &out);

    history_send(&recorded->history, period, (struct history_sink){subscriber, chunk_send});
    if (recorded->farewell && recorded->end_ns <= period.until_ns)
        peer_queue(peer, recorded->farewell);
}

static bool recorded_is_chosen(const struct recorded_process *recorded,
                               struct subscription *subscription)
{
    struct filter_subject subject = {
        .known = PROCESS_FIELDS,
        .pid = recorded->pid,
        .uid = recorded->uid,
        .name_bits = filter_match_name(subscription->filter, FILTER_PROCESS, recorded->name),
    };
    return peer_may_see(&subscription->viewer, recorded->uid) &&
           request_covers(&subscription->request, recorded->pid) &&
           recorded->history.threads.count > 0 &&
           filter_evaluate(subscription->filter, &subject) == VERDICT_YES;
}

/* The flight recorder counts back from the present, and a view from each process's end. */
static void list_send(struct subscriber *subscriber, struct list *processes)
{
    struct subscription *subscription = subscriber->subscription;
    LIST_FOR_EACH (recorded_process, recorded, processes, link) {
        uint64_t now_ns = recorder_is_flight_recorder(recorded->recorder)
                              ? clock_unix_ns()
                              : recorded_now_ns(recorded);
        struct period period = {ms_before(now_ns, subscription->request.last_ms), UINT64_MAX};
        if (!subscriber->peer.done && recorded_now_ns(recorded) >= period.from_ns &&
            recorded_is_chosen(recorded, subscription))
            recorded_send(subscriber, recorded, period);
    }
}

static void recorder_send(struct recorder *recorder, struct subscriber *subscriber)
{
    list_send(subscriber, &recorder->ended);
    list_send(subscriber, &recorder->living);
    subscription_check_limits(subscriber->subscription);
}

static void snapshot_finish(struct subscription *subscription, struct subscriber *subscriber)
{
    struct recorder *recorder = subscription->view_state;
    subscriber_flush_gaps(subscriber);
    if (subscription->request.filter.size == 0)
        recorder_send(recorder, subscriber);
    else if (recorder->match.recorded)
        recorded_send(subscriber, recorder->match.recorded, recorder->match.period);
}

const struct view SNAPSHOT_VIEW = {
    .scope = FILTER_CALLS,
    .unit = GAP_RECORDS,
    .start = recorder_start,
    .stop = recorder_stop,
    .tick = match_await,
    .finish = snapshot_finish,
    .open = recorder_open,
    .close = recorder_close,
    .take_records = recorder_take_records,
    .take_calls = match_seek,
    .take_gap = recorder_take_gap,
    .take_muting = recorder_take_muting,
    .end_thread = recorder_end_thread,
    .end_process = recorder_end_process,
};

/* The flight recorder may have been turned off since the request came. */
static void flight_snapshot_finish(struct subscription *subscription, struct subscriber *subscriber)
{
    if (subscription->publisher->flight_recorder)
        recorder_send(subscription->publisher->flight_recorder->view_state, subscriber);
}

const struct view FLIGHT_SNAPSHOT_VIEW = {
    .scope = FILTER_CALLS,
    .unit = GAP_RECORDS,
    .finish = flight_snapshot_finish,
};

static void flight_recorder_start(struct publisher *publisher)
{
    static const struct view view = {
        .scope = FILTER_RECORDS,
        .start = recorder_start,
        .stop = recorder_stop,
        .open = recorder_open,
        .close = recorder_close,
        .take_records = recorder_take_records,
        .take_gap = recorder_take_gap,
        .take_muting = recorder_take_muting,
        .end_thread = recorder_end_thread,
        .end_process = recorder_end_process,
    };
    struct filter_error error;
    struct filter *everything = filter_compile("", 0, view.scope, &error);
    memory_require(everything);
    publisher->flight_recorder =
        subscription_new(publisher, &view, &(struct request){.view = VIEW_SNAPSHOT}, everything,
                         &(struct peer_identity){.sees_all = true});
    subscription_start(publisher->flight_recorder);
}

void flight_recorder_configure(struct publisher *publisher)
{
    bool is_wanted = publisher->daemon->limits.recorder_bytes > 0;
    if (is_wanted && publisher->flight_recorder) {
        recorder_trim(publisher->flight_recorder->view_state);
    } else if (is_wanted) {
        flight_recorder_start(publisher);
    } else if (publisher->flight_recorder) {
        subscription_free(publisher->flight_recorder);
        publisher->flight_recorder = NULL;
    }
}

size_t flight_recorder_bytes(const struct publisher *publisher)
{
    if (!publisher->flight_recorder)
        return 0;
    const struct recorder *recorder = publisher->flight_recorder->view_state;
    return recorder->quota.used_bytes;
}
