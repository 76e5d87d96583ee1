#include "daemon/publish/explain_view.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/analysis/encoding.h"
#include "daemon/ingest/last_word.h"
#include "daemon/publish/held_calls.h"
#include "daemon/publish/usual_calls.h"
#include "proto/base/utf8.h"

enum {
    /* A call that has made a tail call waits this long for its callee. */
    TAIL_CALLEE_MS = 100,
    /* When the view ends, a call that is this far past the threshold is sent as running. */
    LAST_GRACE_MS = 100,
    /* With `running`, a call that has not ended is sent again this often. */
    REPEAT_MS = 5000,
    /* A process is pointed out if neither it nor another has made a record for this long. */
    SILENCE_MS = 3000,
};

/* With these a filter picks out single calls, so each is sent even if its caller is too. */
static const unsigned SELECTIVE_FIELDS = FILTER_FUNCTION | FILTER_FUNC_ID | FILTER_ARG0 |
                                         FILTER_SELF | FILTER_DEPTH | FILTER_STACK | FILTER_END |
                                         FILTER_CAPTURED;

/* Of the subscription. */
struct explaining {
    uint64_t review_due_ms, repeat_due_ms;
    bool is_repeating;   /* In this review. */
    uint64_t running_ns; /* The age from which a call that has not ended is sent. */
    bool has_records;    /* Of some process that has a function to explain. */
    bool has_sent;
    uint64_t call_count;
    uint64_t longest_ns;
    /* Why a slow call may not have been sent. */
    uint64_t at_least_count;
    bool has_lost_calls;
    struct usual_calls usual;
    uint64_t slowest_ns[]; /* The request's `slowest_calls`, the slowest first. */
};

/* Of one process. */
struct explained {
    uint64_t silent_until_ms; /* 0 once that time has come. */
    /* The calls that were sent as running and still run: by this review, and by the last. */
    struct id_map running;
    struct id_map were_running;
    struct held_calls held;
};

static void explain_start(struct subscription *subscription)
{
    const struct request *request = &subscription->request;
    struct explaining *explaining =
        quota_alloc(NULL, sizeof *explaining + request->slowest_calls * sizeof(uint64_t));
    explaining->running_ns = request->over_ns + RUNNING_GRACE_NS;
    subscription->view_state = explaining;
}

static void explain_stop(struct subscription *subscription)
{
    quota_free(NULL, subscription->view_state);
}

static void explain_open(struct observation *observation)
{
    struct explained *explained = quota_alloc(&observation->process->quota, sizeof *explained);
    explained->silent_until_ms =
        daemon_now_ms(observation->subscription->publisher->daemon) + SILENCE_MS;
    explained->held.observation = observation;
    observation->view_state = explained;
}

static void explain_close(struct observation *observation)
{
    struct explained *explained = observation->view_state;
    held_calls_release(&explained->held);
    quota_map_forget(&observation->process->quota, &explained->running);
    quota_free(&observation->process->quota, explained);
}

static const char *first_glob(const struct subscription *subscription)
{
    return (const char *)subscription->request.terms.explained.functions.data;
}

static void notice_send(struct subscription *subscription, const char *code, const char *message)
{
    char text[2 * MESSAGE_BYTES];
    utf8_copy(text, sizeof text, message, strlen(message));
    struct buffer out = {0};
    frame_write_notice(&out, code, text);
    recipients_send(&subscription->recipients, &out);
}

static bool is_explained(const struct observation *observation, const struct call_start *start)
{
    return observation->observer.selection->explained.chosen[start->ordinal] &&
           row_context_sees(&observation->observer.context, start);
}

/*
 * The start of the nearest explained caller, if its tree could stand for the call. Or 0. A caller
 * that is old enough to have been sent as running may never end, so it stands for no later call.
 */
static uint32_t caller_find(const struct observation *observation, const struct call_batch *batch,
                            uint32_t start)
{
    const struct subscription *subscription = observation->subscription;
    if (filter_fields(subscription->filter) & SELECTIVE_FIELDS)
        return 0;
    uint32_t at = batch->starts[start].parent;
    while (at != 0 && !is_explained(observation, &batch->starts[at]))
        at = batch->starts[at].parent;
    uint64_t age_ns = timebase_span_ns(&observation->process->catalog.timebase,
                                       batch->starts[start].tsc - batch->starts[at].tsc);
    return age_ns < subscription->request.over_ns + RUNNING_GRACE_NS ? at : 0;
}

/*
 * Returns the start of the outermost caller that could stand for the call, or the call's own. Or 0
 * if one of those callers is sure to be sent: it is `wanted`, which is by start, or there is no
 * filter.
 */
