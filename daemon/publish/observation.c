#include "daemon/publish/observation.h"

#include "daemon/ingest/last_word.h"
#include "daemon/publish/process_frames.h"

static struct observation *observation_of(const struct observer *observer)
{
    return CONTAINER_OF(observer, struct observation, observer);
}

static const struct view *view_of(const struct observation *observation)
{
    return observation->subscription->view;
}

static void on_clock_changed(struct observer *observer)
{
    const struct catalog *catalog = observer->context.catalog;
    struct buffer out = {0};
    frame_write_clock(&out, catalog->origin.proc, &catalog->timebase);
    recipients_send(observation_recipients(observation_of(observer)), &out);
}

static void on_event_described(struct observer *observer, uint16_t type,
                               const struct event_type *described)
{
    struct observation *observation = observation_of(observer);
    struct buffer out = {0};
    frame_write_event_type(&out, observation_origin(observation).proc, type, described->name,
                           described->encoding);
    recipients_send(observation_recipients(observation), &out);
}

/* Threads come and go without limit, so their names are dropped from a full queue as rows are. */
static void on_thread_named(struct observer *observer, uint32_t tid, const char *name)
{
    struct observation *observation = observation_of(observer);
    struct frame_rows none = {.origin = observation_origin(observation), .tid = tid};
    struct buffer out = {0};
    frame_write_thread(&out, none.origin.proc, tid, name);
    recipients_send_rows(observation_recipients(observation), &out, none);
}

static void on_warned(struct observer *observer, const char *code, const char *message)
{
    struct observation *observation = observation_of(observer);
    struct buffer out = {0};
    frame_write_warning(&out, observation_origin(observation), code, message);
    recipients_send(observation_recipients(observation), &out);
}

static void on_thread_ended(struct observer *observer, uint32_t tid)
{
    struct observation *observation = observation_of(observer);
    if (observer->selection && view_of(observation)->end_thread)
        view_of(observation)->end_thread(observation, tid);
}

static void on_ended(struct observer *observer, const char *state)
{
    struct observation *observation = observation_of(observer);
    uint32_t proc = observation_origin(observation).proc;
    observation_report_missed(observation);
    if (observer->selection && view_of(observation)->end_process)
        view_of(observation)->end_process(observation, state);
    recipients_flush_gaps(observation_recipients(observation), proc);
    struct buffer out = {0};
    process_write_state(observation->process, proc, state, &out);
    recipients_send(observation_recipients(observation), &out);
    observation_close(observation);
}

void observation_catch_up(struct observation *observation)
{
    const struct function_set *set = observation->rows.set;
    struct frame_origin origin = observation_origin(observation);
    struct buffer out = {0};
    process_write_names(set, observation->named_count, set->ordinal_count, origin.proc, &out);
    observation->named_count = set->ordinal_count;
    if (observation->owes_mutes)
        process_write_mutes(set, set->ordinal_count, origin, &out);
    observation->owes_mutes = false;
    if (out.size > 0)
        recipients_send(observation_recipients(observation), &out);
    else
        buffer_release(&out);
}

static void ordinals_introduce(struct observation *observation)
{
    if (!view_of(observation)->has_few_rows)
        observation_catch_up(observation);
    row_filter_add_ordinals(&observation->rows);
    subscription_check_limits(observation->subscription);
}

static void on_records(struct observer *observer, const struct numbered_batch *batch)
{
    struct observation *observation = observation_of(observer);
    if (observation->rows.ordinal_count < observation->rows.set->ordinal_count)
        ordinals_introduce(observation);
    if (observer->is_shed && view_of(observation)->unit == GAP_RECORDS)
        observation->missed[GAP_RECORDS] +=
            batch->event_count + function_set_count_selected(observation->rows.set, batch);
    else if (view_of(observation)->take_records && !observer->throttle->is_refused)
        view_of(observation)->take_records(observation, batch);
}

