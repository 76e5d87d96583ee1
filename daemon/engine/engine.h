/*
 * The daemon with no sockets: bytes from peers go in, and bytes for peers come out.
 *
 * The caller moves those bytes, runs jobs on other threads, and keeps time. All functions here
 * belong to one thread, and none blocks. After any of them, engine_next_changed() names the peers
 * that need attention; before it sleeps, the caller calls engine_settle().
 */
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include "daemon/base/host.h"
#include "daemon/base/limits.h"

struct engine;
struct peer;

struct engine *engine_new(const struct engine_host *host, const struct limits *limits);
/* Every peer must be closed, and every job finished. */
void engine_free(struct engine *engine);

/* Copies all that it is given. Applies to peers that are already there too. */
void engine_configure(struct engine *engine, const struct limits *limits,
                      const char *const *debug_roots, size_t debug_root_count);

/* Always gives a peer. One beyond a limit is done at once, with the reason as its output. */
struct peer *engine_accept(struct engine *engine, enum peer_role role,
                           const struct peer_identity *identity, void *owner);

/* Does what was put off. Returns true if it should be called again with no sleep between. */
bool engine_settle(struct engine *engine);
/* Whether engine_tick() is due every ENGINE_TICK_MS. Never so for long while nobody subscribes. */
bool engine_needs_ticks(const struct engine *engine);
void engine_tick(struct engine *engine);
void engine_finish_job(struct engine *engine, struct job *job);

/* Gives each subscriber what has been recorded, then a `shutdown` error, and ends all peers. */
void engine_stop(struct engine *engine);

/* The owner of a peer whose output, or wish for input, may have changed. NULL if there is none. */
void *engine_next_changed(struct engine *engine);

bool peer_wants_input(const struct peer *peer);
/* Only while it wants input. Takes the descriptors over. */
void peer_feed(struct peer *peer, const uint8_t *bytes, size_t size, const int *fds,
               size_t fd_count);
void peer_end_input(struct peer *peer);

/*
 * The daemon's time is shared equally among users, and a user's among their peers. The host charges
 * what each read took, and when several have input it reads the one that precedes the others.
 */
void peer_charge_time(struct peer *peer, uint64_t spent_ns);
bool peer_precedes(const struct peer *peer, const struct peer *other);

/* Describes the next bytes to write. Returns how many vectors it filled. */
size_t peer_output(const struct peer *peer, struct iovec *vectors, size_t most);
/* About how much output it has. */
size_t peer_output_bytes(const struct peer *peer);
void peer_consume_output(struct peer *peer, size_t size_bytes);
/* The other side is gone. What a producer has sent is still wanted. */
void peer_lose_output(struct peer *peer);

/* Whether it is to be closed once it has no output left. */
bool peer_is_done(const struct peer *peer);
/* Frees it. Allowed at any time. */
void peer_free(struct peer *peer);
