#include "daemon/base/peer.h"

#include <stdio.h>

void peer_init(struct peer *peer, struct daemon_state *daemon, enum peer_role role,
               const struct peer_identity *identity, void *owner)
{
    *peer = (struct peer){.daemon = daemon, .role = role, .identity = *identity, .owner = owner};
    peer->user = user_retain(daemon, identity->uid);
    peer->user->peer_counts[role]++;
    daemon->peer_counts[role]++;
    peer->outbox.quota = &peer->user->quota;
    list_init(&peer->link);
    list_init(&peer->changed_link);
    list_init(&peer->pending_link);
    list_append(&daemon->peers[role], &peer->link);
    peer_mark_changed(peer);
}

void peer_release(struct peer *peer)
{
    list_remove(&peer->link);
    list_remove(&peer->changed_link);
    list_remove(&peer->pending_link);
    outbox_release(&peer->outbox);
    uint64_t *closed = id_map_get(&peer->daemon->closed_counters, peer->user->uid);
    if (!closed) {
        closed = quota_alloc(NULL, sizeof peer->counters);
        quota_map_put(NULL, &peer->daemon->closed_counters, peer->user->uid, closed);
    }
    for (unsigned i = 0; i < COUNTER_COUNT; i++)
        closed[i] += peer->counters[i];
    peer->daemon->peer_counts[peer->role]--;
    peer->user->peer_counts[peer->role]--;
    user_release(peer->user);
}

void peer_mark_changed(struct peer *peer)
{
    list_append(&peer->daemon->changed_peers, &peer->changed_link);
}

void peer_mark_pending(struct peer *peer)
{
    list_append(&peer->daemon->pending_peers[peer->role], &peer->pending_link);
}

void peer_queue(struct peer *peer, struct chunk *chunk)
{
    if (peer->output_lost)
        return;
    outbox_append(&peer->outbox, chunk);
    peer_mark_changed(peer);
}

void peer_queue_buffer(struct peer *peer, struct buffer *buffer)
{
    struct chunk *chunk = chunk_take(buffer);
    if (chunk->size_bytes > 0)
        peer_queue(peer, chunk);
    chunk_release(chunk);
}

void peer_log_failure(struct peer *peer, const char *message)
{
    char line[MESSAGE_BYTES + 64];
    snprintf(line, sizeof line, "closed %s with pid %u and uid %u: %s",
             peer->role == PEER_PRODUCER ? "producer" : "subscriber", peer->identity.pid,
             peer->identity.uid, message);
    peer->counters[COUNTER_PEERS_FAILED]++;
    peer->daemon->host.log(peer->daemon->host.context, line);
}