static uint32_t outermost_find(const struct observation *observation,
                               const struct call_batch *batch, uint32_t start, const bool *wanted)
{
    for (uint32_t caller; (caller = caller_find(observation, batch, start)) != 0; start = caller)
        if (wanted[caller] || observation->rows.passes_all)
            return 0;
    return start;
}

/* No call that takes this long or less is wanted now. */
static uint64_t threshold_ns(const struct subscription *subscription)
{
    const struct request *request = &subscription->request;
    const struct explaining *explaining = subscription->view_state;
    uint64_t least_ns =
        request->slowest_calls > 0 ? explaining->slowest_ns[request->slowest_calls - 1] : 0;
    return least_ns > request->over_ns ? least_ns : request->over_ns;
}

static void slowest_enter(struct subscription *subscription, uint64_t duration_ns)
{
    uint64_t *slowest_ns = ((struct explaining *)subscription->view_state)->slowest_ns;
    size_t at = subscription->request.slowest_calls;
    if (at-- == 0 || duration_ns <= slowest_ns[at])
        return;
    for (; at > 0 && slowest_ns[at - 1] < duration_ns; at--)
        slowest_ns[at] = slowest_ns[at - 1];
    slowest_ns[at] = duration_ns;
}

/* Sends the call, or with `may_wait` holds it while a caller could still be sent in its place. */
static void call_send(struct observation *observation, const struct call_batch *batch,
                      const uint16_t *index, uint32_t outermost, bool may_wait)
{
    struct recipients *recipients = observation_recipients(observation);
    struct held_calls *held = &((struct explained *)observation->view_state)->held;
    uint32_t start = batch->calls[*index].start;
    struct held_call call = {
        .nesting = {call_key(batch, outermost), call_first_tsc(batch, start)},
        .since_ms = daemon_now_ms(observation->subscription->publisher->daemon),
        .rows = {{observation_origin(observation).proc, batch->pid}, batch->tid, 1, GAP_CALLS},
    };
    ((struct explaining *)observation->subscription->view_state)->has_sent = true;
    held_calls_drop_inside(held, call.nesting);
    if (!recipients_have_room(recipients, call.rows.origin.proc)) {
        recipients_lose_rows(recipients, call.rows);
        return;
    }
    observation_catch_up(observation);
    encode_calls(&observation->observer.context, batch, (struct picks){index, 1}, &call.frame);
    if (may_wait && outermost != start) {
        held_calls_add(held, call);
        return;
    }
    if (may_wait)
        slowest_enter(observation->subscription, batch->calls[*index].duration_ns);
    recipients_send_rows(recipients, &call.frame, call.rows);
}

static void at_least_count(struct subscription *subscription, const struct call *call)
{
    struct explaining *explaining = subscription->view_state;
    if (call->duration_ns > threshold_ns(subscription) || explaining->at_least_count++ > 0)
        return;
    char text[MESSAGE_BYTES];
    snprintf(text, sizeof text,
             "some calls of '%.100s' may be slow and not be shown, since they %s",
             first_glob(subscription),
             call->end == CALL_UNWOUND
                 ? "are left by an exception or longjmp, and are timed only as far as they are seen"
                 : "end by a tail call into untraced code, and are timed only up to it. Build with "
                   "-fno-optimize-sibling-calls");
    notice_send(subscription, "may-be-slow", text);
}

/* All that most batches cost. Returns how long the slowest call to explain took. */
static uint64_t calls_scan(const struct observation *observation, const struct call_batch *batch)
{
    struct explaining *explaining = observation->subscription->view_state;
    const bool *chosen = observation->observer.selection->explained.chosen;
    uint64_t longest_ns = 0, count = 0;
    for (const struct call *call = batch->calls; call < batch->calls + batch->count; call++) {
        uint64_t duration_ns = chosen[call->ordinal] ? call->duration_ns : 0;
        longest_ns = duration_ns > longest_ns ? duration_ns : longest_ns;
        count += chosen[call->ordinal];
        if (call->end != CALL_RETURN && chosen[call->ordinal] && call_is_at_least(batch, call))
            at_least_count(observation->subscription, call);
    }
    explaining->call_count += count;
    if (longest_ns > explaining->longest_ns)
        explaining->longest_ns = longest_ns;
    return longest_ns;
}

/* A call that was sent as running is sent again when it ends. */
static bool is_slow(const struct observation *observation, const struct call_batch *batch,
                    const struct call *call)
{
    const struct explained *explained = observation->view_state;
    return call->duration_ns > threshold_ns(observation->subscription) ||
           id_map_get(&explained->running, call_key(batch, call->start));
}