static void on_calls(struct observer *observer, const struct call_batch *batch)
{
    struct observation *observation = observation_of(observer);
    const struct request *request = &observation->subscription->request;
    if (request->token != 0 && request->terms.capture.size > 0 && !observer->is_shed)
        recall_keep(observation, batch);
    if (observer->is_shed && view_of(observation)->unit == GAP_CALLS)
        observation->missed[GAP_CALLS] += batch->count;
    else if (!observer->throttle->is_refused)
        view_of(observation)->take_calls(observation, batch);
}

static void on_gap(struct observer *observer, const struct gap *gap)
{
    struct observation *observation = observation_of(observer);
    recipients_send_gap(observation_recipients(observation), observation_origin(observation).proc,
                        gap);
    if (view_of(observation)->take_gap)
        view_of(observation)->take_gap(observation, gap);
}

void observation_report_missed(struct observation *observation)
{
    for (enum gap_unit unit = 0; unit < GAP_UNIT_COUNT; unit++) {
        struct gap gap = {.pid = observation_origin(observation).pid,
                          .tid = GAP_ANY_THREAD,
                          .lost = observation->missed[unit],
                          .cause = GAP_LIMIT,
                          .unit = unit};
        observation->missed[unit] = 0;
        if (gap.lost > 0)
            on_gap(&observation->observer, &gap);
    }
}

static void on_missed(struct observer *observer, enum gap_unit unit, uint64_t lost)
{
    struct observation *observation = observation_of(observer);
    if (lost == 0)
        observation_report_missed(observation);
    else if (view_of(observation)->unit == GAP_CALLS)
        observation->missed[unit] += lost;
}

static void on_muted(struct observer *observer, const struct muting *muting)
{
    struct observation *observation = observation_of(observer);
    if (observation->rows.ordinal_count < observation->rows.set->ordinal_count)
        ordinals_introduce(observation);
    observation_catch_up(observation);
    struct buffer out = {0};
    frame_write_muting(&out, observation_origin(observation), muting);
    recipients_send(observation_recipients(observation), &out);
    if (view_of(observation)->take_muting)
        view_of(observation)->take_muting(observation, muting);
}

static void on_refused(struct observer *observer)
{
    subscription_check_limits(observation_of(observer)->subscription);
}

static void on_count_pace(const struct observer *observer, struct pace *pace)
{
    recipients_count_pace(observation_recipients(observation_of(observer)), pace);
}

static const struct observer_events EVENTS = {
    .clock_changed = on_clock_changed,
    .event_described = on_event_described,
    .thread_named = on_thread_named,
    .warned = on_warned,
    .thread_ended = on_thread_ended,
    .ended = on_ended,
    .records = on_records,
    .calls = on_calls,
    .gap = on_gap,
    .muted = on_muted,
    .missed = on_missed,
    .refused = on_refused,
    .count_pace = on_count_pace,
};

static void tracing_begin(struct observation *observation)
{
    struct subscription *subscription = observation->subscription;
    observation->rows = (struct row_filter){
        .filter = subscription->filter,
        .scope = subscription->view->scope,
        .throttle = &subscription->throttle,
        .context = &observation->observer.context,
        .set = &observation->observer.selection->set,
    };
    row_filter_start(&observation->rows);
    row_filter_add_ordinals(&observation->rows);
    if (subscription->view->has_few_rows)
        observation->owes_mutes = observation->rows.set->muted_count > 0;
    else
        observation->named_count = observation->rows.ordinal_count;
    if (subscription->view->open)
        subscription->view->open(observation);
}

void observation_open(struct subscription *subscription, struct process *process)
{
    struct observation *observation = quota_alloc(&process->quota, sizeof *observation);
    observation->subscription = subscription;
    observation->process = process;
    list_init(&observation->link);
    list_append(&subscription->observations, &observation->link);
    observation->observer = (struct observer){
        .events = &EVENTS,
        .terms =
            subscription_may_match(subscription, process) ? &subscription->request.terms : NULL,
        .throttle = &subscription->throttle,
        .wants_calls = subscription->view->take_calls != NULL,
    };
    process_add_observer(process, &observation->observer);
    observation->observer.context.omits_decoded = subscription->request.omits_decoded;
    if (observation->observer.selection)
        tracing_begin(observation);

    struct buffer out = {0};
    observation_write_introduction(observation, process->catalog.origin.proc, &out);
    recipients_send(&subscription->recipients, &out);
    subscription_check_limits(subscription);
}

