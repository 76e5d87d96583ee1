/* What the engine's modules share: the engine itself, users, and the common part of a peer. */
#pragma once

#include "engine/cost.h"
#include "engine/engine.h"
#include "engine/list.h"
#include "engine/live_clock.h"
#include "engine/outbox.h"
#include "proto/ingest/ingest.h"
#include "proto/trace/record.h"

enum { PEER_ROLE_COUNT = 2, MESSAGE_BYTES = 640 };

/* Everything of one uid. It lasts while it has references. */
struct user {
    uint32_t uid;
    size_t references;
    uint32_t peers[PEER_ROLE_COUNT];
    struct quota quota;
    struct id_map tables; /* The symbol tables that it pays for. */
    struct list waiting_jobs;
    unsigned running_jobs;
    struct debt debt;
};

struct peer {
    struct engine *engine;
    enum peer_role role;
    struct peer_identity identity;
    struct user *user;
    void *owner;
    struct outbox outbox;
    struct list changed_link;
    struct list pending_link;
    bool input_ended;
    bool output_lost;
    bool done;
};

struct counters {
    uint64_t accepted[PEER_ROLE_COUNT];
    uint64_t refused;
    uint64_t failed;
    uint64_t bytes_in;
    uint64_t bytes_out;
    uint64_t records;
    uint64_t records_lost;
    uint64_t rows_encoded;
    uint64_t rows_delivered;
    uint64_t rows_filtered;
    uint64_t rows_lost;
    uint64_t functions_muted;
};

/* Room for the work on one batch, which is done before the next begins. */
struct scratch {
    struct batch_space *batch_space;
    struct call_batch *calls;
    struct sieve *sieve;
    struct buffer frame; /* The frame being written. Empty between frames. */
    struct buffer value; /* A decoded payload. */
    uint32_t slots[RECORD_BATCH_MAX];
};

struct engine {
    struct engine_host host;
    struct limits limits;
    struct buffer debug_roots; /* Terminated strings, end to end. */
    struct quota quota;
    struct id_map users;
    uint32_t peers[PEER_ROLE_COUNT];

    struct list producers;
    struct list pending_producers; /* Those that engine_settle() has to look at. */
    struct list processes;         /* Those that have been announced, and have not ended. */
    struct list subscribers;
    struct list pending_subscribers;
    struct list feeds;
    struct feed *recorder_feed; /* The flight recorder, which is one of the feeds. Or NULL. */
    struct list listings;
    struct list changed_peers;

    uint32_t last_proc;
    /* Rises whenever someone needs to know that processes have caught up: see patching.h. */
    uint64_t serial;
    /* Patience is counted in ticks, so that a daemon that is held up does not lose it. */
    uint64_t ticks;
    bool stopping;

    struct symbols_cache *symbols_cache;
    struct live_clock clocks[INGEST_REPLAY]; /* By enum ingest_source. */
    uint64_t started_ms;
    struct counters counters;
    struct scratch scratch;
};

static inline uint64_t engine_now_ms(const struct engine *engine)
{
    return engine->host.now_ms(engine->host.context);
}

/* Finds or makes the user, and takes a reference. */
struct user *user_retain(struct engine *engine, uint32_t uid);
void user_release(struct engine *engine, struct user *user);
/* The name of the setting by which the user or the daemon has over 1/`share` of its memory. */
const char *user_memory_excess(const struct engine *engine, const struct user *user,
                               unsigned share);

void peer_init(struct peer *peer, struct engine *engine, enum peer_role role,
               const struct peer_identity *identity, void *owner);
void peer_release(struct peer *peer);
void peer_mark_changed(struct peer *peer);
/* Has engine_settle() look at it. */
void peer_mark_pending(struct peer *peer);
bool peer_may_see(const struct peer_identity *viewer, uint32_t uid);
void peer_queue(struct peer *peer, struct chunk *chunk);
/* Sends the scratch frame. */
void peer_queue_frame(struct peer *peer);
/* Counts and logs why the peer is being closed. */
void peer_log_failure(struct peer *peer, const char *message);
