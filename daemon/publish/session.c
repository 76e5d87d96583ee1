#include "daemon/publish/session.h"

#include "daemon/ingest/kinship.h"
#include "daemon/ingest/patching.h"
#include "daemon/ingest/producer.h"
#include "daemon/publish/explain_view.h"
#include "daemon/publish/function_list.h"
#include "daemon/publish/observation.h"
#include "daemon/publish/row_views.h"
#include "daemon/publish/snapshot.h"
#include "daemon/publish/stats_view.h"
#include "daemon/publish/status.h"

/* How long a shared daemon lets a subscriber wait for processes, whatever they do. */
enum { WAIT_MAX_TICKS = 2000 / ENGINE_TICK_MS, SNAPSHOT_WAIT_MS = 1500 };

/* `functions` traces nothing, and is a function_list in place of a subscription. */
static const struct view *const VIEWS[VIEW_COUNT] = {
    [VIEW_RECORDS] = &RECORDS_VIEW,   [VIEW_CALLS] = &CALLS_VIEW,     [VIEW_STATS] = &STATS_VIEW,
    [VIEW_SNAPSHOT] = &SNAPSHOT_VIEW, [VIEW_EXPLAIN] = &EXPLAIN_VIEW,
};

static const char STOPPING[] = "the daemon is stopping";
static const char UNPATCHED[] = "it has not answered the request to patch; is it stopped?";
static const char UNDRAINED[] = "it has not answered, so its last records may be missing";

struct session *session_new(struct publisher *publisher, const struct peer_identity *identity,
                            void *owner)
{
    struct session *session = quota_alloc(NULL, sizeof *session);
    subscriber_init(&session->subscriber, publisher->daemon, identity, owner);
    session->publisher = publisher;
    return session;
}

static void detach(struct session *session)
{
    if (session->subscriber.subscription)
        subscription_leave(&session->subscriber);
    if (session->function_list)
        function_list_free(session->function_list);
    session->function_list = NULL;
}

void session_free(struct session *session)
{
    detach(session);
    buffer_release(&session->input);
    quota_set(&session->subscriber.peer.user->quota, &session->input_charged_bytes, 0);
    subscriber_release(&session->subscriber);
    quota_free(NULL, session);
}

static bool is_done(const struct session *session)
{
    return session->subscriber.peer.done;
}

static void phase_set(struct session *session, enum session_phase phase)
{
    session->phase = phase;
    session->subscriber.peer.holds_output = phase == PHASE_STARTING;
}

static void wait_begin(struct session *session, enum session_phase phase)
{
    phase_set(session, phase);
    session->awaited_serial = session->publisher->registry->serial;
    session->awaited_ms = daemon_now_ms(session->publisher->daemon);
    session->awaited_tick = session->publisher->daemon->ticks;
    peer_mark_pending(&session->subscriber.peer);
}

/* A brief view may end before its binary's debug information has been read. */
enum { INLINES_WAIT_MS = 3000 };

static bool wait_is_over(const struct session *session)
{
    const struct daemon_state *daemon = session->publisher->daemon;
    if (!daemon->limits.lossless && daemon->ticks - session->awaited_tick >= WAIT_MAX_TICKS)
        return true;
    /* On a machine that is overloaded ticks are slow, and that is when snapshots are wanted. */
    if (session->op == OP_SNAPSHOT &&
        daemon_now_ms(daemon) - session->awaited_ms >= SNAPSHOT_WAIT_MS)
        return true;
    bool is_subscribed = session->subscriber.subscription != NULL;
    uint64_t serial = is_subscribed ? session->awaited_serial : 0;
    bool draining = session->phase == PHASE_FINISHING && is_subscribed;
    if (draining && inline_check_is_reading(session->subscriber.subscription->inlined) &&
        daemon_now_ms(daemon) - session->awaited_ms < INLINES_WAIT_MS)
        return false;
    LIST_FOR_EACH (peer, peer, &daemon->peers[PEER_PRODUCER], link)
        if (peer_may_see(&session->subscriber.peer.identity, peer->identity.uid) &&
            producer_is_awaited(producer_of(peer), serial, draining))
            return false;
    return true;
}

static void lineage_warn(struct subscriber *subscriber, const struct registry *registry,
                         const struct service *service)
{
    if (!service->has_children && !service_goes_by_cgroup(service))
        return;
    LIST_FOR_EACH (process, process, &registry->processes, link) {
        if (!process->clock || process->catalog.lineage.cgroups[0] || process->peer->input_ended ||
            !peer_may_see(&subscriber->peer.identity, process->catalog.uid))
            continue;
        struct buffer out = {0};
        frame_write_notice(&out, "left-out",
                           "the daemon cannot see some processes in /proc, so it leaves them out "
                           "of the service. Check for hidepid= and ProtectProc=");
        subscriber_send_buffer(subscriber, &out);
        return;
    }
}

