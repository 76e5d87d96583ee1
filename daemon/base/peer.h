/* What the connections of producers and of subscribers have in common. Each embeds a peer. */
#pragma once

#include "daemon/base/outbox.h"
#include "daemon/base/user.h"

struct peer {
    struct daemon_state *daemon;
    enum peer_role role;
    struct peer_identity identity;
    struct user *user;
    void *owner; /* The host's. */
    struct list link;
    struct list changed_link;
    struct list pending_link;

    struct outbox outbox;
    bool holds_output; /* What is queued may not be written yet. */
    bool input_ended;
    bool output_lost;
    bool done;
    uint64_t served_ns; /* See peer_charge_time(). */
    uint64_t counters[COUNTER_COUNT];
};

void peer_init(struct peer *peer, struct daemon_state *daemon, enum peer_role role,
               const struct peer_identity *identity, void *owner);
void peer_release(struct peer *peer);

/* Tells the host that its output, or its wish for input, may have changed. */
void peer_mark_changed(struct peer *peer);
/* Has the engine give it a turn before the host next sleeps. */
void peer_mark_pending(struct peer *peer);

/* Takes a reference of its own. */
void peer_queue(struct peer *peer, struct chunk *chunk);
/* Takes the buffer's content, if it has any. */
void peer_queue_buffer(struct peer *peer, struct buffer *buffer);
/* Counts and logs why the peer is being closed. */
void peer_log_failure(struct peer *peer, const char *message);

/* Whether the viewer may see that user's processes. */
static inline bool peer_may_see(const struct peer_identity *viewer, uint32_t uid)
{
    return viewer->sees_all || viewer->uid == uid;
}
