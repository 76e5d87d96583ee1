#include "engine/engine.h"

#include <stdio.h>
#include <stdlib.h>

#include "daemon/symbols/descriptor.h"
#include "engine/producer.h"
#include "engine/recorder.h"
#include "engine/requests.h"
#include "engine/sieve.h"

enum { CLOCK_UPDATE_TICKS = 1000 / ENGINE_TICK_MS };

static struct producer *as_producer(const struct peer *peer)
{
    return peer->role == PEER_PRODUCER ? CONTAINER_OF(peer, struct producer, peer) : NULL;
}

static struct subscriber *as_subscriber(const struct peer *peer)
{
    return CONTAINER_OF(peer, struct subscriber, peer);
}

struct engine *engine_new(const struct engine_host *host, const struct limits *limits)
{
    struct engine *engine = quota_alloc(NULL, sizeof *engine);
    engine->host = *host;
    engine->limits = *limits;
    list_init(&engine->producers);
    list_init(&engine->pending_producers);
    list_init(&engine->processes);
    list_init(&engine->subscribers);
    list_init(&engine->pending_subscribers);
    list_init(&engine->feeds);
    list_init(&engine->listings);
    list_init(&engine->changed_peers);
    engine->clocks[INGEST_LIVE_TSC].is_tsc = true;
    engine->started_ms = engine_now_ms(engine);

    engine->symbols_cache = symbols_cache_new();
    engine->scratch.batch_space = batch_space_new();
    memory_require(engine->symbols_cache && engine->scratch.batch_space);
    engine->scratch.calls = quota_alloc(NULL, sizeof *engine->scratch.calls);
    engine->scratch.sieve = sieve_new();
    recorder_configure(engine);
    return engine;
}

void engine_free(struct engine *engine)
{
    if (engine->recorder_feed)
        feed_free(engine->recorder_feed);
    sieve_free(engine->scratch.sieve);
    free(engine->scratch.calls);
    batch_space_free(engine->scratch.batch_space);
    buffer_release(&engine->scratch.frame);
    buffer_release(&engine->scratch.value);
    symbols_cache_free(engine->symbols_cache);
    buffer_release(&engine->debug_roots);
    id_map_release(&engine->users, NULL);
    free(engine);
}

void engine_configure(struct engine *engine, const struct limits *limits,
                      const char *const *debug_roots, size_t debug_root_count)
{
    engine->limits = *limits;
    buffer_clear(&engine->debug_roots);
    for (size_t i = 0; i < debug_root_count; i++)
        buffer_append(&engine->debug_roots, debug_roots[i], strlen(debug_roots[i]) + 1);
    memory_require(!engine->debug_roots.failed);
    recorder_configure(engine);
}

/* The setting that has no room for the peer, or NULL. It is already counted. */
static const char *admission_limit(const struct peer *peer)
{
    const struct limits *limits = &peer->engine->limits;
    bool produces = peer->role == PEER_PRODUCER;
    if (limits->lossless)
        return NULL;
    if (peer->user->peers[peer->role] >
        (produces ? limits->user_producers : limits->user_subscribers))
        return produces ? "user_producers" : "user_subscribers";
    if (peer->engine->peers[peer->role] > (produces ? limits->producers : limits->subscribers))
        return produces ? "producers" : "subscribers";
    return user_memory_excess(peer->engine, peer->user, 1);
}

struct peer *engine_accept(struct engine *engine, enum peer_role role,
                           const struct peer_identity *identity, void *owner)
{
    struct peer *peer = role == PEER_PRODUCER ? &producer_new(engine, identity, owner)->peer
                                              : &subscriber_new(engine, identity, owner)->peer;
    const char *limit = admission_limit(peer);
    if (!limit) {
        engine->counters.accepted[role]++;
        return peer;
    }
    char message[MESSAGE_BYTES];
    snprintf(message, sizeof message, "the daemon's limit \"%s\" is reached; see xrayd.conf(5)",
             limit);
    engine->counters.refused++;
    if (role == PEER_PRODUCER)
        producer_fail(as_producer(peer), "%s", message);
    else
        subscriber_fail(as_subscriber(peer), "limit", message, 0);
    return peer;
}

