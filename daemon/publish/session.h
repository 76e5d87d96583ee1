/* A connection to subscribe.sock, from its request to its last frame. */
#pragma once

#include "daemon/publish/subscription.h"

enum session_phase {
    PHASE_ASKING,   /* Its request has not come yet. */
    PHASE_STARTING, /* Its frames are held back until processes are patched. */
    PHASE_STREAMING,
    PHASE_FINISHING, /* It waits for what processes have recorded so far. */
};

struct session {
    struct subscriber subscriber;
    struct publisher *publisher;
    struct buffer input;
    size_t input_charged_bytes;

    enum session_phase phase;
    enum request_op op;
    enum request_view view;
    uint32_t pid;
    uint64_t awaited_serial;
    uint64_t awaited_tick;
    uint64_t awaited_ms;
    struct function_list *function_list; /* In place of a subscription, or NULL. */
};

struct session *session_new(struct publisher *publisher, const struct peer_identity *identity,
                            void *owner);
void session_free(struct session *session);

/* The peer must be a subscriber's. */
static inline struct session *session_of(const struct peer *peer)
{
    return CONTAINER_OF(peer, struct session, subscriber.peer);
}

void session_feed(struct session *session, const uint8_t *bytes, size_t size);
void session_end_input(struct session *session);
/* The daemon is stopping. */
void session_stop(struct session *session);

/* Moves it on, if what it waits for has happened. Returns whether it still waits. */
bool session_advance(struct session *session);
