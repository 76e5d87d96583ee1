#include "daemon/publish/snapshot.h"

#include <stdio.h>

#include "daemon/publish/keeper.h"

/* A start and a duration are each rounded down, so their sum can fall just before the exit. */
enum { ROUNDING_MS = 1 };

static const unsigned CHOOSING_FIELDS =
    FILTER_FUNCTION | FILTER_FUNC_ID | FILTER_END | FILTER_CAPTURED;

const char *flight_recorder_obstacle(const struct publisher *publisher, const struct filter *filter)
{
    if (publisher->flight_recorder && (filter_fields(filter) & ~(unsigned)FILTER_PROCESS_FIELDS))
        return "the filter of a snapshot chooses processes, by pid, ppid, uid, cgroup and process; "
               "to wait for "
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
    const struct keeper *keeper = observation->subscription->view_state;
    return observation->view_state && !keeper->match.recorded &&
           observation->subscription->request.filter.size > 0;
}

static void match_hold(struct observation *observation, const struct call_batch *batch,
                       const struct call *call)
{
    const struct request *request = &observation->subscription->request;
    const struct catalog *catalog = &observation->process->catalog;
    const char *name = function_name(&catalog->functions.seen[call->ordinal]);
    uint64_t end_ns =
        call->duration_ns + timebase_time_ns(&catalog->timebase, batch->starts[call->start].tsc);
    keeper_hold(observation->subscription->view_state,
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
    struct keeper *keeper = subscription->view_state;
    uint64_t now_ms = daemon_now_ms(subscription->publisher->daemon);
    bool asks_for_time = filter_min_duration_ns(subscription->filter) > 0 ||
                         (filter_fields(subscription->filter) & FILTER_END);
    if (!asks_for_time || now_ms < keeper->running_due_ms)
        return;
    keeper->running_due_ms = now_ms + RUNNING_REVIEW_MS;
    LIST_FOR_EACH (observation, observation, &subscription->observations, link)
        if (awaits_match(observation))
            observation_show_running(observation, running_age_ns(subscription), running_match_seek);
}

/* Has the subscriber finish, once the time after a match has passed. */
static void match_await(struct subscription *subscription)
{
    running_calls_review(subscription);
    const struct keeper *keeper = subscription->view_state;
    const struct match *match = &keeper->match;
    const struct recorded_process *recorded = match->recorded;
    /* One thread of a replay may be far ahead of another, so only its end is certain. */
    bool is_due = recorded && (!recorded->observation || match->is_cut_short ||
                               (!recorded->is_replay && clock_unix_ns() >= match->period.until_ns));
    if (is_due)
        subscriber_ask_finish(recipients_first(&subscription->recipients));
}

/* The chunks are the keeper's own, so the queue's size is no reason to drop them. */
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
        keeper_is_flight_recorder(recorded->keeper) ? "the recorder's memory" : "peer_memory";
    char text[MESSAGE_BYTES];
    if (history->forgotten_until_ns > period.from_ns) {
        snprintf(text, sizeof text,
                 "the snapshot starts %.3f s later than asked, for lack of memory; raise %s in "
                 "xrayd.conf, or trace fewer functions",
                 (double)(history->forgotten_until_ns - period.from_ns) / NS_PER_SECOND, setting);
        frame_write_warning(out, origin, "limit", text);
    }
    if (recorded->keeper->match.is_cut_short)
        frame_write_warning(out, origin, "limit",
                            "the snapshot ends sooner than asked, for lack of memory; raise "
                            "peer_memory in xrayd.conf, or trace fewer functions");
}

/* 0 if it is not known how far the history reaches. */
static uint64_t end_of(const struct recorded_process *recorded, struct period period)
{
    uint64_t now_ns = recorded->keeper->match.is_cut_short ? 0 : recorded_now_ns(recorded);
    return now_ns < period.until_ns ? now_ns : period.until_ns;
}

