/* Sends the threads' rings to the daemon, and notices threads that start and end. */
#pragma once

#include "producer/record/arena.h"
#include "producer/send/link.h"

/* All zeroes is a valid start. */
struct streams {
    struct arena *arena;
    struct region list; /* A struct stream for each recorder. */
    struct region text;
    uint32_t event_types_sent;
    bool passes_threads;    /* The daemon is in another pid namespace. */
    uint64_t full_since_ms; /* When a thread began to wait for a recorder, or 0. */
    uint64_t end_position;  /* Past all that has been sent. */
    uint64_t sent_bytes;    /* Since its owner last cleared it. */
    uint64_t lookup_ns;     /* How long the last pass spent reading /proc. */
};

/* False if there is no memory. */
bool streams_begin(struct streams *streams, struct arena *arena);
void streams_end(struct streams *streams);

/* Sends all that had been recorded when it was called. False if there was nothing. */
bool streams_drain(struct streams *streams, struct link *link);

/* Whether some thread has anything unsent, or with `urgently` so much that it may run out of room.
 */
bool streams_are_behind(const struct streams *streams, bool urgently);
