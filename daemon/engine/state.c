#include "engine/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct user *user_retain(struct engine *engine, uint32_t uid)
{
    struct user *user = id_map_get(&engine->users, uid);
    if (!user) {
        user = quota_alloc(NULL, sizeof *user);
        user->uid = uid;
        user->quota.parent = &engine->quota;
        list_init(&user->waiting_jobs);
        quota_map_put(NULL, &engine->users, uid, user);
    }
    user->references++;
    return user;
}

void user_release(struct engine *engine, struct user *user)
{
    if (--user->references > 0)
        return;
    id_map_remove(&engine->users, user->uid);
    id_map_release(&user->tables, NULL);
    free(user);
}

const char *user_memory_excess(const struct engine *engine, const struct user *user, unsigned share)
{
    if (engine->limits.lossless)
        return NULL;
    if (user->quota.used_bytes > engine->limits.user_memory_bytes / share)
        return "user_memory";
    if (engine->quota.used_bytes > engine->limits.total_memory_bytes / share)
        return "total_memory";
    return NULL;
}

void peer_init(struct peer *peer, struct engine *engine, enum peer_role role,
               const struct peer_identity *identity, void *owner)
{
    *peer = (struct peer){.engine = engine, .role = role, .identity = *identity, .owner = owner};
    peer->user = user_retain(engine, identity->uid);
    peer->user->peers[role]++;
    engine->peers[role]++;
    peer->outbox.quota = &peer->user->quota;
    list_init(&peer->changed_link);
    list_init(&peer->pending_link);
    peer_mark_changed(peer);
}

void peer_release(struct peer *peer)
{
    list_remove(&peer->changed_link);
    list_remove(&peer->pending_link);
    outbox_release(&peer->outbox);
    peer->engine->peers[peer->role]--;
    peer->user->peers[peer->role]--;
    user_release(peer->engine, peer->user);
}

void peer_mark_changed(struct peer *peer)
{
    list_append(&peer->engine->changed_peers, &peer->changed_link);
}

void peer_mark_pending(struct peer *peer)
{
    struct engine *engine = peer->engine;
    list_append(peer->role == PEER_PRODUCER ? &engine->pending_producers
                                            : &engine->pending_subscribers,
                &peer->pending_link);
}

bool peer_may_see(const struct peer_identity *viewer, uint32_t uid)
{
    return viewer->sees_all || viewer->uid == uid;
}

void peer_queue(struct peer *peer, struct chunk *chunk)
{
    if (peer->output_lost)
        return;
    outbox_append(&peer->outbox, chunk);
    peer_mark_changed(peer);
}

void peer_queue_frame(struct peer *peer)
{
    struct chunk *chunk = chunk_take(&peer->engine->scratch.frame);
    peer_queue(peer, chunk);
    chunk_release(chunk);
}

void peer_log_failure(struct peer *peer, const char *message)
{
    char line[MESSAGE_BYTES + 64];
    snprintf(line, sizeof line, "closed %s with pid %u and uid %u: %s",
             peer->role == PEER_PRODUCER ? "producer" : "subscriber", peer->identity.pid,
             peer->identity.uid, message);
    peer->engine->counters.failed++;
    peer->engine->host.log(peer->engine->host.context, line);
}