static void subscribe(struct session *session, struct request *request)
{
    struct subscriber *subscriber = &session->subscriber;
    struct publisher *publisher = session->publisher;
    bool is_snapshot = request->op == OP_SNAPSHOT;
    const struct view *view = is_snapshot ? &FLIGHT_SNAPSHOT_VIEW : VIEWS[request->view];
    struct filter_error error;
    const char *text = request->filter.size > 0 ? (const char *)request->filter.data : "";
    struct filter *filter =
        filter_compile(text, request->filter.size, view ? view->scope : FILTER_FUNCTIONS, &error);
    if (!filter) {
        subscriber_fail(subscriber, "filter", error.message, error.column);
        return;
    }
    if ((filter_fields(filter) & FILTER_CAUSES) && request->token == 0) {
        subscriber_fail(subscriber, "filter",
                        "'syscall' and 'on' are known only to `xrayctl explain` and `xrayctl "
                        "subscribe --view calls`",
                        0);
        filter_free(filter);
        return;
    }
    const char *obstacle = is_snapshot ? flight_recorder_obstacle(publisher, filter) : NULL;
    if (obstacle) {
        subscriber_fail(subscriber, publisher->flight_recorder ? "filter" : "unavailable", obstacle,
                        0);
        filter_free(filter);
        return;
    }
    request_find_named(request, filter);
    request->service.uid = request->service.unit[0] ? subscriber->peer.identity.uid : 0;
    kinship_refresh(publisher->registry, &request->service, filter_fields(filter) & FILTER_CGROUP);
    if (request->terms.grant.id != 0)
        request->terms.grant.uid = subscriber->peer.identity.uid;
    phase_set(session, PHASE_STARTING);
    lineage_warn(subscriber, publisher->registry, &request->service);
    if (view)
        subscription_join(publisher, subscriber, view, request, filter);
    else
        session->function_list =
            function_list_new(publisher->registry, subscriber, request, filter);
}

static void producers_accept(const struct session *session)
{
    const struct engine_host *host = &session->publisher->daemon->host;
    host->accept_producers(host->context);
}

/* A process answers PATCH only after sending all that it has recorded. */
static void finish_begin(struct session *session)
{
    const struct daemon_state *daemon = session->publisher->daemon;
    struct subscription *subscription = session->subscriber.subscription;
    producers_accept(session);
    LIST_FOR_EACH (peer, peer, &daemon->peers[PEER_PRODUCER], link) {
        struct process *process = &producer_of(peer)->process;
        if (subscription &&
            (daemon->limits.lossless || subscription_may_match(subscription, process)))
            patching_request(process, true);
    }
    wait_begin(session, PHASE_FINISHING);
}

static void first_request_take(struct session *session, struct request *request)
{
    session->op = request->op;
    session->view = request->view;
    if (session->op == OP_FINISH) {
        subscriber_fail(&session->subscriber, "request", "there is no subscription to finish", 0);
        return;
    }
    session->pid = request->service.pid;
    if (session->op == OP_RECALL) {
        recall_answer(session->publisher, &session->subscriber, request);
        struct buffer end = {0};
        frame_write_end(&end, NULL, false);
        subscriber_end(&session->subscriber, &end);
        return;
    }
    if (session->op != OP_PS && session->op != OP_STATUS && session->op != OP_STACKS)
        subscribe(session, request);
    if (session->op == OP_SNAPSHOT) {
        finish_begin(session);
        return;
    }
    wait_begin(session, session->op == OP_SUBSCRIBE ? PHASE_STARTING : PHASE_FINISHING);
    producers_accept(session);
}

static void request_take(struct session *session, struct request *request)
{
    /* They follow `subscribed`, so they wait until the session holds its frames back. */
    struct buffer warnings = request->warnings;
    request->warnings = (struct buffer){0};
    if (session->phase == PHASE_ASKING)
        first_request_take(session, request);
    else if (request->op == OP_FINISH)
        subscriber_ask_finish(&session->subscriber);
    else
        subscriber_fail(&session->subscriber, "request",
                        "a connection takes one request, and then only \"finish\"", 0);
    if (warnings.size > 0)
        subscriber_send_buffer(&session->subscriber, &warnings);
}

void session_feed(struct session *session, const uint8_t *bytes, size_t size)
{
    buffer_append(&session->input, bytes, size);
    memory_require(!session->input.failed);
    for (enum request_status status = REQUEST_PARSED;
         status == REQUEST_PARSED && !is_done(session);) {
        struct request request;
        char error[MESSAGE_BYTES];
        status = request_parse(&request, &session->input, error);
        if (status == REQUEST_PARSED)
            request_take(session, &request);
        else if (status == REQUEST_REFUSED)
            subscriber_fail(&session->subscriber, "request", error, 0);
        request_release(&request);
    }
    if (session->input.size == 0)
        buffer_release(&session->input);
    quota_set(&session->subscriber.peer.user->quota, &session->input_charged_bytes,
              session->input.capacity);
}