void observation_close(struct observation *observation)
{
    if (observation->observer.selection) {
        if (view_of(observation)->close)
            view_of(observation)->close(observation);
        row_filter_release(&observation->rows);
    }
    process_remove_observer(observation->process, &observation->observer);
    list_remove(&observation->link);
    quota_free(&observation->process->quota, observation);
}

void observation_write_introduction(const struct observation *observation, uint32_t proc,
                                    struct buffer *out)
{
    const struct process *process = observation->process;
    const struct selection *selection = observation->observer.selection;
    struct frame_origin origin = {proc, process->catalog.origin.pid};
    process_write_introduction(process, proc, out);
    if (!selection)
        return;
    process_write_warnings(process, &process->warnings, proc, out);
    process_write_warnings(process, &selection->warnings, proc, out);
    if (!globs_are_empty(&observation->observer.terms->globs) && selection->set.match_count == 0 &&
        functions_count(&process->catalog.functions) > 0)
        frame_write_warning(out, origin, "no-match",
                            "none of its functions matches so far; `xrayctl functions` lists them");
    process_write_names(&selection->set, 0, observation->named_count, proc, out);
    process_write_mutes(&selection->set, observation->named_count, origin, out);
}

/* `rows` describes the whole batch, as the gap that it becomes if it was not examined. */
static struct picks picks_account(struct observation *observation, bool was_examined,
                                  struct picks picks, const struct gap *rows)
{
    struct recipients *recipients = observation_recipients(observation);
    if (!observation->rows.passes_all && subscription_check_limits(observation->subscription))
        return (struct picks){0};
    if (!was_examined) {
        recipients_send_gap(recipients, observation_origin(observation).proc, rows);
        return (struct picks){0};
    }
    observation->observer.work += 2 * picks.count;
    if (picks.count < rows->lost)
        recipients_count_filtered(recipients, rows->lost - picks.count);
    return picks;
}

struct picks observation_pick_records(struct observation *observation,
                                      const struct numbered_batch *batch)
{
    const struct record_batch *records = batch->records;
    struct gap rows = {
        .pid = records->pid, .tid = records->tid, .lost = records->count, .cause = GAP_LIMIT};
    struct picks picks;
    bool was_examined = row_filter_records(&observation->rows, batch, &picks);
    return picks_account(observation, was_examined, picks, &rows);
}

struct picks observation_pick_calls(struct observation *observation, const struct call_batch *batch)
{
    struct gap rows = {.pid = batch->pid,
                       .tid = batch->tid,
                       .lost = batch->count,
                       .cause = GAP_LIMIT,
                       .unit = GAP_CALLS};
    struct picks picks;
    bool was_examined = row_filter_calls(&observation->rows, batch, &picks);
    return picks_account(observation, was_examined, picks, &rows);
}

struct showing {
    struct observation *observation;
    running_taker *take;
};

static void running_pick(void *context, const struct call_batch *batch)
{
    const struct showing *showing = context;
    struct observation *observation = showing->observation;
    struct picks picks;
    workspace_begin_calls(observation->observer.context.workspace);
    if (row_filter_calls(&observation->rows, batch, &picks) && picks.count > 0)
        showing->take(observation, batch, picks);
}

void observation_show_running(struct observation *observation, uint64_t age_ns, running_taker *take)
{
    struct selection *selection = observation->observer.selection;
    struct process *process = observation->process;
    if (selection && process->clock && !thread_stacks_are_empty(&selection->threads) &&
        !observation->subscription->throttle.is_refused &&
        observation->rows.ordinal_count == selection->set.ordinal_count)
        thread_stacks_show_running(&selection->threads, last_word_tsc(process), age_ns,
                                   running_pick, &(struct showing){observation, take});
}
