#include "daemon/publish/subscription.h"

#include "daemon/ingest/kinship.h"
#include "daemon/publish/observation.h"

enum { MISSED_REPORT_TICKS = 500 / ENGINE_TICK_MS, LAUNCH_TICKS = 2000 / ENGINE_TICK_MS };
enum { MOVES_TICKS = 1000 / ENGINE_TICK_MS };

static struct subscription *subscription_of(struct watcher *watcher)
{
    return CONTAINER_OF(watcher, struct subscription, watcher);
}

static bool subscription_covers(const struct subscription *subscription,
                                const struct process *process)
{
    return peer_may_see(&subscription->viewer, process->catalog.uid) &&
           service_has(&subscription->request.service, process->catalog.origin.pid,
                       &process->catalog.lineage);
}

static void on_object_added(struct watcher *watcher, struct process *process, unsigned object)
{
    struct subscription *subscription = subscription_of(watcher);
    const struct symbols *symbols = process->catalog.functions.objects[object].symbols;
    if (!subscription_may_match(subscription, process))
        return;
    name_check_add_functions(subscription->names, symbols);
    /* The flight recorder has no user, and nobody to warn. */
    if (subscription->throttle.user)
        inline_check_add(subscription->inlined, symbols, subscription->throttle.user);
}

/* A launched command may yet load plugins and start programs, and more traces may follow one. */
static void names_postpone(struct subscription *subscription, const struct process *process)
{
    const struct daemon_state *daemon = subscription->publisher->daemon;
    if (daemon->limits.lossless && subscription->names_due_tick == 0)
        subscription->names_due_tick =
            process->catalog.is_replay ? UINT64_MAX : daemon->ticks + LAUNCH_TICKS;
}

static void on_started(struct watcher *watcher, struct process *process)
{
    struct subscription *subscription = subscription_of(watcher);
    if (!subscription_covers(subscription, process))
        return;
    observation_open(subscription, process);
    names_postpone(subscription, process);
    name_check_add_process(subscription->names, process->catalog.name);
    for (unsigned object = 0; object < process->catalog.functions.object_count; object++)
        on_object_added(watcher, process, object);
}

void subscription_judge_names(struct subscription *subscription)
{
    struct buffer out = {0};
    name_check_judge(subscription->names, &out);
    if (out.size > 0)
        recipients_send(&subscription->recipients, &out);
}

static enum interest on_interest(struct watcher *watcher, const struct process *process)
{
    struct subscription *subscription = subscription_of(watcher);
    if (!subscription_may_match(subscription, process))
        return INTEREST_NONE;
    const struct trace_terms *terms = &subscription->request.terms;
    bool has_library =
        choices_have_library(&process->catalog.functions.choices, terms->globs.choice_token);
    return globs_are_empty(&terms->globs) && terms->capture.size == 0 && !has_library
               ? INTEREST_ALL_FUNCTIONS
               : INTEREST_SOME_FUNCTIONS;
}

struct subscription *subscription_new(struct publisher *publisher, const struct view *view,
                                      struct request *request, struct filter *filter,
                                      const struct peer_identity *viewer)
{
    static const struct watcher_events events = {
        .started = on_started, .object_added = on_object_added, .interest = on_interest};
    processes_update_clocks(publisher->registry);
    struct subscription *subscription = quota_alloc(NULL, sizeof *subscription);
    *subscription = (struct subscription){
        .publisher = publisher,
        .watcher.events = &events,
        .request = *request,
        .filter = filter,
        .viewer = *viewer,
        .view = view,
        .report_due_ms = daemon_now_ms(publisher->daemon) + request->interval_ms,
        .report_start_ns = clock_unix_ns(),
    };
    *request = (struct request){0};
    subscription->names = name_check_new(&subscription->request, view->scope);
    subscription->inlined = inline_check_new(&subscription->request, &subscription->recipients);
    list_init(&subscription->link);
    list_init(&subscription->watcher.link);
    list_init(&subscription->observations);
    recipients_init(&subscription->recipients);
    list_append(&publisher->subscriptions, &subscription->link);
    return subscription;
}

void subscription_start(struct subscription *subscription)
{
    const struct view *view = subscription->view;
    struct registry *registry = subscription->publisher->registry;
    if (view->start)
        view->start(subscription);
    /* Such a view answers from what another has kept. */
    if (!view->take_records && !view->take_calls)
        return;
    list_append(&registry->watchers, &subscription->watcher.link);
    LIST_FOR_EACH (process, process, &registry->processes, link)
        on_started(&subscription->watcher, process);
}