static void recorded_send(struct subscriber *subscriber, struct recorded_process *recorded,
                          struct period period)
{
    struct peer *peer = &subscriber->peer;
    if (recorded->history.threads.count == 0)
        return;
    if (user_memory_excess(peer->user, 1)) {
        subscriber_fail(subscriber, "limit", "the snapshot does not fit in user_memory", 0);
        return;
    }
    const struct match *match = &recorded->keeper->match;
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
        .known = FILTER_PROCESS_FIELDS,
        .pid = recorded->pid,
        .uid = recorded->uid,
        .name_bits = filter_match_name(subscription->filter, FILTER_PROCESS, recorded->name),
    };
    filter_subject_add_lineage(&subject, subscription->filter, recorded->lineage.ancestors[0],
                               recorded->lineage.cgroups);
    return peer_may_see(&subscription->viewer, recorded->uid) &&
           service_has(&subscription->request.service, recorded->pid, &recorded->lineage) &&
           filter_evaluate(subscription->filter, &subject) == VERDICT_YES;
}

/* Counts back from each process's end. */
static void list_send(struct subscriber *subscriber, struct list *processes)
{
    struct subscription *subscription = subscriber->subscription;
    LIST_FOR_EACH (recorded_process, recorded, processes, link) {
        uint64_t from_ns = ms_before(recorded_now_ns(recorded), subscription->request.last_ms);
        if (!subscriber->peer.done && recorded_is_chosen(recorded, subscription))
            recorded_send(subscriber, recorded, (struct period){from_ns, UINT64_MAX});
    }
}

static void snapshot_finish(struct subscription *subscription, struct subscriber *subscriber)
{
    struct keeper *keeper = subscription->view_state;
    subscriber_flush_gaps(subscriber);
    if (subscription->request.filter.size == 0) {
        list_send(subscriber, &keeper->ended);
        list_send(subscriber, &keeper->living);
        subscription_check_limits(subscription);
    } else if (keeper->match.recorded) {
        recorded_send(subscriber, keeper->match.recorded, keeper->match.period);
    }
}

const struct view SNAPSHOT_VIEW = {
    .scope = FILTER_CALLS,
    .unit = GAP_RECORDS,
    .start = keeper_start,
    .stop = keeper_stop,
    .tick = match_await,
    .finish = snapshot_finish,
    .open = keeper_open,
    .close = keeper_close,
    .take_records = keeper_take_records,
    .take_calls = match_seek,
    .take_gap = keeper_take_gap,
    .take_muting = keeper_take_muting,
    .end_thread = keeper_end_thread,
    .end_process = keeper_end_process,
};

/* A request for a snapshot from the flight recorder, while it waits for the last records. */
struct asking {
    struct period period; /* It ends at the moment of the request. */
    uint64_t serial;      /* A process that has answered a later PATCH has sent all of that. */
    struct id_map sent;   /* By proc. */
};

static void asking_start(struct subscription *subscription)
{
    struct asking *asking = subscription->view_state = quota_alloc(NULL, sizeof *asking);
    uint64_t now_ns = clock_unix_ns();
    asking->period = (struct period){ms_before(now_ns, subscription->request.last_ms),
                                     now_ns + ROUNDING_MS * NS_PER_MS};
    asking->serial = subscription->publisher->registry->serial;
}

static void asking_stop(struct subscription *subscription)
{
    struct asking *asking = subscription->view_state;
    id_map_release(&asking->sent, NULL);
    quota_free(NULL, asking);
}

/* Each process goes as soon as it can, since newer records would push its past out. */
static void asking_serve(struct subscription *subscription, struct list *processes, bool is_last)
{
    struct asking *asking = subscription->view_state;
    struct subscriber *subscriber = recipients_first(&subscription->recipients);
    LIST_FOR_EACH (recorded_process, recorded, processes, link) {
        const struct history *history = &recorded->history;
        bool has_answered = !recorded->observation ||
                            recorded->observation->process->patch.settled_serial > asking->serial;
        bool is_slipping = history->forgotten_until_ns > asking->period.from_ns &&
                           history->last_ns > asking->period.until_ns;
        if (subscriber->peer.done || !(has_answered || is_slipping || is_last) ||
            id_map_get(&asking->sent, history->proc) ||
            recorded_now_ns(recorded) < asking->period.from_ns ||
            !recorded_is_chosen(recorded, subscription))
            continue;
        quota_map_put(NULL, &asking->sent, history->proc, asking);
        recorded_send(subscriber, recorded, asking->period);
        if (has_answered || !recorded->observation)
            continue;
        struct buffer out = {0};
        frame_write_warning(&out, (struct frame_origin){history->proc, recorded->pid},
                            "patch-failed",
                            "it has not answered, so its last records may be missing");
        subscriber_send_buffer(subscriber, &out);
    }
}

