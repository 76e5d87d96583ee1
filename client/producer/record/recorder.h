/*
 * Writes one thread's records into its ring, as FDR version 5. The caller has entered the thread's
 * slot. Like all of this folder, it runs on the program's threads, at any point of their work.
 */
#pragma once

#include "producer/base/bytes.h"
#include "producer/record/deferred.h"
#include "producer/record/frames.h"
#include "producer/record/slots.h"
#include "producer/record/waiting.h"

/* What a sled or the program asks to have recorded. */
struct request {
    enum sled_kind kind;
    uint32_t tag;    /* Or an event's type. */
    uintptr_t place; /* Where the thread is on its stack. */
    const uint8_t *sled;
    uint64_t argument;
    const void *data;
    size_t size_bytes;
    const struct capture_registers *registers; /* NULL unless the sled is marked for capture. */
};

struct recorder {
    _Atomic uint64_t limit; /* The fast path may start a record before this position. */
    uintptr_t base;         /* Up to `limit`, a position's address is `base` plus the position. */
    uint64_t ticks;         /* Of the last record. */
    uint64_t seen_ticks;    /* Of the last request that took the slow path. */
    struct waiting waiting;
    struct frames frames;
    struct deferred deferred;
    /* What the stream has said so far. */
    uint32_t cpu;
    uint32_t stack_id;
    uint64_t dropped_noted;

    struct slot *_Atomic slot;  /* Set once the sender may read the ring. */
    _Atomic uint64_t explained; /* Up to here, the sender needs the thread no longer. */
    struct ring ring;
};

_Static_assert(sizeof(struct recorder) <= RECORDER_BYTES, "a recorder fills one unit of its pool");

static inline struct recorder *recorder_at(const struct recording *recording, uint32_t index)
{
    return (struct recorder *)(recording->recorders.base + (size_t)index * RECORDER_BYTES);
}

/* Gives the slot a recorder, and starts its stream. False if there is no memory. */
bool recorder_create(struct slot *slot);

/* For the sender, once the thread has ended. */
void recorder_destroy(struct recorder *recorder);

/* Ticks since the thread was last here. */
uint64_t recorder_step_ticks(const struct recorder *recorder, uint64_t now);

/*
 * Writes what signal handlers have deferred, and then the request unless it is NULL. False if there
 * is no room and it would be worth waiting. Otherwise a record with no room is counted as lost.
 */
bool recorder_write(struct recorder *recorder, const struct request *request);

/* For a signal handler that has interrupted a record on its own thread. */
void recorder_defer(struct recorder *recorder, const struct request *request);

/* Counts a lost record. */
void recorder_drop(struct recorder *recorder);

/* The ordinary case of recorder_write for an event. If it returns false, nothing has changed. */
bool recorder_try_event(struct recorder *recorder, uint64_t now, const struct request *request);
