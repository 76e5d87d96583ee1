/* Sends the threads' rings to the daemon as they are, and notices threads that start and end. */
#pragma once

#include "record/ring.h"
#include "send/link.h"

/* Something that is looked at soon at first, then less and less often. */
struct backoff {
    uint64_t due_ms;
    uint32_t interval_ms;
};

/* How far one slot's ring has been sent. */
struct stream {
    uint64_t epoch; /* In which the daemon was told of it. */
    uint64_t sent;
    uint64_t dropped;
    uint64_t released;
    uint64_t released_ms;
    struct backoff life_check;
    struct backoff name_check;
    char name[THREAD_NAME_BYTES];
};

/* All zeroes is a valid start. */
struct streams {
    uint64_t epoch; /* Whose records are sent. */
    uint32_t event_types_sent;
    struct stream list[RING_SLOTS];
};

/* Sends all that had been recorded when it was called. False if there was nothing. */
bool streams_drain(struct streams *streams, struct link *link);

/* Whether some thread is new, or has at least that much unsent. */
bool streams_are_behind(const struct streams *streams, uint64_t by_bytes);

/* Once recording has stopped: gives the rings' memory back. */
void streams_discard(void);

/* In a child process, before the slots are forgotten. */
void streams_forget(struct streams *streams);