void subscription_free(struct subscription *subscription)
{
    LIST_FOR_EACH (observation, observation, &subscription->observations, link)
        observation_close(observation);
    if (subscription->view->stop)
        subscription->view->stop(subscription);
    list_remove(&subscription->link);
    list_remove(&subscription->watcher.link);
    name_check_free(subscription->names);
    inline_check_free(subscription->inlined);
    filter_free(subscription->filter);
    planning_forget(subscription->publisher->registry, &subscription->request.terms.capture);
    request_release(&subscription->request);
    recall_log_release(&subscription->recall_log);
    quota_free(NULL, subscription);
}

static void subscriber_add(struct subscription *subscription, struct subscriber *subscriber)
{
    subscriber->subscription = subscription;
    recipients_add(&subscription->recipients, subscriber);
    subscription->throttle.user = recipients_first(&subscription->recipients)->peer.user;
}

static bool is_sound(const struct subscription *subscription)
{
    return !filter_failure(subscription->filter) && !subscription->throttle.is_refused;
}

static bool has_muted(const struct subscription *subscription)
{
    LIST_FOR_EACH (observation, observation, &subscription->observations, link)
        if (observation->observer.selection && observation->observer.selection->set.muted_count > 0)
            return true;
    return false;
}

static bool can_serve(const struct subscription *subscription, const struct request *request,
                      const struct peer_identity *viewer)
{
    return subscription->view->is_shareable && subscription->viewer.sees_all == viewer->sees_all &&
           peer_may_see(viewer, subscription->viewer.uid) &&
           request_equal(&subscription->request, request) && is_sound(subscription) &&
           !has_muted(subscription) && !name_check_has_warned(subscription->names) &&
           !inline_check_has_warned(subscription->inlined);
}

static struct subscription *equal_find(const struct publisher *publisher,
                                       const struct request *request,
                                       const struct peer_identity *viewer)
{
    LIST_FOR_EACH (subscription, subscription, &publisher->subscriptions, link)
        if (can_serve(subscription, request, viewer))
            return subscription;
    return NULL;
}

void subscription_join(struct publisher *publisher, struct subscriber *subscriber,
                       const struct view *view, struct request *request, struct filter *filter)
{
    const struct peer_identity *viewer = &subscriber->peer.identity;
    /* What a report has gathered so far is not a newcomer's: see newcomers_adopt(). */
    struct subscription *subscription =
        view->report ? NULL : equal_find(publisher, request, viewer);
    if (!subscription) {
        subscription = subscription_new(publisher, view, request, filter, viewer);
        subscriber_add(subscription, subscriber);
        subscription_start(subscription);
        return;
    }
    filter_free(filter);
    subscription_report_missed(subscription);
    processes_update_clocks(publisher->registry);
    LIST_FOR_EACH (observation, observation, &subscription->observations, link) {
        struct buffer out = {0};
        observation_write_introduction(observation, observation_origin(observation).proc, &out);
        subscriber_send_buffer(subscriber, &out);
    }
    subscriber_add(subscription, subscriber);
}

void subscription_leave(struct subscriber *subscriber)
{
    struct subscription *subscription = subscriber->subscription;
    subscriber->subscription = NULL;
    list_remove(&subscriber->recipient_link);
    struct subscriber *next = recipients_first(&subscription->recipients);
    if (next)
        subscription->throttle.user = next->peer.user;
    else
        subscription_free(subscription);
}

bool subscription_mind_turns(struct subscription *subscription)
{
    if (subscription->awaits_turns) {
        subscription->report_due_ms =
            daemon_now_ms(subscription->publisher->daemon) + subscription->request.interval_ms;
        subscription->report_start_ns = clock_unix_ns();
    }
    subscription->awaits_turns = false;
    LIST_FOR_EACH (observation, observation, &subscription->observations, link)
        subscription->awaits_turns |=
            observation->process->patch.awaits_turn && !subscription->has_reported;
    return subscription->awaits_turns;
}

uint64_t subscription_send_interval(const struct subscription *subscription, struct recipients *to)
{
    uint64_t now_ns = clock_unix_ns();
    struct buffer out = {0};
    frame_write_interval(&out, subscription->report_start_ns, now_ns);
    recipients_send_rows(to, &out, (struct frame_rows){.tid = GAP_ANY_THREAD});
    return now_ns;
}