static bool is_usual(const struct observation *observation, const struct call_batch *batch,
                     const struct call *call)
{
    return is_explained(observation, &batch->starts[call->start]) && call->end != CALL_OPEN &&
           !is_slow(observation, batch, call) && caller_find(observation, batch, call->start) == 0;
}

static void slow_calls_send(struct observation *observation, const struct call_batch *batch)
{
    struct subscription *subscription = observation->subscription;
    struct explaining *explaining = subscription->view_state;
    struct picks picks = observation_pick_calls(observation, batch);
    bool wanted[CALL_STARTS_MAX];
    memset(wanted, 0, batch->start_count);
    for (size_t i = 0; i < picks.count; i++) {
        const struct call *call = &batch->calls[picks.indices[i]];
        wanted[call->start] = is_explained(observation, &batch->starts[call->start]) &&
                              is_slow(observation, batch, call);
    }
    size_t sent = 0;
    for (size_t i = 0; i < picks.count; i++) {
        const struct call *call = &batch->calls[picks.indices[i]];
        /* The threshold rises as the slowest calls are found. */
        uint32_t outermost = wanted[call->start] && is_slow(observation, batch, call)
                                 ? outermost_find(observation, batch, call->start, wanted)
                                 : 0;
        if (outermost != 0)
            call_send(observation, batch, &picks.indices[i], outermost, true);
        else if (subscription->request.usual && is_usual(observation, batch, call))
            usual_calls_add(&explaining->usual, observation, batch, call);
        sent += outermost != 0;
    }
    recipients_count_filtered(&subscription->recipients, picks.count - sent);
}

static void explain_take_calls(struct observation *observation, const struct call_batch *batch)
{
    struct subscription *subscription = observation->subscription;
    struct explained *explained = observation->view_state;
    uint64_t longest_ns = calls_scan(observation, batch);
    if (longest_ns > threshold_ns(subscription) || longest_ns >= RUNNING_GRACE_NS ||
        subscription->request.usual)
        slow_calls_send(observation, batch);
    else
        recipients_count_filtered(&subscription->recipients, batch->count);
    held_calls_send_ended(&explained->held, batch);
}

static void explain_take_records(struct observation *observation,
                                 const struct numbered_batch *batch)
{
    (void)batch;
    struct explaining *explaining = observation->subscription->view_state;
    explaining->has_records |= observation->observer.selection->explained.match_count > 0;
}

static void held_send_all(struct observation *observation)
{
    struct explained *explained = observation->view_state;
    if (explained)
        held_calls_send_older(&explained->held, UINT64_MAX);
}

static void explain_take_gap(struct observation *observation, const struct gap *gap)
{
    struct subscription *subscription = observation->subscription;
    struct explaining *explaining = subscription->view_state;
    if (gap->spared != 0)
        return;
    /* The calls around the held ones may be lost. */
    held_send_all(observation);
    if (explaining->has_lost_calls || observation->observer.selection->explained.match_count == 0)
        return;
    explaining->has_lost_calls = true;
    char text[MESSAGE_BYTES];
    snprintf(text, sizeof text, "slow calls of '%.100s' may be missing, since records were lost",
             first_glob(subscription));
    notice_send(subscription, "may-be-lost", text);
}

static void explain_end_process(struct observation *observation, const char *state)
{
    (void)state;
    held_send_all(observation);
}

static void running_take(struct observation *observation, const struct call_batch *batch,
                         struct picks picks)
{
    const struct explaining *explaining = observation->subscription->view_state;
    struct explained *explained = observation->view_state;
    bool wanted[CALL_STARTS_MAX];
    memset(wanted, 0, batch->start_count);
    for (size_t i = picks.count; i-- > 0;) {
        const struct call *call = &batch->calls[picks.indices[i]];
        wanted[call->start] = call->duration_ns >= explaining->running_ns &&
                              is_explained(observation, &batch->starts[call->start]);
        uint32_t outermost =
            wanted[call->start] ? outermost_find(observation, batch, call->start, wanted) : 0;
        if (outermost == 0)
            continue;
        uint64_t key = call_key(batch, call->start);
        quota_map_put(&observation->process->quota, &explained->running, key, explained);
        if (explaining->is_repeating || !id_map_get(&explained->were_running, key))
            call_send(observation, batch, &picks.indices[i], outermost, false);
    }
}

static void silence_report(struct observation *observation)
{
    char text[MESSAGE_BYTES];
    snprintf(text, sizeof text,
             "no traced function has been called in %d s. It is idle, or was stuck before this "
             "began: `xrayctl stacks --pid %" PRIu32 "` shows where it is",
             SILENCE_MS / 1000, observation_origin(observation).pid);
    struct buffer out = {0};
    frame_write_warning(&out, observation_origin(observation), "silent", text);
    recipients_send(observation_recipients(observation), &out);
}

