#include "engine/requests.h"

#include "engine/listing.h"
#include "engine/producer.h"
#include "engine/snapshot.h"
#include "engine/status.h"
#include "engine/tap.h"

/* How long a shared daemon lets a subscriber wait for processes, whatever they do. */
enum { WAIT_MAX_TICKS = 2000 / ENGINE_TICK_MS };

static const char STOPPING[] = "the daemon is stopping";
static const char UNPATCHED[] = "it has not answered the request to patch; is it stopped?";
static const char UNDRAINED[] = "it has not answered, so its last records may be missing";

static void wait_begin(struct subscriber *subscriber, enum subscriber_phase phase)
{
    subscriber->phase = phase;
    subscriber->awaited_serial = subscriber->peer.engine->serial;
    subscriber->awaited_tick = subscriber->peer.engine->ticks;
    peer_mark_pending(&subscriber->peer);
}

static bool wait_is_over(const struct subscriber *subscriber)
{
    struct engine *engine = subscriber->peer.engine;
    if (!engine->limits.lossless && engine->ticks - subscriber->awaited_tick >= WAIT_MAX_TICKS)
        return true;
    uint64_t serial = subscriber->feed ? subscriber->awaited_serial : 0;
    bool draining = subscriber->phase == PHASE_FINISHING && subscriber->feed;
    LIST_FOR_EACH (producer, producer, &engine->producers, link)
        if (peer_may_see(&subscriber->peer.identity, producer->peer.identity.uid) &&
            producer_is_awaited(producer, serial, draining))
            return false;
    return true;
}

static void subscription_begin(struct subscriber *subscriber, struct query *query)
{
    struct engine *engine = subscriber->peer.engine;
    struct filter_error error;
    const char *text = query->filter.size > 0 ? (const char *)query->filter.data : "";
    struct filter *filter =
        filter_compile(text, query->filter.size, view_find(query->view)->scope, &error);
    if (!filter) {
        subscriber_fail(subscriber, "filter", error.message, error.column);
        return;
    }
    const char *obstacle = query->op == OP_SNAPSHOT ? snapshot_obstacle(engine, filter) : NULL;
    if (obstacle) {
        subscriber_fail(subscriber, engine->recorder_feed ? "filter" : "unavailable", obstacle, 0);
        filter_free(filter);
        return;
    }
    subscriber->phase = PHASE_STARTING;
    if (query->view == VIEW_FUNCTIONS) {
        subscriber->listing = listing_new(subscriber, query, filter);
        return;
    }
    processes_update_clocks(engine);
    feed_join(subscriber, query, filter);
}

/* A process answers PATCH only after sending all that it has recorded. */
static void finish_begin(struct subscriber *subscriber)
{
    struct engine *engine = subscriber->peer.engine;
    engine->host.accept_producers(engine->host.context);
    LIST_FOR_EACH (producer, producer, &engine->producers, link) {
        struct process *process = &producer->process;
        if (subscriber->feed &&
            (engine->limits.lossless || feed_may_match(subscriber->feed, process)))
            patching_request(process, true);
    }
    wait_begin(subscriber, PHASE_FINISHING);
}

static void first_request_take(struct subscriber *subscriber, struct query *query)
{
    subscriber->op = query->op;
    subscriber->view = query->view;
    if (query->op == OP_FINISH) {
        subscriber_fail(subscriber, "request", "there is no subscription to finish", 0);
        return;
    }
    if (query->op == OP_SNAPSHOT) {
        subscription_begin(subscriber, query);
        finish_begin(subscriber);
        return;
    }
    if (query->op == OP_SUBSCRIBE || query->op == OP_FUNCTIONS)
        subscription_begin(subscriber, query);
    wait_begin(subscriber, subscriber->op == OP_SUBSCRIBE ? PHASE_STARTING : PHASE_FINISHING);
    subscriber->peer.engine->host.accept_producers(subscriber->peer.engine->host.context);
}

static void finish_ask(struct subscriber *subscriber)
{
    subscriber->wants_finish = true;
    peer_mark_pending(&subscriber->peer);
}

static void request_take(struct subscriber *subscriber, struct query *query)
{
    if (subscriber->phase == PHASE_ASKING)
        first_request_take(subscriber, query);
    else if (query->op == OP_FINISH)
        finish_ask(subscriber);
    else
        subscriber_fail(subscriber, "request",
                        "a connection takes one request, and then only \"finish\"", 0);
}