/* The flight recorder may have been turned off since the request came. */
static void asking_advance(struct subscription *subscription, bool is_last)
{
    if (!subscription->publisher->flight_recorder)
        return;
    struct keeper *keeper = subscription->publisher->flight_recorder->view_state;
    asking_serve(subscription, &keeper->ended, is_last);
    asking_serve(subscription, &keeper->living, is_last);
    subscription_check_limits(subscription);
}

static void asking_tick(struct subscription *subscription)
{
    asking_advance(subscription, false);
}

static void asking_finish(struct subscription *subscription, struct subscriber *subscriber)
{
    (void)subscriber;
    asking_advance(subscription, true);
}

const struct view FLIGHT_SNAPSHOT_VIEW = {
    .scope = FILTER_CALLS,
    .unit = GAP_RECORDS,
    .start = asking_start,
    .stop = asking_stop,
    .tick = asking_tick,
    .finish = asking_finish,
};

static void flight_recorder_start(struct publisher *publisher)
{
    static const struct view view = {
        .scope = FILTER_RECORDS,
        .start = keeper_start,
        .stop = keeper_stop,
        .open = keeper_open,
        .close = keeper_close,
        .take_records = keeper_take_records,
        .take_gap = keeper_take_gap,
        .take_muting = keeper_take_muting,
        .end_thread = keeper_end_thread,
        .end_process = keeper_end_process,
    };
    const struct recorder_terms *terms = &publisher->daemon->limits.recorder;
    struct request request = {.view = VIEW_SNAPSHOT, .terms.budget_percent = terms->budget_percent};
    struct globs *globs = &request.terms.globs;
    buffer_append(&globs->functions, terms->functions, recorder_globs_size(terms->functions));
    buffer_append(&globs->skip, terms->skip, recorder_globs_size(terms->skip));
    struct filter_error error;
    struct filter *filter =
        filter_compile(terms->filter, strlen(terms->filter), view.scope, &error);
    memory_require(filter && !globs->functions.failed && !globs->skip.failed);
    request_find_named(&request, filter);
    publisher->flight_recorder = subscription_new(publisher, &view, &request, filter,
                                                  &(struct peer_identity){.sees_all = true});
    subscription_start(publisher->flight_recorder);
}

static bool terms_equal(const struct recorder_terms *a, const struct recorder_terms *b)
{
    return a->budget_percent == b->budget_percent && strcmp(a->filter, b->filter) == 0 &&
           memcmp(a->functions, b->functions, sizeof a->functions) == 0 &&
           memcmp(a->skip, b->skip, sizeof a->skip) == 0;
}

void flight_recorder_configure(struct publisher *publisher, const struct recorder_terms *before)
{
    const struct limits *limits = &publisher->daemon->limits;
    if (publisher->flight_recorder &&
        (limits->recorder_bytes == 0 || !terms_equal(before, &limits->recorder))) {
        subscription_free(publisher->flight_recorder);
        publisher->flight_recorder = NULL;
    }
    if (publisher->flight_recorder)
        keeper_trim(publisher->flight_recorder->view_state);
    else if (limits->recorder_bytes > 0)
        flight_recorder_start(publisher);
}

size_t flight_recorder_bytes(const struct publisher *publisher, const struct peer_identity *viewer)
{
    if (!publisher->flight_recorder)
        return 0;
    const struct keeper *keeper = publisher->flight_recorder->view_state;
    size_t bytes = 0;
    const struct list *lists[] = {&keeper->living, &keeper->ended};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        LIST_FOR_EACH (recorded_process, recorded, lists[i], link)
            bytes += peer_may_see(viewer, recorded->uid) ? recorded->history.quota.used_bytes : 0;
    return bytes;
}