static void process_review(struct observation *observation, uint64_t now_ms, uint64_t lateness_ms)
{
    const struct explaining *explaining = observation->subscription->view_state;
    struct explained *explained = observation->view_state;
    struct selection *selection = observation->observer.selection;
    struct process *process = observation->process;
    if (!selection || !process->clock || selection->explained.match_count == 0)
        return;
    if (explained->silent_until_ms > 0 && now_ms >= explained->silent_until_ms) {
        explained->silent_until_ms = 0;
        if (!explaining->has_records)
            silence_report(observation);
    }
    if (!thread_stacks_are_empty(&selection->threads)) {
        uint64_t tsc = last_word_tsc(process);
        uint64_t ticks = process->catalog.timebase.ticks_per_second / 1000 * lateness_ms;
        thread_stacks_settle(&selection->threads, tsc > ticks ? tsc - ticks : 0);
    }
    explained->were_running = explained->running;
    explained->running = (struct id_map){0};
    observation_show_running(observation, explaining->running_ns, running_take);
    quota_map_forget(&process->quota, &explained->were_running);
    /* By now the call around a held one would have been sent as running, had it passed. */
    uint64_t patience_ms = (explaining->running_ns + RUNNING_GRACE_NS) / NS_PER_MS;
    held_calls_send_older(&explained->held, now_ms > patience_ms ? now_ms - patience_ms : 0);
}

static void explain_tick(struct subscription *subscription)
{
    struct explaining *explaining = subscription->view_state;
    uint64_t now_ms = daemon_now_ms(subscription->publisher->daemon);
    if (now_ms < explaining->review_due_ms)
        return;
    explaining->review_due_ms = now_ms + RUNNING_REVIEW_MS;
    explaining->is_repeating = subscription->request.running && now_ms >= explaining->repeat_due_ms;
    if (explaining->is_repeating)
        explaining->repeat_due_ms = now_ms + REPEAT_MS;
    LIST_FOR_EACH (observation, observation, &subscription->observations, link)
        process_review(observation, now_ms, TAIL_CALLEE_MS);
}

static void emptiness_explain(struct subscription *subscription)
{
    const struct explaining *explaining = subscription->view_state;
    char text[MESSAGE_BYTES];
    if (explaining->call_count == 0)
        snprintf(text, sizeof text,
                 "other functions ran, but no call of '%.100s' began and ended. If it did run, the "
                 "compiler has inlined it there: explain its caller",
                 first_glob(subscription));
    else if (explaining->at_least_count > 0)
        snprintf(text, sizeof text,
                 "the end of %" PRIu64 " of the %" PRIu64
                 " calls of '%.100s' was not seen, so they "
                 "may have been slow. The longest that was seen took %.3f ms",
                 explaining->at_least_count, explaining->call_count, first_glob(subscription),
                 (double)explaining->longest_ns / NS_PER_MS);
    else
        snprintf(text, sizeof text,
                 "no call of '%.100s' %s. Of %" PRIu64 ", the slowest took %.3f ms",
                 first_glob(subscription),
                 explaining->longest_ns > subscription->request.over_ns
                     ? "was both slow and passed the filter"
                     : "was that slow",
                 explaining->call_count, (double)explaining->longest_ns / NS_PER_MS);
    notice_send(subscription, explaining->at_least_count > 0 ? "may-be-slow" : "none-slow", text);
}

/* Sends what is slow and still running, without waiting out its second. */
static void explain_finish(struct subscription *subscription, struct subscriber *subscriber)
{
    (void)subscriber;
    struct explaining *explaining = subscription->view_state;
    explaining->running_ns = threshold_ns(subscription) + LAST_GRACE_MS * NS_PER_MS;
    explaining->is_repeating = subscription->request.running;
    LIST_FOR_EACH (observation, observation, &subscription->observations, link) {
        process_review(observation, 0, 0);
        held_send_all(observation);
    }
    usual_calls_finish(&explaining->usual, &subscription->recipients);
    if (!explaining->has_sent && !explaining->has_lost_calls &&
        (explaining->has_records || explaining->call_count > 0))
        emptiness_explain(subscription);
}

const struct view EXPLAIN_VIEW = {
    .scope = FILTER_CALLS,
    .unit = GAP_CALLS,
    .has_few_rows = true,
    .start = explain_start,
    .stop = explain_stop,
    .tick = explain_tick,
    .finish = explain_finish,
    .open = explain_open,
    .close = explain_close,
    .take_records = explain_take_records,
    .take_calls = explain_take_calls,
    .take_gap = explain_take_gap,
    .end_process = explain_end_process,
};
