/*
 * A connection to ingest.sock, from its first byte to the end of its process.
 *
 * Trace data waits while the producer's names are being loaded, or its readers are behind
 * (see process_is_congested). Its socket is then not read, so nothing piles up here.
 */
#pragma once

#include "daemon/ingest/objects.h"
#include "daemon/ingest/process.h"
#include "daemon/ingest/streams.h"
#include "proto/ingest/ingest_parser.h"
#include "proto/trace/trace_reader.h"

enum dialect { DIALECT_UNKNOWN, DIALECT_BARE, DIALECT_MESSAGES };

enum { PRODUCER_DESCRIPTORS_MAX = FDR_OBJECTS_MAX * INGEST_DESCRIPTORS_MAX + 1 };

struct producer {
    struct peer peer;
    struct process process;

    enum dialect dialect;
    struct ingest_parser parser;
    struct buffer unread; /* Input that has had to wait. */
    bool message_waits;   /* So has the parser's last message. */
    bool paused;
    size_t charged_bytes;
    uint64_t input_tick;
    int descriptors[PRODUCER_DESCRIPTORS_MAX]; /* Those that no message has claimed yet. */
    size_t descriptor_count;
    size_t descriptors_charged; /* Those, and its ring file. */

    bool greeted;
    bool ready;
    bool undecided;    /* It is ready, and waits for its first PATCH. */
    bool owed_patch;   /* It has said READY again. */
    bool awaits_plans; /* The PATCH that it waits for is held back until captures are planned. */
    bool said_goodbye;
    bool has_trace; /* A replay may bring only maps. */

    uint64_t heard_tsc; /* See last_word.h. */
    uint64_t asked_tsc;
    uint64_t *slots_heard_tsc; /* By slot: when its ring last held nothing that had not arrived. */
    size_t slot_capacity;

    struct objects objects;
    struct trace_reader *reader; /* Of a replay. */
    struct streams streams;      /* Of a live process. */
};

struct producer *producer_new(struct daemon_state *daemon, struct registry *registry,
                              const struct peer_identity *identity, void *owner);
/* The peer must be a producer's. */
static inline struct producer *producer_of(const struct peer *peer)
{
    return CONTAINER_OF(peer, struct producer, peer);
}

void producer_free(struct producer *producer);

void producer_feed(struct producer *producer, const uint8_t *bytes, size_t size, const int *fds,
                   size_t fd_count);
/* Ends its process, and tells it why. */
__attribute__((format(printf, 2, 3))) void producer_fail(struct producer *producer,
                                                         const char *format, ...);
/* Ends it with no word. */
void producer_end(struct producer *producer, const char *state);

enum producer_progress { PRODUCER_SETTLED, PRODUCER_WAITING, PRODUCER_BUSY };

/* Does a bounded part of what was put off. */
enum producer_progress producer_advance(struct producer *producer);

/*
 * Whether a request should wait for it: to be announced, to settle `serial`, or when
 * `draining` to deliver all that it has. One that has gone quiet is not waited for.
 */
bool producer_is_awaited(const struct producer *producer, uint64_t serial, bool draining);
