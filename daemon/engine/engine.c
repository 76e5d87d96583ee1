#include "daemon/engine/engine.h"

#include <stdio.h>

#include "daemon/base/tasks.h"
#include "daemon/ingest/budgeting.h"
#include "daemon/ingest/producer.h"
#include "daemon/publish/session.h"
#include "daemon/publish/snapshot.h"
#include "daemon/symbols/descriptor.h"

enum {
    CLOCK_UPDATE_TICKS = 1000 / ENGINE_TICK_MS,
    /* How much time one who has been quiet may have saved up. */
    CREDIT_MAX_NS = 20 * 1000 * 1000,
};

struct engine {
    struct daemon_state daemon;
    struct registry registry;
    struct publisher publisher;
};

struct engine *engine_new(const struct engine_host *host, const struct limits *limits)
{
    struct engine *engine = quota_alloc(NULL, sizeof *engine);
    daemon_state_init(&engine->daemon, host, limits);
    registry_init(&engine->registry);
    engine->publisher =
        (struct publisher){.daemon = &engine->daemon, .registry = &engine->registry};
    list_init(&engine->publisher.subscriptions);
    flight_recorder_configure(&engine->publisher, &limits->recorder);
    return engine;
}

void engine_free(struct engine *engine)
{
    if (engine->publisher.flight_recorder)
        subscription_free(engine->publisher.flight_recorder);
    registry_release(&engine->registry);
    daemon_state_release(&engine->daemon);
    quota_free(NULL, engine);
}

void engine_configure(struct engine *engine, const struct limits *limits,
                      const char *const *debug_roots, size_t debug_root_count)
{
    struct recorder_terms before = engine->daemon.limits.recorder;
    engine->daemon.limits = *limits;
    registry_set_debug_roots(&engine->registry, debug_roots, debug_root_count);
    flight_recorder_configure(&engine->publisher, &before);
}

/* The setting that has no room for the peer, or NULL. It is already counted. */
static const char *admission_limit(const struct peer *peer)
{
    const struct limits *limits = &peer->daemon->limits;
    bool produces = peer->role == PEER_PRODUCER;
    if (limits->lossless)
        return NULL;
    if (peer->user->peer_counts[peer->role] >
        (produces ? limits->user_producers : limits->user_subscribers))
        return produces ? "user_producers" : "user_subscribers";
    if (peer->daemon->peer_counts[peer->role] >
        (produces ? limits->producers : limits->subscribers))
        return produces ? "producers" : "subscribers";
    return user_has_descriptors(peer->user, 0) ? user_memory_excess(peer->user, 1)
                                               : "user_descriptors";
}

struct peer *engine_accept(struct engine *engine, enum peer_role role,
                           const struct peer_identity *identity, void *owner)
{
    struct peer *peer =
        role == PEER_PRODUCER
            ? &producer_new(&engine->daemon, &engine->registry, identity, owner)->peer
            : &session_new(&engine->publisher, identity, owner)->subscriber.peer;
    const char *limit = admission_limit(peer);
    if (!limit) {
        peer->counters[role == PEER_PRODUCER ? COUNTER_PRODUCERS : COUNTER_SUBSCRIBERS]++;
        return peer;
    }
    char message[MESSAGE_BYTES];
    snprintf(message, sizeof message, "the daemon's limit \"%s\" is reached; see xrayd.conf(5)",
             limit);
    peer->counters[COUNTER_PEERS_REFUSED]++;
    if (role == PEER_PRODUCER)
        producer_fail(producer_of(peer), "%s", message);
    else
        subscriber_fail(&session_of(peer)->subscriber, "limit", message, 0);
    return peer;
}

/* Each peer gets one turn. Those that are marked meanwhile wait for the next call. */
static bool producers_settle(struct list *pending)
{
    bool is_busy = false;
    for (size_t turns = list_length(pending); turns > 0; turns--) {
        struct peer *peer = CONTAINER_OF(list_pop(pending), struct peer, pending_link);
        enum producer_progress progress = producer_advance(producer_of(peer));
        /* It has marked itself, or another has: there is something new to do. */
        is_busy |= progress == PRODUCER_BUSY ||
                   (progress == PRODUCER_SETTLED && !list_is_empty(&peer->pending_link));
        if (progress != PRODUCER_SETTLED)
            peer_mark_pending(peer);
    }
    return is_busy;
}

static void sessions_settle(struct daemon_state *daemon)
{
    LIST_FOR_EACH (peer, peer, &daemon->pending_peers[PEER_SUBSCRIBER], pending_link)
        if (!session_advance(session_of(peer)))
            list_remove(&peer->pending_link);
}

static bool has_live_subscribers(const struct daemon_state *daemon)
{
    LIST_FOR_EACH (peer, peer, &daemon->peers[PEER_SUBSCRIBER], link)
        if (!peer->done)
            return true;
    return false;
}