/* Each peer gets one turn. Those that are marked meanwhile wait for the next call. */
static bool producers_settle(struct engine *engine)
{
    bool is_busy = false;
    for (size_t turns = list_length(&engine->pending_producers); turns > 0; turns--) {
        struct peer *peer =
            CONTAINER_OF(list_pop(&engine->pending_producers), struct peer, pending_link);
        enum producer_progress progress = producer_advance(as_producer(peer));
        /* It has marked itself, or another has: there is something new to do. */
        is_busy |= progress == PRODUCER_BUSY ||
                   (progress == PRODUCER_SETTLED && !list_is_empty(&peer->pending_link));
        if (progress != PRODUCER_SETTLED)
            peer_mark_pending(peer);
    }
    return is_busy;
}

static void subscribers_settle(struct engine *engine)
{
    LIST_FOR_EACH (peer, peer, &engine->pending_subscribers, pending_link)
        if (!requests_advance(as_subscriber(peer)))
            list_remove(&peer->pending_link);
}

static bool has_live_subscribers(const struct engine *engine)
{
    LIST_FOR_EACH (subscriber, subscriber, &engine->subscribers, link)
        if (!subscriber->peer.done)
            return true;
    return false;
}

bool engine_settle(struct engine *engine)
{
    bool is_busy = producers_settle(engine);
    uint64_t serial = engine->serial;
    subscribers_settle(engine);
    if (engine->stopping && !has_live_subscribers(engine))
        LIST_FOR_EACH (producer, producer, &engine->producers, link)
            producer_end(producer, "died");
    return is_busy || engine->serial != serial;
}

bool engine_needs_ticks(const struct engine *engine)
{
    return !list_is_empty(&engine->feeds) || !list_is_empty(&engine->pending_subscribers);
}

void engine_tick(struct engine *engine)
{
    uint64_t now_ms = engine_now_ms(engine);
    if (++engine->ticks % CLOCK_UPDATE_TICKS == 0)
        processes_update_clocks(engine);
    LIST_FOR_EACH (feed, feed, &engine->feeds, link)
        feed_tick(feed, now_ms);
}

void engine_stop(struct engine *engine)
{
    engine->stopping = true;
    LIST_FOR_EACH (subscriber, subscriber, &engine->subscribers, link)
        requests_stop(subscriber);
}

void *engine_next_changed(struct engine *engine)
{
    struct list *link = list_pop(&engine->changed_peers);
    return link ? CONTAINER_OF(link, struct peer, changed_link)->owner : NULL;
}

bool peer_wants_input(const struct peer *peer)
{
    const struct producer *producer = as_producer(peer);
    return !peer->done && !peer->input_ended && !(producer && producer->paused);
}

void peer_feed(struct peer *peer, const uint8_t *bytes, size_t size, const int *fds,
               size_t fd_count)
{
    peer->engine->counters.bytes_in += size;
    if (peer->role == PEER_PRODUCER) {
        producer_feed(as_producer(peer), bytes, size, fds, fd_count);
        return;
    }
    for (size_t i = 0; i < fd_count; i++)
        descriptor_discard(fds[i]);
    requests_feed(as_subscriber(peer), bytes, size);
}

void peer_end_input(struct peer *peer)
{
    peer->input_ended = true;
    peer_mark_changed(peer);
    if (peer->role == PEER_PRODUCER)
        peer_mark_pending(peer);
    else
        requests_end_input(as_subscriber(peer));
}

size_t peer_output(const struct peer *peer, struct iovec *vectors, size_t most)
{
    if (peer->role == PEER_SUBSCRIBER && as_subscriber(peer)->phase == PHASE_STARTING &&
        !peer->done)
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
    peer->engine->counters.bytes_out += size_bytes;
    if (peer->role == PEER_SUBSCRIBER)
        subscriber_note_progress(as_subscriber(peer));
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
        producer_free(as_producer(peer));
    else
        subscriber_free(as_subscriber(peer));
}