void session_end_input(struct session *session)
{
    if (session->input.size > 0)
        subscriber_fail(&session->subscriber, "request", "the request is cut short", 0);
    else if (session->phase == PHASE_ASKING)
        session->subscriber.peer.done = true;
}

void session_stop(struct session *session)
{
    if (session->phase == PHASE_ASKING)
        subscriber_fail(&session->subscriber, "shutdown", STOPPING, 0);
    else
        subscriber_ask_finish(&session->subscriber);
}

/* Returns how many processes the subscription traces. */
static uint32_t unanswered_warn(struct session *session, const char *message)
{
    uint32_t count = 0;
    LIST_FOR_EACH (observation, observation, &session->subscriber.subscription->observations,
                   link) {
        if (!observation->observer.selection)
            continue;
        count++;
        const struct process *process = observation->process;
        /* One that has just ended has nothing left to patch. */
        if (patching_is_settled(&process->patch, session->awaited_serial) ||
            (session->phase == PHASE_STARTING && process->peer->input_ended))
            continue;
        struct buffer out = {0};
        frame_write_warning(&out, observation_origin(observation), "patch-failed", message);
        subscriber_send_buffer(&session->subscriber, &out);
    }
    return count;
}

/* Whether a process is connected that this user may not see. */
static bool hides_processes(const struct session *session)
{
    LIST_FOR_EACH (process, process, &session->publisher->registry->processes, link)
        if (!peer_may_see(&session->subscriber.peer.identity, process->catalog.uid))
            return true;
    return false;
}

static void stream_begin(struct session *session)
{
    struct subscriber *subscriber = &session->subscriber;
    uint32_t processes = subscriber->subscription ? unanswered_warn(session, UNPATCHED)
                                                  : session->function_list->process_count;
    if (is_done(session))
        return;
    struct buffer out = {0};
    frame_write_subscribed(&out, request_view_names[session->view], processes,
                           hides_processes(session));
    struct chunk *chunk = chunk_take(&out);
    outbox_prepend(&subscriber->peer.outbox, chunk);
    chunk_release(chunk);
    phase_set(session, PHASE_STREAMING);
    subscriber->progress_tick = subscriber->peer.daemon->ticks;
    peer_mark_changed(&subscriber->peer);
}

static void finish_end(struct session *session)
{
    struct subscriber *subscriber = &session->subscriber;
    struct subscription *subscription = subscriber->subscription;
    if (subscription) {
        subscription_report_missed(subscription);
        unanswered_warn(session, UNDRAINED);
        subscription_judge_names(subscription);
    } else if (session->function_list) {
        struct buffer warnings = {0};
        name_check_judge(session->function_list->names, &warnings);
        if (warnings.size > 0)
            subscriber_send_buffer(subscriber, &warnings);
    }
    if (session->op == OP_PS)
        status_send_processes(session->publisher, subscriber);
    else if (session->op == OP_STACKS)
        status_send_stacks(session->publisher, subscriber, session->pid);
    else if (session->op == OP_STATUS)
        status_send_counters(session->publisher, subscriber);
    else if (subscription && subscription->view->finish)
        subscription->view->finish(subscription, subscriber);
    if (is_done(session))
        return;

    struct buffer out = {0};
    if (subscriber->peer.daemon->is_stopping && session->op == OP_SUBSCRIBE) {
        frame_write_error(&out, "shutdown", STOPPING, 0);
    } else if (subscription) {
        struct frame_counts counts = subscriber_counts(subscriber, subscription->view->unit);
        frame_write_end(&out, &counts, hides_processes(session));
    } else {
        frame_write_end(&out, NULL, hides_processes(session));
    }
    subscriber_end(subscriber, &out);
}

bool session_advance(struct session *session)
{
    /* A process that awaits its turn has not been asked yet, and so is not late. */
    struct subscription *subscription = session->subscriber.subscription;
    if (session->phase == PHASE_STARTING && subscription && subscription_mind_turns(subscription))
        session->awaited_tick = session->publisher->daemon->ticks;
    if (!is_done(session) && session->phase == PHASE_STARTING && wait_is_over(session))
        stream_begin(session);
    if (!is_done(session) && session->phase == PHASE_STREAMING && session->subscriber.wants_finish)
        finish_begin(session);

    bool is_listing = session->function_list && function_list_advance(session->function_list);
    if (!is_done(session) && session->phase == PHASE_FINISHING && !is_listing &&
        (session->op == OP_STATUS || wait_is_over(session)))
        finish_end(session);

    if (is_done(session))
        detach(session);
    return !is_done(session) && (session->phase != PHASE_STREAMING || is_listing);
}