void requests_feed(struct subscriber *subscriber, const uint8_t *bytes, size_t size)
{
    buffer_append(&subscriber->input, bytes, size);
    memory_require(!subscriber->input.failed);
    for (enum query_status status = QUERY_PARSED;
         status == QUERY_PARSED && !subscriber->peer.done;) {
        struct query query;
        char error[MESSAGE_BYTES];
        status = query_parse(&query, &subscriber->input, error);
        if (status == QUERY_PARSED)
            request_take(subscriber, &query);
        else if (status == QUERY_REFUSED)
            subscriber_fail(subscriber, "request", error, 0);
        query_release(&query);
    }
    if (subscriber->input.size == 0)
        buffer_release(&subscriber->input);
    quota_set(&subscriber->peer.user->quota, &subscriber->input_charged_bytes,
              subscriber->input.capacity);
}

void requests_end_input(struct subscriber *subscriber)
{
    if (subscriber->input.size > 0)
        subscriber_fail(subscriber, "request", "the request is cut short", 0);
    else if (subscriber->phase == PHASE_ASKING)
        subscriber->peer.done = true;
}

void requests_stop(struct subscriber *subscriber)
{
    if (subscriber->phase == PHASE_ASKING)
        subscriber_fail(subscriber, "shutdown", STOPPING, 0);
    else
        finish_ask(subscriber);
}

/* Returns how many processes the subscription covers. */
static uint32_t unanswered_warn(struct subscriber *subscriber, const char *message)
{
    uint32_t count = 0;
    LIST_FOR_EACH (tap, tap, &subscriber->feed->taps, feed_link) {
        count += tap->lens != NULL;
        if (tap->lens &&
            !patching_is_settled(&tap->process->patching, subscriber->awaited_serial)) {
            frame_write_warning(&subscriber->peer.engine->scratch.frame, tap->process->origin,
                                "patch-failed", message);
            subscriber_send_frame(subscriber);
        }
    }
    return count;
}

static void stream_begin(struct subscriber *subscriber)
{
    uint32_t processes = subscriber->feed ? unanswered_warn(subscriber, UNPATCHED)
                                          : subscriber->listing->process_count;
    if (subscriber->peer.done)
        return;
    struct buffer *frame = &subscriber->peer.engine->scratch.frame;
    frame_write_subscribed(frame, query_view_names[subscriber->view], processes);
    struct chunk *chunk = chunk_take(frame);
    outbox_prepend(&subscriber->peer.outbox, chunk);
    chunk_release(chunk);
    subscriber->phase = PHASE_STREAMING;
    subscriber->progress_tick = subscriber->peer.engine->ticks;
    peer_mark_changed(&subscriber->peer);
}

static void finish_end(struct subscriber *subscriber)
{
    struct engine *engine = subscriber->peer.engine;
    if (subscriber->feed)
        unanswered_warn(subscriber, UNDRAINED);
    if (subscriber->op == OP_PS)
        status_send_processes(subscriber);
    else if (subscriber->op == OP_STATUS)
        status_send_counters(subscriber);
    else if (subscriber->feed && subscriber->view == VIEW_SNAPSHOT)
        snapshot_send(subscriber);
    else if (subscriber->feed)
        feed_report(subscriber->feed);
    if (subscriber->peer.done)
        return;

    if (engine->stopping && subscriber->op == OP_SUBSCRIBE)
        frame_write_error(&engine->scratch.frame, "shutdown", STOPPING, 0);
    else
        frame_write_end(&engine->scratch.frame, subscriber->feed ? &subscriber->counts : NULL);
    subscriber_end(subscriber);
}

bool requests_advance(struct subscriber *subscriber)
{
    if (!subscriber->peer.done && subscriber->phase == PHASE_STARTING && wait_is_over(subscriber))
        stream_begin(subscriber);
    if (!subscriber->peer.done && subscriber->phase == PHASE_STREAMING && subscriber->wants_finish)
        finish_begin(subscriber);

    bool listing_is_busy = subscriber->listing && listing_advance(subscriber->listing);
    if (!subscriber->peer.done && subscriber->phase == PHASE_FINISHING && !listing_is_busy &&
        (subscriber->op == OP_STATUS || wait_is_over(subscriber)))
        finish_end(subscriber);

    if (subscriber->peer.done)
        subscriber_detach(subscriber);
    return !subscriber->peer.done && (subscriber->phase != PHASE_STREAMING || listing_is_busy);
}