bool engine_settle(struct engine *engine)
{
    struct daemon_state *daemon = &engine->daemon;
    engine->registry.has_queue = false;
    bool is_busy = producers_settle(&daemon->pending_peers[PEER_PRODUCER]);
    uint64_t serial = engine->registry.serial;
    sessions_settle(daemon);
    if (daemon->is_stopping && !has_live_subscribers(daemon) && !engine->registry.has_queue &&
        engine->registry.serial == serial)
        LIST_FOR_EACH (peer, peer, &daemon->peers[PEER_PRODUCER], link)
            producer_end(producer_of(peer), "died");
    return is_busy || engine->registry.serial != serial;
}

bool engine_needs_ticks(const struct engine *engine)
{
    return !list_is_empty(&engine->publisher.subscriptions) || engine->registry.has_queue ||
           !list_is_empty(&engine->daemon.pending_peers[PEER_SUBSCRIBER]);
}

void engine_tick(struct engine *engine)
{
    daemon_count_tick(&engine->daemon);
    if (engine->daemon.ticks % CLOCK_UPDATE_TICKS == 0)
        processes_update_clocks(&engine->registry);
    if (engine->daemon.ticks % BUDGETING_TICKS == 0)
        budgeting_tick(&engine->registry);
    publisher_tick(&engine->publisher);
}

void engine_finish_job(struct engine *engine, struct job *job)
{
    (void)engine;
    task_finish_job(job);
}

void engine_stop(struct engine *engine)
{
    engine->daemon.is_stopping = true;
    LIST_FOR_EACH (peer, peer, &engine->daemon.peers[PEER_SUBSCRIBER], link)
        session_stop(session_of(peer));
}

void *engine_next_changed(struct engine *engine)
{
    struct list *link = list_pop(&engine->daemon.changed_peers);
    return link ? CONTAINER_OF(link, struct peer, changed_link)->owner : NULL;
}

bool peer_wants_input(const struct peer *peer)
{
    bool is_paused = peer->role == PEER_PRODUCER && producer_of(peer)->paused;
    return !peer->done && !peer->input_ended && !is_paused;
}

void peer_feed(struct peer *peer, const uint8_t *bytes, size_t size, const int *fds,
               size_t fd_count)
{
    peer->counters[COUNTER_RECEIVED_BYTES] += size;
    if (peer->role == PEER_PRODUCER) {
        producer_feed(producer_of(peer), bytes, size, fds, fd_count);
        return;
    }
    for (size_t i = 0; i < fd_count; i++)
        descriptor_discard(fds[i]);
    session_feed(session_of(peer), bytes, size);
}

void peer_end_input(struct peer *peer)
{
    peer->input_ended = true;
    peer_mark_changed(peer);
    if (peer->role == PEER_PRODUCER)
        peer_mark_pending(peer);
    else
        session_end_input(session_of(peer));
}

static void time_charge(uint64_t *served_ns, uint64_t *most_ns, uint64_t spent_ns)
{
    if (*served_ns + CREDIT_MAX_NS < *most_ns)
        *served_ns = *most_ns - CREDIT_MAX_NS;
    if (*served_ns > *most_ns)
        *most_ns = *served_ns;
    *served_ns += spent_ns;
}

void peer_charge_time(struct peer *peer, uint64_t spent_ns)
{
    time_charge(&peer->user->served_ns, &peer->daemon->served_ns, spent_ns);
    time_charge(&peer->served_ns, &peer->user->peer_served_ns, spent_ns);
}

bool peer_precedes(const struct peer *peer, const struct peer *other)
{
    return peer->user == other->user ? peer->served_ns < other->served_ns
                                     : peer->user->served_ns < other->user->served_ns;
}

size_t peer_output(const struct peer *peer, struct iovec *vectors, size_t most)
{
    if (peer->holds_output && !peer->done)
        return 0;
    return outbox_peek(&peer->outbox, vectors, most);
}

size_t peer_output_bytes(const struct peer *peer)
{
    return peer->outbox.memory_bytes;
}

void peer_consume_output(struct peer *peer, size_t size_bytes)
{
    outbox_consume(&peer->outbox, size_bytes);
    peer->counters[COUNTER_SENT_BYTES] += size_bytes;
    if (peer->role == PEER_SUBSCRIBER)
        subscriber_note_progress(&session_of(peer)->subscriber);
}

void peer_lose_output(struct peer *peer)
{
    peer->output_lost = true;
    peer->done |= peer->role == PEER_SUBSCRIBER;
    outbox_release(&peer->outbox);
    peer_mark_changed(peer);
}

bool peer_is_done(const struct peer *peer)
{
    return peer->done;
}

void peer_free(struct peer *peer)
{
    if (peer->role == PEER_PRODUCER)
        producer_free(producer_of(peer));
    else
        session_free(session_of(peer));
}