void subscription_report_missed(struct subscription *subscription)
{
    LIST_FOR_EACH (observation, observation, &subscription->observations, link)
        observation_report_missed(observation);
}

static void report_send(struct subscription *subscription)
{
    subscription_report_missed(subscription);
    LIST_FOR_EACH (observation, observation, &subscription->observations, link)
        if (observation->observer.selection)
            subscription->view->report(observation);
    subscription->report_start_ns =
        subscription_send_interval(subscription, &subscription->recipients);
    subscription->has_reported = true;
}

/*
 * A newcomer to a view with reports has a subscription of its own at first. When an equal one has
 * just reported, the newcomer's reports too. Both are empty then, and the newcomer moves over.
 */
static void newcomers_adopt(struct subscription *subscription)
{
    LIST_FOR_EACH (subscription, other, &subscription->publisher->subscriptions, link) {
        if (other == subscription || other->has_reported || !is_sound(other) ||
            !can_serve(subscription, &other->request, &other->viewer) || has_muted(other))
            continue;
        report_send(other);
        LIST_FOR_EACH (subscriber, subscriber, &other->recipients.subscribers, recipient_link)
            subscriber_add(subscription, subscriber);
        subscription_free(other);
    }
}

/* A process may be moved into a control group while it runs. */
static void moved_processes_add(struct subscription *subscription)
{
    struct id_map observed = {0};
    LIST_FOR_EACH (observation, observation, &subscription->observations, link)
        quota_map_put(NULL, &observed, observation_origin(observation).proc, observation);
    LIST_FOR_EACH (process, process, &subscription->publisher->registry->processes, link)
        if (!id_map_get(&observed, process->catalog.origin.proc))
            on_started(&subscription->watcher, process);
    quota_map_forget(NULL, &observed);
}

static void moves_follow(struct publisher *publisher)
{
    bool is_fresh = false;
    LIST_FOR_EACH (subscription, subscription, &publisher->subscriptions, link) {
        if (!service_goes_by_cgroup(&subscription->request.service) ||
            list_is_empty(&subscription->watcher.link))
            continue;
        if (!is_fresh)
            kinship_refresh(publisher->registry, &(struct service){0}, true);
        is_fresh = true;
        moved_processes_add(subscription);
    }
}

static void subscription_tick(struct subscription *subscription, uint64_t now_ms)
{
    if (subscription->publisher->daemon->ticks % MISSED_REPORT_TICKS == 0)
        subscription_report_missed(subscription);
    if (subscription->publisher->daemon->ticks >= subscription->names_due_tick)
        subscription_judge_names(subscription);
    if (subscription->view->tick)
        subscription->view->tick(subscription);
    uint64_t interval_ms = subscription->request.interval_ms;
    if (interval_ms == 0 || subscription->awaits_turns || now_ms < subscription->report_due_ms)
        return;
    report_send(subscription);
    subscription->report_due_ms +=
        (1 + (now_ms - subscription->report_due_ms) / interval_ms) * interval_ms;
    newcomers_adopt(subscription);
}

void publisher_tick(struct publisher *publisher)
{
    uint64_t now_ms = daemon_now_ms(publisher->daemon);
    if (publisher->daemon->ticks % MOVES_TICKS == 0)
        moves_follow(publisher);
    /* Not LIST_FOR_EACH, since one subscription's tick may free the next. */
    const struct list *head = &publisher->subscriptions;
    for (struct list *link = head->next; link != head; link = link->next)
        subscription_tick(CONTAINER_OF(link, struct subscription, link), now_ms);
}

bool subscription_may_match(struct subscription *subscription, const struct process *process)
{
    if (!subscription_covers(subscription, process))
        return false;
    struct filter_subject subject = process_subject(subscription->filter, &process->catalog);
    return filter_evaluate(subscription->filter, &subject) != VERDICT_NO;
}

bool subscription_check_limits(struct subscription *subscription)
{
    if (subscription->throttle.is_refused)
        recipients_fail(&subscription->recipients, "limit", THROTTLE_REFUSAL);
    else if (filter_failure(subscription->filter))
        recipients_fail(&subscription->recipients, "filter", filter_failure(subscription->filter));
    return !is_sound(subscription);
}
